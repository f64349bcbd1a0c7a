"""Reference tables, read as tolerantly as records but refused whole for one bad row."""

from pathlib import Path

import pyarrow as pa

from stormsift.decode.decoder import Decoder
from stormsift.decode.settings import InputSettings
from stormsift.decode.shape import Field, Shape
from stormsift.errors import UsageError


def read_reference(name: str, source: Path | pa.Table, fields: tuple[Field, ...], settings: InputSettings) -> pa.Table:
    mapping = {
        key.removeprefix(f"{name}."): value for key, value in settings.fields.items() if key.startswith(f"{name}.")
    }
    decoder = Decoder(Shape(fields), InputSettings(fields=mapping))
    if isinstance(source, pa.Table):
        parts = [decoder._decode([(0, n, row, False) for n, row in enumerate(source.to_pylist(), 1)], [name], None)]
    else:
        parts = list(decoder.read_file(source))
    for part in parts:
        for reject in part.rejects.to_pylist():
            raise UsageError(f"{reject['source']}: {reject['detail']}")
    return pa.Table.from_batches([part.records for part in parts], decoder.schema)
