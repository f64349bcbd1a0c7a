"""The records that waiting matches may still refer to, as they came and as the kernel's columns of numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stormsift.decode.shape import ARROW_TYPES, LINE, SOURCE
from stormsift.engine.columns import Floats, Int32s, Int64s, grown, micros, numbers
from stormsift.engine.keys import ClockKeys, KeyTable
from stormsift.lift.assembler import OTHER_CODE, Column
from stormsift.lift.program import Program
from stormsift.lift.records import FROM_TABLE, Sensors, column_of, shape_of

SEPARATOR = "\0"
"""Between the fields of a key. No text holds it."""
_SENSOR = Column("key", ("sensor",))


class Log:
    """Rows are only appended, until `keep` drops those that nothing holds."""

    def __init__(self, program: Program, sensors: Sensors, clocks: ClockKeys) -> None:
        fields = [(field.name, ARROW_TYPES[field.kind]) for field in shape_of(program.forest).fields]
        self.schema = pa.schema([*fields, (SOURCE, pa.string()), (LINE, pa.int64())])
        self.keys = KeyTable()
        """Scoped by site."""
        self.size = 0
        self.values: Floats = np.zeros((len(program.columns), 0))
        self.served: Int64s = np.zeros((0, -(-len(program.marking) // 64)), np.int64)
        self.chunks: list[pa.RecordBatch] = []
        self._program, self._sensors, self._clocks = program, sensors, clocks
        self._literals = KeyTable()
        self._literals.ids(pa.array(program.literals, pa.string()))
        self._table_codes = {name: self._literals.find(sensors.columns[name]).astype(float) for name in FROM_TABLE}
        self._table_row_of_key = np.zeros(0, np.intp)
        self._keys_looked_up = 0
        self._table_rows = self._table_row_of_key
        """Of the newest chunk's records."""
        self._done: set[Column] = set()

    def conform(self, records: pa.RecordBatch) -> pa.RecordBatch:
        """Exactly our columns, with nulls for those that the records lack."""
        given, count = set(records.schema.names), records.num_rows
        columns = [records[f.name].cast(f.type) if f.name in given else pa.nulls(count, f.type) for f in self.schema]
        return pa.record_batch(columns, schema=self.schema)

    def append(self, records: pa.RecordBatch, sites: Int32s) -> int:
        """Fill in the columns that events read, and return the first new row."""
        base, self.size = self.size, self.size + records.num_rows
        if self.size > self.values.shape[1]:
            self._resize(2 * self.size, base)
        self.served[base : self.size] = 0
        self.chunks.append(records)
        self._done = set()
        if self._sensors.size:
            self._look_up_sensors(sites)
        for column, index in self._program.columns.items():
            values = self.values[index, base : self.size]
            if column.kind == "code":
                self._fill_codes(column.fields[0], values)
            elif column.kind != "key":
                self._fill_numbers(column, values)
            elif column in self._program.early_keys:
                self.fill_keys(column, sites, None)
        return base

    def _resize(self, capacity: int, used: int) -> None:
        values, served = np.empty((len(self.values), capacity)), np.empty((capacity, self.served.shape[1]), np.int64)
        values[:, :used], served[:used] = self.values[:, :used], self.served[:used]
        self.values, self.served = values, served

    def _look_up_sensors(self, sites: Int32s) -> None:
        """One hash per record gives both its key and, through that, its row of the table."""
        ids = self.fill_keys(_SENSOR, sites, None)
        if self._keys_looked_up < len(self.keys):
            new = np.arange(self._keys_looked_up, len(self.keys))
            self._table_row_of_key = grown(self._table_row_of_key, len(self.keys) + 1)
            site_names = self._clocks.names(self.keys.scopes(new))["site"]
            self._table_row_of_key[new] = self._sensors.rows(site_names, self.keys.names(new))
            self._table_row_of_key[-1] = self._sensors.size  # for a record without a sensor
            self._keys_looked_up = len(self.keys)
        self._table_rows = self._table_row_of_key.take(ids, mode="wrap")

    def _text(self, name: str, rows: Int32s | None) -> pa.Array:
        text = self.chunks[-1][column_of(name, as_text=True)]
        if name in FROM_TABLE and self._sensors.size and text.null_count:
            listed = self._sensors.columns[name].take(self._table_rows if rows is None else self._table_rows[rows])
            return (
                listed
                if text.null_count == len(text)
                else pc.coalesce(text if rows is None else text.take(rows), listed)
            )
        return text if rows is None else text.take(rows)

    def _fill_codes(self, name: str, values: Floats) -> None:
        if name in FROM_TABLE and self._sensors.size and self.chunks[-1][name].null_count == len(values):
            self._table_codes[name].take(self._table_rows, out=values, mode="clip")
        else:
            values[:] = self._literals.find(self._text(name, None))

    def _fill_numbers(self, column: Column, values: Floats) -> None:
        name, records = column.fields[0], self.chunks[-1]
        values[:] = micros(records[name]) if name == "time" else numbers(records[column_of(name, as_text=False)])
        if name in FROM_TABLE and self._sensors.size:
            listed = self._sensors.columns[name]
            listed = pc.if_else(pc.match_substring_regex(listed, r"^-?\d+(\.\d+)?$"), listed, None).cast(pa.float64())
            np.copyto(values, numbers(listed)[self._table_rows], where=records[name].is_null().to_numpy(False))
        if column.kind == "choice":
            choices = self._program.choices
            codes = np.searchsorted(choices, values)
            values[:] = np.where(choices.take(codes, mode="clip") == values, codes, OTHER_CODE)

    def fill_keys(self, column: Column, sites: Int32s, rows: Int32s | None) -> Int32s:
        """For some rows of the newest chunk, or for all. A record that lacks one of the fields has the key -1."""
        if column in self._done:
            return sites[:0]
        if rows is not None and 4 * len(rows) > 3 * len(sites):
            rows = None  # picking them out would cost more than it saves
        scope = sites if rows is None else sites[rows]
        parts = [self._text(name, rows) for name in column.fields] or [pa.repeat("", len(scope))]
        text = parts[0] if len(parts) == 1 else pc.binary_join_element_wise(*parts, SEPARATOR)
        ids = self.keys.ids(text, scope)
        if text.null_count:
            ids[text.is_null().to_numpy(zero_copy_only=False)] = -1
        if column in self._program.columns:
            values = self.values[self._program.columns[column], self.size - len(sites) : self.size]
            values[slice(None) if rows is None else rows] = ids
        self._done.add(column)
        return ids

    def take(self, rows: Int64s) -> pa.RecordBatch:
        """Records by their rows, which are in rising order."""
        starts = np.cumsum([0, *(chunk.num_rows for chunk in self.chunks)])
        cuts = np.searchsorted(rows, starts)
        parts = [
            self.conform(self.chunks[i].take(rows[cuts[i] : cuts[i + 1]] - starts[i]))
            for i in np.flatnonzero(np.diff(cuts))
        ]
        return pa.concat_batches(parts) if parts else pa.RecordBatch.from_pylist([], self.schema)

    def whole(self, rows: Int64s) -> pa.RecordBatch:
        """`take`, with what the sensors table adds."""
        return self._sensors.fill(self.take(rows))

    def keep(self, rows: Int64s) -> None:
        self.chunks = [self.take(rows)]
        self.values[:, : len(rows)] = self.values.take(rows, axis=1)
        self.served[: len(rows)] = self.served[rows]
        self.size = len(rows)
