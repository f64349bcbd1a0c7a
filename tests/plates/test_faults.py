"""Where much of the traffic conflicts, the road is reported and not its drivers."""

import pytest

from tests.plates.support import MOTORWAY, Office, cloned, traffic, trip


def open_plates(office):
    return {plate for plate, case in office.cases().items() if case["status"] == "open"}


@pytest.mark.parametrize(("camera", "ahead"), [("D", 240), ("D", -240), ("D", 1000), ("A", 500), ("H", -500)])
def test_a_wrong_clock_is_found_with_its_offset(tmp_path, camera, ahead):
    office = Office(tmp_path)
    summary = office.run(traffic(60, ahead={camera: ahead}) + cloned("CLONE", 100))
    [fault] = office.query("SELECT DISTINCT kind, camera, offset_seconds FROM road_faults")
    assert fault == {"kind": "clock", "camera": camera, "offset_seconds": pytest.approx(ahead, abs=15)}
    assert f"The clock of {camera} is about" in summary.err + summary.out
    assert open_plates(office) == {"CLONE"}


def test_a_wrong_threshold_is_found_and_the_cases_that_rested_on_it_are_withdrawn(tmp_path):
    office, rows = Office(tmp_path, MOTORWAY | {("B", "C"): 900, ("F", "G"): 900}), traffic(40)
    office.run(rows[: 8 * 5])
    assert len(open_plates(office)) == len({plate for plate, *_ in office.hits()}) == 5
    office.run(rows[8 * 5 :])
    faults = office.query("SELECT from_camera, to_camera, kind, passages, conflicts FROM road_faults ORDER BY 1")
    assert [tuple(row.values()) for row in faults] == [("B", "C", "threshold", 40, 40), ("F", "G", "threshold", 40, 40)]
    assert {(case["status"], case["grounds"]) for case in office.cases().values()} == {("withdrawn", "road")}
    assert office.hits() == []


def test_a_camera_in_the_wrong_place_is_not_given_an_offset(tmp_path):
    office = Office(tmp_path, {road: seconds + 500 * ("D" in road) for road, seconds in MOTORWAY.items()})
    office.run(traffic(60))
    faults = office.query("SELECT DISTINCT kind, camera, offset_seconds FROM road_faults")
    assert (faults, open_plates(office)) == ([{"kind": "camera", "camera": "D", "offset_seconds": None}], set())


def test_many_clones_on_one_road_are_no_fault_of_the_road(tmp_path):
    office = Office(tmp_path)
    office.run(traffic(200) + [row for n in range(15) for row in cloned(f"CLONE{n}", 100 * n)])
    assert office.query("SELECT * FROM road_faults") == []
    assert len(open_plates(office)) == 15


def test_a_fault_excuses_nothing_on_another_day(tmp_path):
    office = Office(tmp_path)
    office.run(traffic(60, ahead={"D": 240}) + trip("LATER", "DE", 5 * 86_400, leg=20))
    cases = office.cases()
    assert (cases["HONEST0"]["grounds"], cases["LATER"]["grounds"]) == ("road", "lone")
