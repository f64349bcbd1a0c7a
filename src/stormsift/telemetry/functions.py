"""`telemetry_grid` and `telemetry_averages`: a series read back in SQL, for tools that have nothing else."""

_PARAMETERS = {
    "of_device": "text",
    "of_metric": "text",
    "since": "timestamptz",
    "until": "timestamptz",
    "spacing": "interval",
}
_LINE = "FROM telemetry_points p WHERE p.device = of_device AND p.metric = of_metric AND p.kind <> 'late'"
_SINCE, _UNTIL, _SPACING = (f"CAST({name} AS {kind})" for name, kind in list(_PARAMETERS.items())[2:])


def _micros(interval: str) -> str:
    return f"CAST(extract(epoch FROM {interval}) * 1000000 AS bigint)"


def _elapsed(start: str, end: str) -> str:
    """In microseconds. In the session's zone, DuckDB would count a day of 23 hours as a whole one."""
    return _micros(f"({end} AT TIME ZONE 'UTC') - ({start} AT TIME ZONE 'UTC')")


def _half(value: str) -> str:
    """The difference of two halves cannot overflow. PostgreSQL raises an error on underflow too, so tiny is 0."""
    return f"CASE WHEN abs({value}) > 1e-270 THEN {value} / 2 ELSE 0 END"


def _between(start: str, end: str, share: str) -> str:
    half_rise = f"({_half(end)} - {_half(start)}) * ({share})"
    return f"{start} + {half_rise} + {half_rise}"


_GRID_SHARE = f"CAST({_elapsed('a.time', 'g.instant')} AS float8) / {_elapsed('a.time', 'b.time')}"
_GRID = f"""
    SELECT g.instant AS "time", coalesce(
        (SELECT max(l.value) FROM telemetry_late l
         WHERE l.device = of_device AND l.metric = of_metric AND l.time = g.instant AND NOT l.second_value),
        CASE WHEN a.time = g.instant THEN a.value
             WHEN NOT b.after_gap THEN {_between("a.value", "b.value", _GRID_SHARE)} END
    ) AS value
    FROM generate_series({_SINCE}, {_UNTIL}, {_SPACING}) g(instant)
"""
_DUCKDB_NEIGHBOURS = f"""
    ASOF LEFT JOIN (SELECT p.* {_LINE}) a ON g.instant >= a.time
    ASOF LEFT JOIN (SELECT p.* {_LINE}) b ON g.instant < b.time
"""
_POSTGRES_NEIGHBOURS = f"""
    LEFT JOIN LATERAL (SELECT p.* {_LINE} AND p.time <= g.instant ORDER BY p.time DESC LIMIT 1) a ON true
    LEFT JOIN LATERAL (SELECT p.* {_LINE} AND p.time > g.instant ORDER BY p.time LIMIT 1) b ON true
"""


def _averages(divided_by: str, as_interval: str) -> str:
    """Times are microseconds from `since`. A piece is the part of a segment that lies in one period."""
    whole, width = _elapsed(_SINCE, _UNTIL), _micros(_SPACING)
    middle = _between("v0", "v1", "CAST(begins - t0 + ends - t0 AS float8) / (2 * (t1 - t0))")
    return f"""
    WITH line AS (
        SELECT {_elapsed(_SINCE, "p.time")} AS t0, p.value AS v0, p.after_gap {_LINE}
        AND p.time >= coalesce((SELECT p.time {_LINE} AND p.time <= {_SINCE} ORDER BY 1 DESC LIMIT 1), {_SINCE})
        AND p.time <= coalesce((SELECT p.time {_LINE} AND p.time >= {_UNTIL} ORDER BY 1 LIMIT 1), {_UNTIL})
    ), segments AS (
        SELECT t0, v0, lead(t0) OVER w AS t1, lead(v0) OVER w AS v1, lead(after_gap) OVER w AS broken
        FROM line WINDOW w AS (ORDER BY t0)
    ), pieces AS (
        SELECT s.*, n, greatest(t0, n * {width}) AS begins, least(t1, (n + 1) * {width}, {whole}) AS ends
        FROM (SELECT * FROM segments WHERE NOT broken) s, generate_series(
            greatest(t0, 0) {divided_by} {width}, (least(t1, {whole}) - 1) {divided_by} {width}) periods(n)
    ), weighted AS (
        SELECT n, {middle} AS middle, CAST(ends - begins AS float8) AS length,
            CAST(sum(ends - begins) OVER (PARTITION BY n) AS float8) AS covered
        FROM pieces
    ), means AS (
        SELECT n, covered, 2 * sum({_half("middle")} * (length / covered)) AS mean
        FROM weighted WHERE covered > 0 GROUP BY n, covered
    )
    SELECT {_SINCE} + {as_interval}(n * {width}) AS "time", mean AS avg,
        coalesce(covered, 0) / least({width}, {whole} - n * {width}) AS coverage
    FROM generate_series(0, ({whole} + {width} - 1) {divided_by} {width} - 1) periods(n) LEFT JOIN means USING (n)
    """


def _macro(name: str, select: str) -> str:
    return f"CREATE OR REPLACE MACRO {name}({', '.join(_PARAMETERS)}) AS TABLE {select} ORDER BY 1"


def _function(name: str, columns: str, select: str) -> str:
    parameters = ", ".join(f"{parameter} {kind}" for parameter, kind in _PARAMETERS.items())
    return (
        f'CREATE OR REPLACE FUNCTION {name}({parameters}) RETURNS TABLE ("time" timestamptz, {columns})'
        f" LANGUAGE sql STABLE AS $$ {select} ORDER BY 1 $$"
    )


FUNCTIONS = {
    "duckdb": (
        _macro("telemetry_grid", _GRID + _DUCKDB_NEIGHBOURS),
        _macro("telemetry_averages", _averages("//", "to_microseconds")),
    ),
    "postgresql": (
        _function("telemetry_grid", "value float8", _GRID + _POSTGRES_NEIGHBOURS),
        _function("telemetry_averages", "avg float8, coverage float8", _averages("/", "INTERVAL '1 microsecond' * ")),
    ),
}
