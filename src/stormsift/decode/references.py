"""Reference tables, read as tolerantly as records but refused whole for one bad row."""

from pathlib import Path

import pyarrow as pa

from stormsift.decode.files import FileReader
from stormsift.decode.names import Names
from stormsift.decode.plan import Plan
from stormsift.decode.preset import Preset
from stormsift.decode.settings import InputSettings
from stormsift.decode.shape import Field, Shape, record_schema
from stormsift.errors import InputError, UsageError

_SHARED = {"timezone", "reference_encoding", "decimal", "date_order"}


def read_reference(name: str, source: Path | pa.Table, fields: tuple[Field, ...], settings: InputSettings) -> pa.Table:
    """In `settings.fields`, "NAME.FIELD" is meant for this table, and a bare field applies if the table has its column."""
    own = {key.removeprefix(f"{name}."): value for key, value in settings.fields.items() if key.startswith(f"{name}.")}
    plain = InputSettings(**settings.model_dump(include=_SHARED), fields=settings.fields | own)
    names = Names(Shape(fields), plain, Preset(), tentative=settings.fields.keys() - own.keys(), table=name)
    plans: list[Plan] = []

    def new_plan() -> Plan:
        plans.append(Plan(names, plain))
        return plans[-1]

    schema, label = record_schema(fields), str(source) if isinstance(source, Path) else name
    batches = []
    try:
        for part in FileReader(new_plan, schema, source, label, {}, "reference_encoding").read():
            for reject in part.rejects.slice(0, 1).to_pylist():
                raise UsageError(f"{reject['source']}: {reject['detail']}")
            batches.append(part.records)
    except InputError as error:
        raise UsageError(str(error)) from error
    if not plans[0].chosen:
        raise UsageError(f"{label} has none of the columns {', '.join(field.name for field in fields)}.")
    return pa.Table.from_batches(batches, schema).combine_chunks()
