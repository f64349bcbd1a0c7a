"""The two swinging doors that `tight` is measured against. Each returns the positions of what it stores."""

import math
from collections.abc import Sequence


def papers_door(time: Sequence[int], value: Sequence[float], tolerance: float) -> list[int]:
    """Goes on while some line from the last stored reading fits, though the line that it stores may be another."""
    return _door(time, value, tolerance, bounded=False)


def bounded_door(time: Sequence[int], value: Sequence[float], tolerance: float) -> list[int]:
    """Goes on only while the line to the newest reading fits every reading that it spans."""
    return _door(time, value, tolerance, bounded=True)


def _door(time: Sequence[int], value: Sequence[float], tolerance: float, *, bounded: bool) -> list[int]:
    stored, least, greatest = [0], -math.inf, math.inf
    leeway = 0 if bounded else tolerance

    def slope(i: int, offset: float) -> float:
        return (value[i] - value[stored[-1]] + offset) / (time[i] - time[stored[-1]])

    for i in range(1, len(time)):
        if slope(i, -leeway) > greatest or slope(i, leeway) < least:
            stored.append(i - 1)
            least, greatest = -math.inf, math.inf
        least, greatest = max(least, slope(i, -tolerance)), min(greatest, slope(i, tolerance))
    return sorted({*stored, len(time) - 1})
