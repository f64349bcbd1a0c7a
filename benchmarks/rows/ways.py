"""`run` on each file format and device preset, and on shapes of input that nothing was tuned to."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from benchmarks import agreement
from benchmarks.inputs import derived, simulated
from benchmarks.trial import Line, Trial, process

RECORDS = 1_000_000
SEED = 2


class Way(NamedTuple):
    title: str
    pipeline: str
    select: str = "SELECT * FROM records"
    """From the simulator's records: see `inputs.derived`."""
    file: str = "records.jsonl"
    how: str = "FORMAT json"
    preset: str | None = None
    same: bool = True
    """It holds the simulator's records, and must give the same findings."""


def _device(preset: str, pipeline: str, members: str, file: str = "records.jsonl", how: str = "FORMAT json") -> Way:
    """A preset may add details or lack the site, which changes some findings. So only its records are counted."""
    return Way(f"preset `{preset}`", pipeline, f"SELECT {members} FROM records", file, how, preset, same=False)


_EXTRAS = ", ".join(
    f"hash(plate, {n}) % 1000 AS number_{n}" if n % 2 else f"'text-' || hash(time, {n}) % 100000 AS text_{n}"
    for n in range(19)
)
_BROKEN = (
    "CASE hash(plate, time) % 200 WHEN 0 THEN left(line, 30) WHEN 1 THEN replace(line, '2024-', 'x') ELSE line END"
)
_AS_LINES = "FORMAT csv, HEADER false, QUOTE ''"

FORMATS = {
    "jsonl": Way("JSON Lines", "plates"),
    "jsonl-gz": Way("JSON Lines, gzipped", "plates", file="records.jsonl.gz", how="FORMAT json, COMPRESSION gzip"),
    "json": Way("One JSON array", "plates", file="records.json", how="FORMAT json, ARRAY true"),
    "csv": Way("CSV", "plates", file="records.csv", how="FORMAT csv"),
    "csv-gz": Way("CSV, gzipped", "plates", file="records.csv.gz", how="FORMAT csv, COMPRESSION gzip"),
    "parquet": Way(
        "Parquet", "plates", "SELECT * REPLACE (moment(time) AS time) FROM records", "records.parquet", "FORMAT parquet"
    ),
}
SHAPES = {
    "epoch": Way("Epoch milliseconds", "plates", "SELECT * REPLACE (epoch_ms(moment(time)) AS time) FROM records"),
    "wide": Way("22 fields, 3 used", "plates", f"SELECT *, {_EXTRAS} FROM records"),
    "shuffled": Way("In no order", "plates", "SELECT * FROM records ORDER BY hash(plate, time)"),
    "jittered": Way(
        "Up to a second out of order",
        "plates",
        "SELECT * FROM records ORDER BY epoch_ms(moment(time)) + hash(plate) % 1000",
    ),
    "bad": Way(
        "1% bad lines",
        "plates",
        f"SELECT {_BROKEN} FROM (SELECT *, to_json(records)::text AS line FROM records)",
        how=_AS_LINES,
        same=False,
    ),
    "many": Way(
        "Every plate different",
        "plates",
        "SELECT * REPLACE ('P' || hash(plate, time) AS plate) FROM records",
        same=False,
    ),
    "hot-plates": Way(
        "A tenth of the sightings are of 250 plates, each standing at one camera",
        "plates",
        """SELECT if(hot < 250, 'HOT' || hot, plate) AS plate, if(hot < 250, 'C001', camera) AS camera, time
        FROM (SELECT *, hash(plate, time) % 2500 AS hot FROM records)""",
        same=False,
    ),
    "hot-tags": Way(
        "Half the reads are of 10 tags",
        "rfid",
        "SELECT * REPLACE (if(hash(epc, time) % 2 = 0, 'E280' || hash(epc) % 10, epc) AS epc) FROM records",
        same=False,
    ),
    "many-series": Way(
        "A thousand times the series",
        "telemetry",
        "SELECT * REPLACE (device || '-' || epoch_ms(moment(time)) // 25000 % 1000 AS device) FROM records",
        same=False,
    ),
}
_MICROS = "epoch_us(moment(time))"
PRESETS = {
    way.preset or "": way
    for way in (
        _device(
            "gat1400",
            "plates",
            """{'MotorVehicleObject': [{'PlateNo': plate, 'TollgateID': camera, 'PlateColor': '5',
                'PassTime': strftime(moment(time), '%Y%m%d%H%M%S')}]} AS MotorVehicleListObject""",
        ),
        _device(
            "openalpr",
            "plates",
            f"""'alpr_group' AS data_type, plate AS best_plate_number, 93.5 AS best_confidence, camera AS camera_id,
                {_MICROS} // 1000 AS epoch_start, {{'color': [{{'name': 'white', 'confidence': 80.1}}]}} AS vehicle""",
        ),
        _device(
            "platerecognizer",
            "plates",
            """{'event': 'recognition'} AS hook, {'camera_id': camera, 'timestamp': time,
                'results': [{'plate': plate, 'score': 0.9, 'vehicle': {'type': 'Sedan'}}]} AS data""",
        ),
        _device(
            "impinj",
            "rfid",
            """time AS timestamp, site || reader AS hostname, 'tagInventory' AS eventType,
                {'epcHex': epc, 'antennaPort': antenna, 'peakRssiCdbm': (100 * rssi)::int} AS tagInventoryEvent""",
        ),
        _device(
            "speedway",
            "rfid",
            f"""site || reader AS reader_name, [{{'epc': epc, 'antennaPort': antenna, 'firstSeenTimestamp': {_MICROS},
                'peakRssi': rssi, 'isHeartBeat': false}}] AS tag_reads""",
        ),
        _device(
            "zebra",
            "rfid",
            """{'idHex': epc, 'antenna': antenna, 'peakRssi': rssi, 'hostName': site || reader, 'reads': 1} AS data,
                time AS timestamp, 'INVENTORY' AS type""",
        ),
        _device(
            "itemtest",
            "rfid",
            """time AS "Timestamp", epc AS EPC, antenna AS Antenna, replace(rssi::text, '.', ',') AS RSSI,
                site || reader AS Hostname""",
            "records.csv",
            "FORMAT csv, DELIMITER ';'",
        ),
        _device("flat", "telemetry", """device || metric AS deviceId, time AS "Time", value::text AS temperature"""),
    )
}


def measure(ways: dict[str, Way], trial: Trial) -> Iterator[Line]:
    sources = {way.pipeline: simulated(way.pipeline, trial.size(RECORDS), SEED) for way in ways.values()}
    files = {name: derived(name, sources[way.pipeline], way.select, way.file, way.how) for name, way in ways.items()}
    if trial.preparing:
        return
    conflicts = agreement.queries("plates")["plate_conflicts"]
    expected = []
    if any(way.same for way in ways.values()):
        sources["plates"].run()
        expected = agreement.stored(conflicts)
    for name, way in ways.items():
        given = replace(files[name], options=("--set", f"{way.pipeline}.format={way.preset}") if way.preset else ())
        (usage,) = trial.in_turn(given.run)
        taken = agreement.counted("records") + (agreement.counted("rejected") if way.how == _AS_LINES else 0)
        agreement.check_count(f"records in {name}", taken, given.records)
        if way.same:
            agreement.check_rows(f"conflicts in {name}", expected, agreement.stored(conflicts))
        yield process("ways", f"`{way.pipeline}`: {way.title}", given.records, usage)
