"""Points against error, to help choose a tolerance."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from stormsift.engine.columns import Floats, Int64s, frozen, micros, numbers
from stormsift.errors import InputError
from stormsift.telemetry.compressor import Compressor, joined
from stormsift.telemetry.curves import Line, by_series
from stormsift.telemetry.readings import MISSING, RAW, TAKEN, Readings
from stormsift.telemetry.rules import Method, Rules, code_table, rules_for
from stormsift.telemetry.settings import Settings

_LADDER = np.array([float(f"{digit}e{power}") for power in range(-250, 250) for digit in (1, 2, 5)])
_LEAST_SHARE, _GREATEST_SHARE = 0.001, 0.1
"""Of a metric's range."""
_COLUMNS = ("metric", "tolerance", "readings", "points", "percent", "worst_error", "mean_error", "current")


def compress_one(settings: Settings, rules: Rules, time: Int64s, value: Floats) -> tuple[Line, int, Floats]:
    """One time-ordered series: its line, how many readings it has, and the errors of those on the line."""
    compressor, count = Compressor(settings), len(time)
    compressor.add(rules)
    ids, kind = np.zeros(count, np.int32), np.full(count, RAW, np.int8)
    fates = compressor.take(Readings(*map(frozen, (ids, time, time, value, kind))))
    points = joined(compressor.collect().points, compressor.tails(ids[:1], ended=True)[1].points)
    line, taken = Line(points["time"], points["value"], points["after_gap"]), fates == TAKEN
    return line, int(np.count_nonzero(fates != MISSING)), np.abs(line.at(time[taken]) - value[taken])


def _trials(settings: Settings, metric: str, rows: pa.Table) -> Iterator[tuple[Any, ...]]:
    series = [
        (rules_for(settings, pa.array([device]), pa.array([metric])), micros(own["time"]), numbers(own["value"]))
        for (device,), own in by_series(rows, "device")
    ]
    codes = code_table(settings)
    values = np.concatenate([v[np.isfinite(v) & ~np.isin(v, codes[rules.codes[0]])] for rules, _, v in series])
    if not len(values):
        return
    # A few spikes must not set the scale.
    spread = np.ptp(np.quantile(values / 2, [0.001, 0.999])) * 2
    current = {float(rules.tolerance[0]) for rules, _, _ in series}
    ladder = _LADDER[(spread * _LEAST_SHARE <= _LADDER) & (spread * _GREATEST_SHARE >= _LADDER)]
    for tolerance in sorted({0.0, *current, *ladder.tolist()}):
        method = Method[settings.method.upper()] if tolerance else Method.EXACT
        results = [
            compress_one(
                settings,
                rules._replace(
                    method=np.where(rules.method == Method.STEPS, Method.STEPS, method), tolerance=np.array([tolerance])
                ),
                time,
                value,
            )
            for rules, time, value in series
        ]
        points, readings = sum(len(line.time) for line, _, _ in results), sum(count for _, count, _ in results)
        errors = np.concatenate([each for _, _, each in results])
        shown = [float(f"{figure:.3g}") for figure in (100 * points / readings, errors.max(), errors.mean())]
        yield metric, tolerance, readings, points, *shown, tolerance in current


def trade_offs(settings: Settings, batches: Iterable[pa.RecordBatch]) -> pa.Table:
    """For each metric, over all its devices: round tolerances from 0.1% to 10% of its range, and the current one."""
    parts = [batch.select(["device", "metric", "time", "value"]) for batch in batches]
    metrics = by_series(pa.Table.from_batches(parts), "metric") if parts else ()
    rows = [row for (metric,), own in metrics for row in _trials(settings, metric, own)]
    if not rows:
        raise InputError("There is no reading in the input. `stormsift run telemetry` shows why records are rejected.")
    return pa.table(dict(zip(_COLUMNS, map(list, zip(*rows, strict=True)), strict=True)))
