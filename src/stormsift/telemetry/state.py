"""What the kernels remember of a series, and the buffers that they write to."""

from typing import Any, NamedTuple

import numpy as np

from stormsift.engine.columns import Rows
from stormsift.engine.jit import inline
from stormsift.telemetry.rules import Method

Record = Any
"""One row of a structured array, which a kernel changes in place."""

NO_LINE, EXACT, STEPS, DOOR, TIGHT, SENDER = (int(method) for method in Method)

HULL_CORNERS = 24
RECENT_INTERVALS = 15
SECOND_VALUES = 16

SERIES = np.dtype(
    [
        ("id", np.int32),
        # From the settings.
        ("codes", np.int32),  # its row of missing-value codes
        ("wanted_tolerance", np.float64),
        ("wanted_method", np.int8),
        ("judged", np.bool_),
        ("refused", np.int8),
        # The readings.
        ("changed", np.bool_),  # since the last flush
        ("broken", np.bool_),  # a missing value came after the newest reading
        ("on_off", np.bool_),  # every reading so far was 0 or 1
        ("waiting", np.int8),  # opening readings that are not yet drawn
        ("interval_count", np.int8),
        ("next_interval", np.int8),
        ("shortest_interval", np.int64),  # ever, which spares most readings a look at the recent ones
        ("second_count", np.int64),  # further values seen for `last_time`
        ("taken", np.int64),  # readings on the line
        ("last_time", np.int64),
        ("last_value", np.float64),
        # The open line, which reaches from its last final point to its tip.
        ("method", np.int8),
        ("after_gap", np.bool_),  # for its next point
        ("joined", np.bool_),  # `tight` has fixed a segment, whose end the next one decides
        ("level", np.bool_),  # `tight` is drawing a level line at `drawn_value`
        ("rebuilt", np.bool_),  # of the open hour
        ("tolerance", np.float64),
        ("origin", np.int64),  # `tight` counts time from here, so that a float holds it exactly
        ("tip_time", np.int64),
        ("tip_value", np.float64),
        # The open hour.
        ("hour", np.int64),
        ("count", np.int64),
        ("weight", np.float64),
        ("sum", np.float64),
        ("sum_error", np.float64),
        ("min", np.float64),
        ("max", np.float64),
        ("intervals", np.int64, RECENT_INTERVALS),
        # Seldom touched, so kept off the cache lines above.
        ("huge_sum", np.float64),
        ("drawn_time", np.int64),  # the last final point
        ("drawn_value", np.float64),
        ("origin_value", np.float64),
        ("fixed_x", np.float64),  # the fixed segment's line, and where on it the next may begin
        ("fixed_y", np.float64),
        ("fixed_slope", np.float64),
        ("window_start", np.float64),
        ("window_end", np.float64),
        ("window_after", np.float64),  # the first reading past it
        ("window_sign", np.float64),  # 1 if the next must turn upwards, and -1 if downwards
        ("redrawn_from", np.int64),  # the line has moved from here on since the last flush
        ("first_time", np.int64),
        ("first_value", np.float64),
        ("earliest", np.int64),  # of all readings, late ones included
        ("latest", np.int64),
        ("points", np.int64),
        ("late", np.int64),
        ("gaps", np.int64),
        ("widest_tolerance", np.float64),
        ("shown_method", np.int8),
        ("second_values", np.float64, SECOND_VALUES),
    ],
    align=True,
)

DOORS = np.dtype(
    [
        ("x", np.float64),
        ("y", np.float64),
        ("slope", np.float64),
        ("least", np.float64),  # of the readings that the open segment may span
        ("least_after", np.float64),  # of those from x on
        ("first", np.int32),
        ("end", np.int32),
        ("hull", np.float64, (HULL_CORNERS, 2)),
    ],
    align=True,
)
"""A series has two. The upper is the steepest line that still fits, through (x, y), and the convex hull of the band's
upper edge. The lower is the same with all values negated, so that one piece of code serves both."""

POINT = np.dtype([("id", np.int32), ("after_gap", np.bool_), ("time", np.int64), ("value", np.float64)], align=True)
HOUR_FIGURES = np.dtype(
    [
        ("id", np.int32),
        ("rebuilt", np.bool_),
        ("hour", np.int64),
        ("count", np.int64),
        ("avg", np.float64),
        ("min", np.float64),
        ("max", np.float64),
        ("step", np.int64),
    ],
    align=True,
)
SPAN = np.dtype([("id", np.int32), ("since", np.int64), ("until", np.int64)], align=True)
USED = np.dtype([("points", np.int64), ("hours", np.int64), ("spans", np.int64), ("changed", np.int64)])


class Output(NamedTuple):
    """Buffers, of which `used[0]` counts the filled rows."""

    points: Rows
    hours: Rows
    spans: Rows
    """Stretches of line that moved in hours before the open one."""
    used: Rows


@inline
def put_point(s: Record, out: Output, time: int, value: float) -> None:
    used = out.used[0]
    point = out.points[used.points]
    used.points += 1
    point.id, point.time, point.value, point.after_gap = s.id, time, value, s.after_gap
    s.redrawn_from = min(s.redrawn_from, s.drawn_time)
    s.drawn_time, s.drawn_value, s.after_gap = time, value, False
    s.points += 1
