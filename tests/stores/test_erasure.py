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
