"""Compression on the sensor. This file needs only the standard library: copy it to the device.

It remembers two points and two slopes. That is far simpler than `tight`, and stores more points for the same bound.
"""

import math
from datetime import UTC, datetime, timedelta

POINT_FIELD = "line_point"
"""The field that marks a record as a point of a line, which the pipeline stores as it is."""
KINDS = FIRST, NEXT, BESIDE = ("first", "next", "beside")
"""A point that starts a line; one that is joined to the point before; a reading that came out of order."""

Point = dict[str, str | float]

_BAND = 1 - 2.0**-9  # the rest of the tolerance absorbs rounding
_LARGEST_RATIO = 2.0**36  # of a value to the tolerance, for that to be enough


class Encoder:
    """Turns one series' readings into records, such that no reading is further than `tolerance` from their line.

    Times are seconds since 1970. A silence of more than `gap` seconds, or a value of None or NaN, ends the line.
    """

    def __init__(self, device: str, metric: str, tolerance: float, gap: float = math.inf) -> None:
        if not 0 <= tolerance < math.inf:
            raise ValueError(f"The tolerance must be a finite number that is not negative, not {tolerance}.")
        self._device, self._metric, self._band, self._gap = device, metric, tolerance * _BAND, gap * 1e6
        self._sent: tuple[int, float] | None = None
        self._newest: tuple[int, float] | None = None
        self._least, self._greatest = -math.inf, math.inf

    def add(self, time: float, value: float | None) -> list[Point]:
        """The records to send now. Mostly there are none."""
        at, newest = round(time * 1e6), self._newest
        if value is None or not math.isfinite(value):
            return self._end() if newest and at > newest[0] else []
        if newest and at <= newest[0]:
            return [] if (at, value) == newest else [self._record(at, value, BESIDE)]
        points = self._end() if newest and at - newest[0] > self._gap else []
        if self._sent is None:
            points.append(self._send(at, value, FIRST))
        elif not self._narrow(at, value):
            points += self.flush()
            if not self._narrow(at, value):
                points.append(self._send(at, value, NEXT))
        self._newest = at, value
        return points

    def flush(self) -> list[Point]:
        """Carry the line to the newest reading. Call it on a timer and before shutting down; more may follow."""
        if self._sent is None or self._newest is None or self._sent[0] == self._newest[0]:
            return []
        (start, level), (at, value) = self._sent, self._newest
        lowest, highest = level + self._least * (at - start), level + self._greatest * (at - start)
        return [self._send(at, min(max(value, lowest), highest), NEXT)]

    def _narrow(self, at: int, value: float) -> bool:
        """Close the doors on a reading, if a line from the last point sent can still fit it."""
        assert self._sent is not None
        start, level = self._sent
        if value != level and not max(abs(value), abs(level), 1e-240) < min(self._band * _LARGEST_RATIO, 1e250):
            return False
        least = max(self._least, (value - level - self._band) / (at - start))
        greatest = min(self._greatest, (value - level + self._band) / (at - start))
        if least <= greatest:
            self._least, self._greatest = least, greatest
        return least <= greatest

    def _end(self) -> list[Point]:
        points = self.flush()
        self._sent = None
        return points

    def _send(self, at: int, value: float, kind: str) -> Point:
        self._sent, self._least, self._greatest = (at, value), -math.inf, math.inf
        return self._record(at, value, kind)

    def _record(self, at: int, value: float, kind: str) -> Point:
        return {"device": self._device, "metric": self._metric, "time": _iso(at), "value": value, POINT_FIELD: kind}


def _iso(micros: int) -> str:
    return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=micros)).isoformat()
