"""Each public file of records goes through `stormsift run`, and is compared with a plain reading of it."""

import csv
from datetime import UTC, datetime

import pytest

from tests.harness import cli, query

AIR = '[telemetry]\ndate_order = "DMY"\nmissing = [-200]'
LOCK = """
event North = marker == "north3mi"
event Lock = marker == "lock13"
rule down per mmsi: WITHIN(SEQ(North, Lock), 1d)
"""


def run(tmp_path, file, settings=""):
    (tmp_path / "stormsift.toml").write_text(settings)
    db = tmp_path / "results.duckdb"
    report = cli("run", file.parent.name, file, "--config", tmp_path / "stormsift.toml", "--db", db).err
    assert " 0 rejected" in report
    return db, report


def rows(file, separator=",", skip=1):
    return list(csv.reader(file.read_text("utf-8").splitlines()[skip:], delimiter=separator))


def instant(text):
    if text.replace(".", "").isdigit():
        return datetime.fromtimestamp(float(text) / (1000 if float(text) > 1e11 else 1), UTC)
    time = datetime.fromisoformat(text)
    return time.replace(tzinfo=time.tzinfo or UTC)


def tag(epc):
    return epc.upper().removeprefix("B'").rstrip("'")


def test_gantry_sightings(real_data, tmp_path):
    file = real_data / "plates/gantry_sightings.csv"
    db, report = run(tmp_path, file, f"plates.roads = '{file.with_name('gantry_roads.csv')}'")
    assert f"Read {len(rows(file)):,} records" in report
    found = query(db, "SELECT plate, first_camera, first_time FROM plate_conflicts")
    sightings = {(plate, camera, instant(time)) for plate, camera, time, _ in rows(file)}
    assert set() < {(row["plate"], row["first_camera"], instant(row["first_time"])) for row in found} <= sightings


@pytest.mark.parametrize(
    ("name", "layout", "epc", "time"),
    [
        ("conveyor_reads", (), 2, 6),
        ("itemtest_pallet", (";", 3), 1, 0),
        ("sllurp_one_tag_two_strays", (), 4, 0),
        ("sllurp_range_8_tags", (), 4, 0),
    ],
)
def test_rfid(real_data, tmp_path, name, layout, epc, time):
    file = real_data / f"rfid/{name}.csv"
    db, report = run(tmp_path, file)
    assert f"Read {len(rows(file, *layout)):,} records" in report
    assert "rssi" in report.splitlines()[0]
    reads = {(tag(row[epc]), instant(row[time])) for row in rows(file, *layout)}
    found = query(db, "SELECT epc, time FROM tag_events WHERE event = 'arrived'")
    assert set() < {(tag(row["epc"]), instant(row["time"])) for row in found} <= reads


@pytest.mark.parametrize(
    ("name", "settings", "separator", "metric", "column", "first"),
    [
        ("ioos_water_level_kotzebue", "", ",", "sea_surface_height_above_sea_level", 5, "2018-09-05 21:00"),
        ("nab_ambient_temperature", "", ",", "value", 1, "2013-07-04 00:00"),
        ("nab_machine_temperature", "", ",", "value", 1, "2013-12-02 21:00"),
        ("skab_valve1_0", "", ";", "Volume Flow RateRMS", 8, "2020-03-09 10:00"),
        ("uci_air_quality", AIR, ",", "T", 12, "2004-03-10 18:00"),
        ("uci_occupancy_training", "", ",", "Temperature", 2, "2015-02-04 17:00"),
    ],
)
def test_telemetry(real_data, tmp_path, name, settings, separator, metric, column, first):
    file = real_data / f"telemetry/{name}.csv"
    db, _ = run(tmp_path, file, settings)
    values = [float(row[column]) for row in rows(file, separator) if row[column] not in ("", "-200")]
    [found] = query(
        db,
        "SELECT sum(count)::INTEGER AS count, sum(count * avg) AS total, min(hour) AS first FROM telemetry_hours"
        f" WHERE device = '{name}' AND metric = '{metric}'",
    )
    assert (found["count"], instant(found["first"])) == (len(values), instant(first))
    assert found["total"] == pytest.approx(sum(values))


def test_lock_passages(real_data, tmp_path):
    file = real_data / "lift/lock13_events.csv"
    (tmp_path / "lock.rules").write_text(LOCK)
    db, report = run(tmp_path, file, 'lift.rules = "lock.rules"')
    assert f"Read {len(rows(file)):,} records" in report
    found = {(row["key"], instant(row["end_time"])) for row in query(db, "SELECT key, end_time FROM lift_matches")}
    assert set() < found <= {(ship, instant(time)) for time, ship, marker, *_ in rows(file) if marker == "lock13"}
