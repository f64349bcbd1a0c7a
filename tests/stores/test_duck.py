import pyarrow as pa

from stormsift.stores.connect import scratch_store


def test_a_long_transaction_does_not_hold_the_rows_that_it_has_written():
    with scratch_store() as store, store.transaction():
        before = pa.total_allocated_bytes()
        for _ in range(10):
            store.append("inputs", pa.table({"file": pa.repeat("x" * 100, 10_000)}))
        assert pa.total_allocated_bytes() - before < 2_000_000
        assert store.value("SELECT count(*) FROM inputs") == 100_000
