"""Many series under compression at once: the arrays behind the kernels, without names or tables."""

from typing import Any, NamedTuple

import numpy as np

from stormsift.engine.columns import Int32s, Int64s, Rows, grown
from stormsift.telemetry.readings import MOST_POINTS, MOST_SPANS, Memory, Readings, put_tails, take_readings
from stormsift.telemetry.rules import Rules, code_table
from stormsift.telemetry.settings import Settings
from stormsift.telemetry.state import DOORS, HOUR_FIGURES, POINT, SERIES, SPAN, USED, Output

_FIRST_ROWS = 1024


class Drawn(NamedTuple):
    """Rows of `POINT`, `HOUR_FIGURES` and `SPAN`. Each series' rows are in time order."""

    points: Rows
    hours: Rows
    spans: Rows


class Tails(NamedTuple):
    """Some series as they would be if their input ended now."""

    series: Rows
    steps: Int64s
    drawn: Drawn


def _output(points: int, hours: int, spans: int) -> Output:
    return Output(np.empty(points, POINT), np.empty(hours, HOUR_FIGURES), np.empty(spans, SPAN), np.zeros(1, USED))


def _filled(out: Output) -> Drawn:
    return Drawn(*(getattr(out, name)[: out.used[name][0]] for name in Drawn._fields))


def _copied(rows: Rows, ids: Int32s) -> Any:
    """`rows[ids]`, as plain bytes: NumPy would copy field by field."""
    return rows.view(np.dtype((np.void, rows.itemsize))).take(ids, axis=0).view(rows.dtype)


class Compressor:
    def __init__(self, settings: Settings) -> None:
        self.size = 0
        self.series = np.zeros(0, SERIES)
        self.doors = np.zeros((0, 2), DOORS)
        self._changed = np.zeros(0, np.int32)
        self._codes, self._gap = code_table(settings), settings.gap or 0
        self._out = _output(_FIRST_ROWS, _FIRST_ROWS, _FIRST_ROWS)

    def add(self, rules: Rules) -> None:
        """Add series, which get the next ids."""
        known, self.size = self.size, self.size + len(rules.method)
        self.series, self.doors = grown(self.series, self.size), grown(self.doors, self.size)
        self._changed = grown(self._changed, self.size)
        new = self.series[known : self.size]
        new["id"], new["on_off"] = np.arange(known, self.size), True
        new["wanted_method"], new["wanted_tolerance"], new["codes"] = rules
        new["earliest"], new["latest"] = np.iinfo(np.int64).max, np.iinfo(np.int64).min

    def take(self, readings: Readings) -> Rows:
        """Returns what became of each reading."""
        fates, position = np.empty(len(readings.id), np.int8), 0
        memory = Memory(self.series, self.doors, self._changed, self._codes, self._gap)
        while (reached := take_readings(readings, position, memory, self._out, fates)) < len(fates):
            points, hours, spans, used = self._out
            # Without progress, one segment of a sender's line crosses more hours than there is room for.
            more_hours = 2 * len(hours) if reached == position else 2 * (used["hours"][0] + 2)
            points = grown(points, used["points"][0] + MOST_POINTS)
            self._out = Output(points, grown(hours, more_hours), grown(spans, used["spans"][0] + MOST_SPANS), used)
            position = reached
        return fates

    @property
    def pending(self) -> int:
        """Final rows that `collect` would give."""
        return sum(map(len, _filled(self._out)))

    @property
    def changed(self) -> Int32s:
        """The series that took a reading since the last `collect`."""
        return self._changed[: self._out.used["changed"][0]]

    def collect(self) -> Drawn:
        """What has become final since the last call."""
        out, changed = self._out, self.changed
        self.series["changed"][changed] = False
        self.series["redrawn_from"][changed] = self.series["last_time"][changed]
        self._out = _output(len(out.points), len(out.hours), len(out.spans))
        return _filled(out)

    def tails(self, ids: Int32s, *, ended: bool) -> Tails:
        """This changes nothing: it works on copies."""
        series, steps = _copied(self.series, ids), np.zeros(len(ids), np.int64)
        out = _output(MOST_POINTS * len(ids), len(ids), MOST_SPANS * len(ids))
        put_tails(series, _copied(self.doors, ids), out, ended, steps)
        return Tails(series, steps, _filled(out))
