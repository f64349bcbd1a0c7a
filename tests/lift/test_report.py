"""What `run` says of records that do not fit the rules."""

import pytest

from tests.harness import cli


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(condition, records, *options):
        (tmp_path / "a.rules").write_text(f"event Hot = {condition}\nrule hot per freezer: Hot")
        return cli("run", "lift", "-", "--set=lift.rules=a.rules", *options, stdin=records.encode()).err

    return run


def test_a_key_under_another_name_is_named_and_counted(run):
    report = run("value > 5", "time,fridge,value\n1709280900,f1,9\n1709280901,f1,9")
    assert "no record had: freezer." in report
    assert "2 without_key" in report
    assert "Columns not used: 'fridge'." in report


def test_a_mistyped_or_empty_field_is_named(run):
    report = run('valeu > 5 or type == "x"', "time,freezer,value,type\n1709280900,f1,9,")
    assert "no record had: type, valeu." in report


def test_fields_from_the_sensors_table_or_read_as_text_are_not_lacking(run, tmp_path):
    (tmp_path / "sensors.csv").write_text("sensor,type\ns1,door")
    records = "time,freezer,sensor,value\n1709280900,f1,s1,open"
    report = run('type == "door" and value == "open"', records, "--set=lift.sensors=sensors.csv")
    assert "1 matches" in report
    assert "no record had" not in report
    assert "without_key" not in report
