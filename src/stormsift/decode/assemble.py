"""The kernel that turns rows of cells into typed columns, whatever format the cells came from."""

import math
from typing import NamedTuple

import numpy as np

from stormsift.decode import cells as c
from stormsift.decode import limits
from stormsift.decode.lanes import PADDING, byte, copy, equal_run
from stormsift.decode.numbers import ABSENT, FOUND, INVALID, UNCLEAR, read_number
from stormsift.decode.strings import base64_to_hex, may_compose, trim, unescape
from stormsift.decode.times import (
    CLOCK_ONLY,
    LOCAL_TIME,
    NOT_A_TIME,
    ROUNDED,
    UNCLEAR_ORDER,
    UTC_TIME,
    read_epoch,
    read_minute,
    read_seconds,
)
from stormsift.engine.columns import Bytes, Floats, Int32s, Int64s, Rows
from stormsift.engine.jit import inline, kernel, load64
from stormsift.settings.types import DAY

AS_TEXT, AS_NUMBER, AS_TIME = range(3)
NO_METRIC, MAYBE_METRIC, METRIC = range(3)
UNESCAPED_BYTES = 1 << 14
"""`Layout.spare` begins with two areas of this size, in which escaped strings are written out."""
_RESET_CLOCK = 946_684_800_000_000  # 1 January 2000, from which many devices count after a power cut
_UNSEEN = 1 << 30
_MINUTE_BYTES = len("2024-03-01T08:15")
_POINT_ZERO = int.from_bytes(b".0", "little")


def _integers(size: str, *names: str) -> list[tuple[str, str]]:
    return [(name, size) for name in names]


FIELD = np.dtype(
    [
        ("default", "f8"),  # of a number, or NaN
        *_integers("i4", "kind", "required", "lenient", "longest"),
        *_integers("i4", "cell", "rank", "use"),  # the best cell of the row at hand
        *_integers("i4", "nulls", "may_compose", "spare"),  # results
    ],
    align=True,
)
COLUMN = np.dtype(_integers("i4", "use", "metric", "name_start", "name_end"))
USE = np.dtype(
    [("divisor", "f8"), *_integers("i4", "field", "rank", "empty_rank", "next", "base64", "guess")], align=True
)
SOURCE = np.dtype(_integers("i8", "arrival", "latest", "defaults"))
FAULT = np.dtype(_integers("i4", "row", "fault", "field", "cell", "record"))
"""`record` is -1, unless only one of the row's metrics is at fault: then it is the record that stands for it."""
RULES = np.dtype(
    _integers("i8", "time", "metric", "value", "unit", "mark", "orders", "earliest", "distrust_2000", "is_live")
    + _integers("i8", "first_row", "marks_seen", "orders_left"),
    align=True,
)
"""`time`, `metric` and `value` are fields, or -1. The last two gather what the input shows of its habits."""


class Layout(NamedTuple):
    rules: Rows
    fields: Rows
    """One more than the shape has: the date that goes with a time of day."""
    live: Int32s
    """The fields that any column or default feeds."""
    columns: Rows
    uses: Rows
    labels: Bytes
    """The names of metrics."""
    defaults: Int32s
    """For each set of defaults and each text field, a span of `spare`."""
    spare: Bytes
    scratch: Bytes
    zone: Rows
    repeats: Int64s
    """For repeated hours that a file's order explains, in rows of three: the first row, the turn, and the end."""


class Output(NamedTuple):
    """The first five have one row per field."""

    offsets: Int32s
    text: Bytes
    integers: Int64s
    floats: Floats
    """The memory of `integers`."""
    valid: Bytes
    sources: Int32s
    lines: Int64s
    faults: Rows
    local_times: Int64s
    """Per input row, for finding where a repeated hour turns."""


@inline
def _spelling(data: Bytes, cell: Rows, spare: Bytes) -> tuple[bool, int, int, int]:
    """Whether a cell's text lies in `spare`, its span without blanks, and any fault."""
    kind, start, end, fault = cell["kind"], np.int64(cell["start"]), np.int64(cell["end"]), c.SOUND
    if kind > c.NUMBER:
        if kind == c.ESCAPED:
            end, fault = unescape(data, start, end, spare, UNESCAPED_BYTES - PADDING)
            start, end = trim(spare, np.int64(0), end)
            return True, start, end, fault
        return False, 0, 0, c.NOT_SCALAR if kind == c.NESTED else c.BAD_TEXT if kind == c.HOLDS_NUL else c.SOUND
    start, end = trim(data, start, end)
    return False, start, end, fault


@inline
def _number(data: Bytes, cell: Rows, rules: Rows, spare: Bytes, scratch: Bytes) -> tuple[float, int]:
    if cell["kind"] == c.FLOAT:
        value = np.uint64(load64(data, cell["start"])).view(np.float64)
        return value, FOUND if math.isfinite(value) else ABSENT
    moved, start, end, fault = _spelling(data, cell, spare)
    if start == end:
        return 0.0, INVALID if fault else ABSENT
    is_text = cell["kind"] != c.NUMBER
    value, outcome, saw = read_number(spare if moved else data, start, end, rules["mark"] * is_text, scratch)
    rules["marks_seen"] |= saw * is_text
    return value, outcome


@kernel
def _day(data: Bytes, cell: Rows, rules: Rows, spare: Bytes) -> tuple[int, int]:
    """Midnight of the date in a column of its own."""
    if cell["kind"] == c.LOCAL or cell["kind"] == c.INSTANT:
        return np.int64(load64(data, cell["start"])) // DAY * DAY, LOCAL_TIME
    moved, start, end, _ = _spelling(data, cell, spare)
    time, _, outcome, possible = read_minute(spare if moved else data, start, end, rules["orders"], np.bool_(False))
    rules["orders_left"] &= possible
    return time // DAY * DAY, NOT_A_TIME if outcome == CLOCK_ONLY else outcome


@kernel
def _repeated_hour(local: int, zone: Rows, period: int, repeats: Int64s, row: int, arrival: int) -> tuple[int, int]:
    """A local time that a change of the clocks skipped or repeated. `arrival` is 0 for a file."""
    first, second = local - zone[period - 1]["offset"], local - zone[period]["offset"]
    if second < first:
        return 0, c.SKIPPED_HOUR
    for time in (first, second):
        if abs(time - arrival) < (second - first) // 3:
            return time, c.SOUND
    for index in range(len(repeats)):
        if repeats[index, 0] <= row < repeats[index, 2]:
            return first if row < repeats[index, 1] else second, c.SOUND
    return 0, c.REPEATED_HOUR


@inline
def _choose(cells: Rows, row: Rows, fields: Rows, live: Int32s, columns: Rows, uses: Rows) -> None:
    """Note each field's best cell."""
    for place in range(len(live)):
        field = fields[np.uint64(live[place])]
        field["cell"], field["rank"] = -1, _UNSEEN
    fields[len(fields) - 1]["cell"], fields[len(fields) - 1]["rank"] = -1, _UNSEEN
    for at in range(row["first"], row["stop"]):
        cell = cells[np.uint64(at)]
        index = columns[np.uint64(cell["column"])]["use"]
        while index >= 0:
            use = uses[np.uint64(index)]
            rank = use["rank"]
            if cell["kind"] >= c.NULL or cell["start"] == cell["end"]:
                rank = _UNSEEN + 1 if use["guess"] and cell["kind"] == c.NESTED else use["empty_rank"]
            field = fields[np.uint64(use["field"])]
            if rank <= field["rank"]:
                field["cell"], field["rank"], field["use"] = at, rank, index
            index = use["next"]


@inline
def _is_blank(data: Bytes, cells: Rows, row: Rows) -> bool:
    for at in range(row["first"], row["stop"]):
        cell = cells[at]
        start, end = trim(data, np.int64(cell["start"]), np.int64(cell["end"]))
        if cell["kind"] != c.NULL and (cell["kind"] != c.TEXT or start < end):
            return False
    return True


@inline
def _note(faults: Rows, count: int, row: int, fault: int, field: int, cell: int, record: int) -> int:
    entry = faults[count]
    entry["row"], entry["fault"], entry["field"], entry["cell"], entry["record"] = row, fault, field, cell, record
    return count + 1


@kernel
def _spread(
    data: Bytes, cells: Rows, row: Rows, index: int, layout: Layout, out: Output, first: int, faults: int
) -> tuple[int, int]:
    """Repeat record `first` for each metric of its row. Returns the counts of records (-1 if full) and of faults."""
    rules, count = layout.rules[0], first
    metric, value = np.uint64(rules["metric"]), np.uint64(rules["value"])
    for at in range(row["first"], row["stop"]):
        cell = cells[np.uint64(at)]
        column = layout.columns[np.uint64(cell["column"])]
        if column["metric"] == NO_METRIC or cell["kind"] == c.NESTED:
            continue
        number, outcome = _number(data, cell, rules, layout.spare, layout.scratch)
        if outcome == FOUND:
            if cell["kind"] == c.NUMBER:
                column["metric"] = METRIC
        elif column["metric"] != METRIC and outcome != UNCLEAR:
            continue
        elif outcome != ABSENT:
            fault = c.UNCLEAR_NUMBER if outcome == UNCLEAR else c.BAD_NUMBER
            faults = _note(out.faults, faults, index, fault, rules["value"], at, count)
        if count + 1 >= len(out.lines):
            return -1, faults
        here, model = np.uint64(count), np.uint64(first)
        for place in range(len(layout.live)):
            field = np.uint64(layout.live[place])
            if field == value:
                out.floats[field, here], out.valid[field, here] = number, outcome == FOUND
            elif layout.fields[field]["kind"] != AS_TEXT:
                out.integers[field, here], out.valid[field, here] = out.integers[field, model], out.valid[field, model]
            else:
                text, size = out.text[field], np.int64(out.offsets[field, here])
                if field == metric:
                    source, start, end = layout.labels, column["name_start"], column["name_end"]
                else:
                    source, start, end = text, out.offsets[field, model], out.offsets[field, np.uint64(first + 1)]
                if size + end - start + PADDING > len(text):
                    return -1, faults
                if count > first or field == metric:
                    out.offsets[field, np.uint64(count + 1)] = copy(source, start, end, text, size)
                    out.valid[field, here] = start < end
        out.sources[here], out.lines[here] = row["source"], row["line"]
        count += 1
    return count, faults


@kernel
def assemble(data: Bytes, cells: Rows, rows: Rows, sources: Rows, layout: Layout, out: Output) -> tuple[int, int]:
    """Returns the counts of records and of faults. The first is -1 if `out` is too small."""
    rules, fields, live, spare, zone = layout.rules[0], layout.fields, layout.live, layout.spare, layout.zone
    date = fields[len(fields) - 1]
    count = faults = period = 0
    last_start, last_minute = -1, 0  # a spelled time that others of the same minute need not read again
    for index in range(len(rows)):
        row = rows[index]
        if row["fault"]:
            faults = _note(out.faults, faults, index, row["fault"], -1, -1, -1)
            continue
        if count + 1 >= len(out.lines):
            return -1, 0
        _choose(cells, row, fields, live, layout.columns, layout.uses)
        source, here = sources[np.uint64(row["source"])], np.uint64(count)
        is_wide = rules["metric"] >= 0 and (
            fields[rules["value"]]["cell"] < 0
            or (fields[rules["metric"]]["cell"] < 0 and layout.defaults[source["defaults"], rules["metric"], 1] == 0)
        )
        fault = number = at = 0
        has_values = False
        for place in range(len(live)):
            number = live[place]
            slot = np.uint64(number)
            field = fields[slot]
            at, found = field["cell"], False
            if is_wide and (number == rules["metric"] or number == rules["value"]):
                continue

            if field["kind"] == AS_TEXT:
                moved, start, end = False, 0, 0
                if at >= 0:
                    cell = cells[np.uint64(at)]
                    moved, start, end, fault = _spelling(data, cell, spare)
                    if cell["kind"] == c.NUMBER and end - start > 2 and load64(data, end - 2) & 0xFFFF == _POINT_ZERO:
                        end -= 2  # an id that has been through a float
                    if end - start > field["longest"]:
                        fault, end = c.LONG_TEXT, start
                text, size = out.text[slot], np.int64(out.offsets[slot, here])
                if size + 2 * UNESCAPED_BYTES > len(text):
                    return -1, 0
                if start == end:
                    start, end = (
                        layout.defaults[source["defaults"], slot, 0],
                        layout.defaults[source["defaults"], slot, 1],
                    )
                    stop = copy(spare, start, end, text, size)
                elif layout.uses[np.uint64(field["use"])]["base64"]:
                    stop = base64_to_hex(spare if moved else data, start, end, text, size)
                    fault, stop = (c.BAD_TEXT, size) if stop < 0 else (fault, stop)
                else:
                    stop, has_values = copy(spare if moved else data, start, end, text, size), True
                out.offsets[slot, np.uint64(count + 1)], found = stop, stop > size

            elif field["kind"] == AS_NUMBER:
                value = field["default"]
                if at >= 0:
                    read, outcome = _number(data, cells[np.uint64(at)], rules, spare, layout.scratch)
                    if outcome == FOUND:
                        value, has_values = read / layout.uses[np.uint64(field["use"])]["divisor"], True
                    elif outcome != ABSENT:
                        fault = c.UNCLEAR_NUMBER if outcome == UNCLEAR else c.BAD_NUMBER
                out.floats[slot, here], found = value, not math.isnan(value)

            else:
                is_main = number == rules["time"]
                day = date["cell"] if is_main else -1
                if at < 0:
                    at, day = day, -1
                time, outcome, start, end = 0, NOT_A_TIME, 0, 0
                if at >= 0:
                    cell = cells[np.uint64(at)]
                    moved, start, end, fault = _spelling(data, cell, spare)
                    text = spare if moved else data
                    if cell["kind"] == c.INSTANT or cell["kind"] == c.LOCAL:
                        time, found = np.int64(load64(data, cell["start"])), True
                        outcome = UTC_TIME if cell["kind"] == c.INSTANT else LOCAL_TIME
                if start < end:
                    found, minute, stop = True, last_minute, start + _MINUTE_BYTES
                    spelled = (
                        last_start >= 0 and end > stop and equal_run(text, start, data, last_start) > _MINUTE_BYTES
                    )
                    if not spelled:
                        time, outcome = read_epoch(text, start, end, rules["unit"], cell["kind"] != c.NUMBER)
                        if outcome == NOT_A_TIME:
                            minute, stop, outcome, possible = read_minute(text, start, end, rules["orders"], day >= 0)
                            rules["orders_left"] &= possible
                            if outcome == CLOCK_ONLY and day >= 0:
                                midnight, outcome = _day(data, cells[day], rules, spare[UNESCAPED_BYTES:])
                                minute, at = minute + midnight, at if outcome == LOCAL_TIME else day
                            elif outcome == LOCAL_TIME and stop - start == _MINUTE_BYTES < end - start and not moved:
                                last_start, last_minute = start, minute
                            spelled = outcome == LOCAL_TIME
                    if spelled:
                        time, outcome = read_seconds(text, stop, end, minute)
                if found:
                    has_values = True
                    if outcome == LOCAL_TIME:
                        while time < zone[period]["unclear_from"] and period > 0:
                            period -= 1
                        while time >= zone[period + 1]["unclear_from"] and period + 2 < len(zone):
                            period += 1
                        out.local_times[index] = time
                        if time < zone[period]["clear_from"] and period > 0:
                            arrival = source["arrival"] * rules["is_live"]
                            time, fault = _repeated_hour(
                                time, zone, period, layout.repeats, rules["first_row"] + index, arrival
                            )
                        else:
                            time -= zone[period]["offset"]
                    elif outcome != UTC_TIME:
                        fault = (
                            c.UNCLEAR_DATE
                            if outcome == UNCLEAR_ORDER
                            else c.ROUNDED_TIME
                            if outcome == ROUNDED
                            else c.BAD_TIME
                        )
                    if is_main and not fault:
                        if time > source["latest"]:
                            fault = c.FUTURE
                        elif time < rules["earliest"] or (
                            rules["distrust_2000"] and -DAY < time - _RESET_CLOCK < 7 * DAY
                        ):
                            fault = c.UNSET_CLOCK
                    found = not fault
                out.integers[slot, here] = time

            if fault and field["lenient"] and fault != c.UNCLEAR_NUMBER:
                fault = c.SOUND
            if not found and not fault and field["required"]:
                fault = c.MISSING
            if fault:
                break
            out.valid[slot, here] = found

        if (fault or not has_values) and _is_blank(data, cells, row):
            fault = c.BLANK
        if not fault and is_wide:
            stop, noted = _spread(data, cells, row, index, layout, out, count, faults)
            if stop < 0:
                return -1, 0
            if count < stop <= count + limits.METRICS:
                count, faults = stop, noted
                continue
            fault, number, at = c.NO_METRICS if stop == count else c.TOO_MANY_METRICS, -1, -1
        if fault:
            faults = _note(out.faults, faults, index, fault, number, at, -1)
        else:
            out.sources[here], out.lines[here] = row["source"], row["line"]
            count += 1

    for slot in live:
        present = 0
        for record in range(count):
            present += byte(out.valid[slot], record)
        fields[slot]["nulls"] = count - present
        if fields[slot]["kind"] == AS_TEXT:
            fields[slot]["may_compose"] = may_compose(out.text[slot], np.int64(0), np.int64(out.offsets[slot, count]))
    return count, faults
