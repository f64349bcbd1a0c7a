import pyarrow as pa
import pytest

from stormsift.stores.connect import scratch_store
from tests.harness import cli


@pytest.mark.parametrize("name", ["old.csv", "old.json", "old.parquet", "old.duckdb"])
@pytest.mark.parametrize("command", [["run", "rfid", "-"], ["query", "SELECT 1"]])
def test_a_file_that_is_no_database_is_refused_and_left_alone(tmp_path, name, command):
    file = tmp_path / name
    file.write_text('{"a": 1}\n')
    said = cli(*command, "--db", file, stdin=b"epc,time\nE2,1709280000", status=2).err
    assert f"{name} is not a DuckDB file" in said
    assert file.read_text() == '{"a": 1}\n'


def test_a_long_transaction_does_not_hold_the_rows_that_it_has_written():
    with scratch_store() as store, store.transaction():
        before = pa.total_allocated_bytes()
        for _ in range(10):
            store.append("inputs", pa.table({"file": pa.repeat("x" * 100, 10_000)}))
        assert pa.total_allocated_bytes() - before < 2_000_000
        assert store.value("SELECT count(*) FROM inputs") == 100_000
