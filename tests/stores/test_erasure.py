import json

import pytest

from tests.harness import cli, query


@pytest.mark.parametrize("epc", ["30AB", "b'30ab'", "urn:epc:id:sgtin:0614141.812345.6789", 'a "b", c'])
def test_rejects_that_name_a_tag_go_with_it_and_no_others(tmp_path, epc):
    reads = [{"epc": tag, "time": time} for tag in (epc, f"{epc[:-1]}0{epc[-1]}") for time in (1709280000, "soon")]
    (tmp_path / "reads.jsonl").write_text("\n".join(map(json.dumps, reads)))
    db = tmp_path / "db.duckdb"
    cli("run", "rfid", tmp_path / "reads.jsonl", "--db", db)
    cli("erase", "rfid", epc, "--db", db)
    assert [json.loads(row["payload"]) for row in query(db, "SELECT payload FROM rejects")] == [reads[3]]


@pytest.mark.parametrize("database", ["duckdb", "postgresql"])
def test_a_tag_in_another_spelling_is_named_and_not_called_erased(tmp_path, request, database):
    db = request.getfixturevalue("postgres_url") if database == "postgresql" else tmp_path / "db.duckdb"
    tags = ["30AB", "b'30ab'", "0x30ab", "130ab"]
    (tmp_path / "reads.csv").write_text("epc,time\n" + "".join(f"{tag},1709280000\n" for tag in tags))
    cli("run", "rfid", tmp_path / "reads.csv", "--db", db)
    for command in (["erase", "rfid"], ["tag"]):
        said = cli(*command, "30ab", "--db", db, status=1).err
        assert "Erased" not in said
        assert """spelling: '0x30ab', '30AB', "b'30ab'".""" in said
        assert "spelling: '130ab'." in cli(*command, "<130AB>", "--db", db, status=1).err
    assert "from tag_states. Erased from the state." in cli("erase", "rfid", "130ab", "--db", db).err
    said = cli("erase", "rfid", "130ab", "--db", db, status=1).err
    assert said == "Error: No stored row named '130ab'. The state did not hold it.\n"
    assert len(query(db, "SELECT epc FROM tag_states")) == 3


def test_a_plate_that_only_the_state_holds_is_erased(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "roads.csv").write_text("from,to,min_seconds\nA,B,600")
    cli("run", "plates", "-", "--set", "plates.roads=roads.csv", stdin=b"plate,camera,time\nAB1,A,1709280000")
    assert cli("erase", "plates", "ab1").err == "No stored row named 'AB1'. Erased from the state.\n"
