"""The loop over readings: which are late, repeated or missing, where lines break, and what a flush shows."""

import math
from typing import NamedTuple

import numpy as np

from stormsift.engine.columns import Floats, Int32s, Int64s, Rows
from stormsift.engine.jit import inline, kernel
from stormsift.settings.types import HOUR
from stormsift.telemetry import hours
from stormsift.telemetry.lines import draw, end_line, method_for
from stormsift.telemetry.settings import LONGEST_SILENCE
from stormsift.telemetry.state import SECOND_VALUES, SENDER, STEPS, Output, Record

RAW, FIRST, NEXT, BESIDE, UNKNOWN = range(5)
"""What a record is: a reading, one of `sensor.KINDS`, or neither."""
TAKEN, MISSING, REPEAT, LATE, SECOND_VALUE, REFUSED = range(6)
"""What became of it."""

MOST_POINTS = 16
MOST_SPANS = 4
"""More than one reading, or one series' tail, can add."""


class Readings(NamedTuple):
    id: Int32s
    time: Int64s
    now: Int64s
    value: Floats
    kind: Rows


class Memory(NamedTuple):
    series: Rows
    doors: Rows
    """Two a series."""
    changed: Int32s
    codes: Floats
    gap: int
    """0 for ten usual steps."""


@inline
def _put_span(s: Record, out: Output, until: int) -> None:
    if s.redrawn_from < s.hour:
        used = out.used[0]
        span = out.spans[used.spans]
        used.spans += 1
        span.id, span.since, span.until = s.id, s.redrawn_from, until
    s.redrawn_from = until


@kernel
def _break_line(s: Record, upper: Record, lower: Record, out: Output) -> None:
    end_line(s, upper, lower, out)
    _put_span(s, out, s.tip_time)


@inline
def _start_line(s: Record, time: int, after_gap: bool) -> None:
    s.after_gap, s.drawn_time, s.redrawn_from = after_gap, time, time
    s.gaps += after_gap


@kernel
def _draw_waiting(s: Record, upper: Record, lower: Record, out: Output, next_interval: int) -> None:
    """A series' first two readings wait for the third, which shows whether it is on/off, and what its step is."""
    for i in range(s.waiting):
        time, value = (s.last_time, s.last_value) if i else (s.first_time, s.first_value)
        if time - s.first_time > hours.GAP_STEPS * next_interval:
            _break_line(s, upper, lower, out)
            _start_line(s, time, True)
        draw(s, upper, lower, out, time, value, method_for(s, value))
    s.waiting = 0


@inline
def _take(s: Record, upper: Record, lower: Record, out: Output, time: int, value: float, kind: int, gap: int) -> None:
    sent = kind != RAW
    s.on_off &= (value == 0 or value == 1) and not sent
    interval = time - s.last_time
    by_step = not (gap or sent or s.wanted_method == STEPS)
    after_gap = s.taken > 0 and (
        s.broken
        or kind == FIRST
        or interval > (gap if gap and not sent else LONGEST_SILENCE)
        or (by_step and hours.is_unusual(s, interval))
    )
    if s.taken == 1:
        hours.note_interval(s, interval)  # early, so that the first hour has a step
    if sent and s.taken and not after_gap:
        hours.count_segment(s, out, time, value)
    hours.count_reading(s, out, time, value, sent)
    if s.taken > 1:
        hours.note_interval(s, interval)

    if not s.taken:
        s.first_time, s.first_value = time, value
        _start_line(s, time, False)
    if s.taken == s.waiting < 2 and not (sent or after_gap):
        s.waiting += 1
    else:
        if s.waiting:
            _draw_waiting(s, upper, lower, out, interval if by_step else LONGEST_SILENCE)
        if after_gap:
            _break_line(s, upper, lower, out)
            _start_line(s, time, True)
        draw(s, upper, lower, out, time, value, SENDER if sent else method_for(s, value))
    s.last_time, s.last_value, s.second_count, s.broken = time, value, 0, False
    s.taken += 1


@inline
def _is_repeat(s: Record, value: float) -> bool:
    """Whether `last_time` has had this value, which is remembered if not."""
    if value == s.last_value:
        return True
    for i in range(min(s.second_count, SECOND_VALUES)):
        if s.second_values[i] == value:
            return True
    s.second_values[s.second_count % SECOND_VALUES] = value
    s.second_count += 1
    return False


@kernel
def take_readings(readings: Readings, start: int, memory: Memory, out: Output, fates: Rows) -> int:
    """Returns the position reached, which is short of the end if `out` needs more room."""
    used = out.used[0]
    for i in range(start, len(fates)):
        index, time, value, kind = readings.id[i], readings.time[i], readings.value[i], readings.kind[i]
        s = memory.series[index]
        crossed = min(max(time - s.last_time, 0), LONGEST_SILENCE) // HOUR if kind == NEXT else 0
        if (
            used.points + MOST_POINTS > len(out.points)
            or used.spans + MOST_SPANS > len(out.spans)
            or used.hours + crossed + 2 > len(out.hours)
        ):
            return i
        if s.refused or kind == UNKNOWN:
            fates[i] = REFUSED
            continue
        missing = not math.isfinite(value)
        if kind == RAW:
            for j in range(memory.codes.shape[1]):
                missing |= memory.codes[s.codes, j] == value
        # A sender's points lag behind the clock by nature: a corner is known only once the line has passed it.
        on_time = time >= readings.now[i] or kind != RAW
        newest = on_time and kind != BESIDE and (time > s.last_time or not s.taken)
        if missing:
            fates[i] = MISSING
            s.broken |= newest
            continue
        if newest:
            fates[i] = TAKEN
            _take(s, memory.doors[index, 0], memory.doors[index, 1], out, time, value, kind, memory.gap)
        else:
            again = s.taken > 0 and time == s.last_time
            if again and kind != BESIDE and _is_repeat(s, value):
                fates[i] = REPEAT
                continue
            fates[i] = SECOND_VALUE if again or kind == BESIDE else LATE
            s.earliest, s.latest = min(s.earliest, time), max(s.latest, time)
            s.late += 1
        if not s.changed:
            s.changed = True
            memory.changed[used.changed] = index
            used.changed += 1
    return len(fates)


@kernel
def put_tails(copies: Rows, doors: Rows, out: Output, ended: bool, steps: Int64s) -> None:
    """End the lines of these copies of series, and give their open hours and usual steps.

    A tail swings with every reading, and may be days long. Until the input has `ended`, only its new part counts as
    redrawn: the rest still keeps the tolerance, and is redrawn when it becomes final.
    """
    for i in range(len(copies)):
        s = copies[i]
        steps[i] = hours.usual_step(s)
        if s.taken:
            redrawn_from = s.redrawn_from
            _draw_waiting(s, doors[i, 0], doors[i, 1], out, np.int64(LONGEST_SILENCE))
            end_line(s, doors[i, 0], doors[i, 1], out)
            if not ended:
                s.redrawn_from = redrawn_from
            _put_span(s, out, s.last_time)
            hours.put_hour(s, out)
