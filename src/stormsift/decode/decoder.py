"""Files and messages into columns."""

import csv
import gzip
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa

from stormsift.decode.rejects import SCHEMA
from stormsift.decode.settings import InputSettings
from stormsift.decode.shape import ARROW_TYPES, DECODED_HEADER, LINE, SOURCE, Decoded, Field, Message, Shape


class Decoder:
    def __init__(self, shape: Shape, settings: InputSettings, forward: bool = False) -> None:
        self.shape, self.settings = shape, settings
        columns = [(field.name, ARROW_TYPES[field.kind]) for field in shape.fields]
        self.schema = pa.schema([*columns, (SOURCE, pa.dictionary(pa.int32(), pa.string())), (LINE, pa.int64())])

    def read_file(self, path: Path, name: str | None = None) -> Iterator[Decoded]:
        data = Path(path).read_bytes()
        data = gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data
        rows = [(0, line, row, False) for line, row in _rows(data, data.lstrip()[:1] not in (b"{", b"["))]
        for start in range(0, len(rows), 65536):
            yield self._decode(rows[start : start + 65536], [name or str(path)], Path(name or path).stem)

    def read_messages(self, messages: Sequence[Message]) -> Decoded:
        rows = []
        for index, message in enumerate(messages):
            kind = message.headers.get("content-type", "")
            if "arrow" in kind:
                found = list(enumerate(pa.ipc.open_stream(message.body).read_all().to_pylist(), 1))
            else:
                found = list(_rows(message.body, "csv" in kind))
            rows += [(index, line, row, DECODED_HEADER in message.headers) for line, row in found]
        return self._decode(rows, [message.id for message in messages], None)

    def _convert(self, field: Field, value: Any) -> Any:
        if field.kind != "time":
            return str(value).strip() if field.kind == "text" else float(value)
        try:
            epoch = float(value)
        except (ValueError, TypeError):
            time = datetime.fromisoformat(str(value))
            return time if time.tzinfo else time.replace(tzinfo=ZoneInfo(self.settings.timezone))
        scale = 1e6 if epoch < 1e11 else 1e3 if epoch < 1e14 else 1 if epoch < 1e17 else 1e-3
        return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=round(epoch * scale))

    def _record(self, row: dict[str, Any], ours: bool, stem: str | None) -> list[dict[str, Any]]:
        folded = {str(key).lower(): key for key in row}
        record, used = {}, set()
        for field in self.shape.fields:
            name = field.reads or field.name
            names = [name if ours else self.settings.fields.get(name, name), *field.aliases]
            names += ["timestamp", "datetime", "ts", "date"] if name == "time" else []
            key = next((folded[each.lower()] for each in names if each.lower() in folded), None)
            used.add(key)
            value = row.get(key) if key else None
            if value in (None, ""):
                value = self.settings.defaults.get(name, stem if name == "device" and stem else field.default)
            if value is None and field.required:
                raise ValueError(f"no {name}")
            try:
                record[field.name] = None if value is None else self._convert(field, value)
            except ValueError:
                if not field.lenient:
                    raise
        if self.shape.rest != "metrics" or record.get("metric"):
            return [record]
        others = {key: value for key, value in row.items() if key not in used or key == "value"}
        return [record | {"metric": k, "value": float(v)} for k, v in others.items() if k and _numeric(v)]

    def _decode(self, rows: Iterable[tuple[int, int, Any, bool]], sources: list[str], stem: str | None) -> Decoded:
        records, rejects = [], []
        for source, line, row, ours in rows:
            try:
                found = self._record(row, ours, stem)
                records += [record | {SOURCE: source, LINE: line} for record in found]
            except (ValueError, TypeError, AttributeError, OverflowError) as error:
                values = ("unreadable", str(error), f"{sources[source]}:{line}", json.dumps(row, default=str), False)
                rejects.append(dict(zip(SCHEMA.names, values, strict=True)))
        at = self.schema.get_field_index(SOURCE)
        batch = pa.RecordBatch.from_pylist(records, self.schema.set(at, pa.field(SOURCE, pa.int32())))
        batch = batch.set_column(at, SOURCE, pa.DictionaryArray.from_arrays(batch[at], pa.array(sources, pa.string())))
        return Decoded(batch, pa.RecordBatch.from_pylist(rejects, SCHEMA))


def _numeric(value: Any) -> bool:
    try:
        float(value)
    except (ValueError, TypeError):
        return False
    return True


def _rows(data: bytes, is_csv: bool) -> Iterator[tuple[int, Any]]:
    text = data.decode("utf-8-sig", "replace")
    if is_csv:
        first = text.partition("\n")[0]
        yield from enumerate(csv.DictReader(io.StringIO(text), delimiter=max(",;\t", key=first.count)), 2)
        return
    for number, line in enumerate(text.split("\n"), 1):
        try:
            value = json.loads(line) if line.strip() else []
        except ValueError:
            value = line
        yield from ((number, each) for each in (value if isinstance(value, list) else [value]))
