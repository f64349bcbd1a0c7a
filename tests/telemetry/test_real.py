"""Real series, through `run`."""

import csv
import math

import pytest

from benchmarks.accuracy import telemetry as accuracy
from benchmarks.accuracy.telemetry_doors import bounded_door, papers_door
from tests.telemetry import twin
from tests.telemetry.support import assert_agrees, micros_of, run, table


def nab(file):
    with file.open() as lines:
        rows = list(csv.reader(lines))[1:]
    return [(micros_of(f"{time}Z"), float(value)) for time, value in rows]


@pytest.mark.parametrize("method", ["tight", "door"])
@pytest.mark.parametrize(("name", "tolerance", "gaps", "late"), [("machine", 2.0, 0, 12), ("ambient", 1.0, 8, 0)])
def test_run_agrees_with_the_twin(real_data, tmp_path, method, name, tolerance, gaps, late):
    file, db = real_data / f"telemetry/nab_{name}_temperature.csv", tmp_path / "db"
    run(db, file, method=method, tolerance=f"{{value = {tolerance}}}")
    expected = twin.sift(twin.in_taking_order(nab(file), math.inf))
    assert (len(expected.stretches) - 1, len(expected.late)) == (gaps, late)
    points, hours = (table(db, f"SELECT * FROM telemetry_{each}") for each in ("points", "hours"))
    assert_agrees(points, hours, expected, tolerance, method, number=float)


def test_half_the_points_of_the_bounded_door_and_no_more_than_the_papers(real_data):
    found = [accuracy.measure(real_data / "telemetry", series) for series in accuracy.SERIES[:4]]
    assert accuracy.share_of_bounded(found) <= 0.5
    for each in found:
        assert each.tight.worst_error <= 1 < each.paper.worst_error
        assert each.tight.points <= each.paper.points


def test_the_doors_of_the_comparison_are_what_they_claim(real_data):
    readings = nab(real_data / "telemetry/nab_ambient_temperature.csv")[:1000]
    paper, bounded = (
        [readings[i] for i in door(*zip(*readings, strict=True), 1.0)] for door in (papers_door, bounded_door)
    )
    assert paper == twin.door(readings, 1.0)
    assert 0.9 < twin.worst_error(bounded, readings) <= 1


def test_the_air_quality_files_code_is_noticed(real_data, tmp_path):
    file, db = real_data / "telemetry/uci_air_quality.csv", tmp_path / "db"
    assert "telemetry.missing = [-200]" in run(db, file, date_order="DMY", metrics='["T"]')
    run(db, file, date_order="DMY", metrics='["T"]', missing=-200)
    assert table(db, "SELECT min(min) AS least FROM telemetry_hours") == [{"least": -1.9}]
