"""What the stored series suggest about the settings."""

import numpy as np

from stormsift.stores.store import Store
from stormsift.telemetry.rules import best_keys
from stormsift.telemetry.settings import Settings

USUAL_CODES = (-99999, -32768, -32767, -9999, -999.9, -999, -200, -99.9, -99, 9999, 32767, 65535, 99999)
_MOST_NAMES = 5


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def _unused_keys(store: Store, settings: Settings) -> list[str]:
    series = store.arrow("SELECT device, metric FROM telemetry_series")
    devices, metrics = (column.combine_chunks() for column in series.columns)
    return [
        f"The key {key!r} of telemetry.{name} applies to no series."
        for name in ("tolerance", "missing", "steps")
        if name in settings.model_fields_set and (keys := list(getattr(settings, name)))
        for key in np.delete(np.array([None, *keys]), [0, *best_keys(keys, devices, metrics)])
    ]


def _likely_codes(store: Store) -> list[str]:
    """A usual code is suspect where it is a series' least or greatest reading of all."""
    found = store.execute(
        "SELECT DISTINCT code, metric FROM"
        " (SELECT metric, min(min) AS least_one, max(max) AS greatest_one FROM telemetry_line_hours"
        "  GROUP BY device, metric) AS extremes,"
        f" (VALUES {', '.join(f'(CAST({code} AS double precision))' for code in USUAL_CODES)}) AS codes (code)"
        " WHERE code = CASE WHEN code < 0 THEN least_one ELSE greatest_one END"
    )
    return [
        f"{code:g} in {_some(sorted(metric for its, metric in found if its == code))} looks like a code for"
        f' "no reading". If it is, set telemetry.missing = [{code:g}].'
        for code in sorted({code for code, _ in found})
    ]


def advice(store: Store, settings: Settings) -> list[str]:
    return _unused_keys(store, settings) + _likely_codes(store)
