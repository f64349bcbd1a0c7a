"""`stormsift rejects retry`."""

from pathlib import Path

import pyarrow as pa

from stormsift import pipelines
from stormsift.broker.publisher import ID, Publisher
from stormsift.cli.common import note, pipeline_of
from stormsift.cli.running import report, run_files
from stormsift.decode.encoder import encode_rejects
from stormsift.decode.rejects import SCHEMA
from stormsift.delivery.deployment import STORM
from stormsift.errors import UsageError
from stormsift.settings.model import Settings
from stormsift.stores import snapshots
from stormsift.stores.store import Store

AT_ONCE = 1000


def retry_rejects(settings: Settings, store: Store, name: str, reason: str | None) -> None:
    sql = "SELECT max(id) FROM rejects WHERE pipeline = ? AND reason = coalesce(?, reason)"
    last = store.value(sql, [name, reason])
    inputs = store.execute("SELECT file, read_at FROM inputs WHERE pipeline = ? ORDER BY read_at", [name])
    if last is None:
        note(f"{name}: no rejects")
    elif STORM in dict(inputs):
        note(f"{name}: {_publish(settings, store, name, reason, last):,} rejects sent to the queue again")
    else:
        # Running the files again puts each record in its place in time, which feeding it in late would not.
        for file, read_at in inputs:
            if not Path(file).is_file() or Path(file).stat().st_mtime > read_at.timestamp():
                raise UsageError(f"{file} is gone or has changed. Give the files to `stormsift run {name}` yourself.")
        until = snapshots.read_header(store, name, 0).newest
        paths = [Path(file) for file, _ in inputs]
        report(run_files(settings, store, pipeline_of(settings, name), paths, until=until))


def _publish(settings: Settings, store: Store, name: str, reason: str | None, last: int) -> int:
    """Those that fail again get higher ids, and are not met twice."""
    queue = pipelines.queues(name, getattr(settings, name))[0]
    with Publisher(settings.broker) as publisher:
        while rows := store.arrow(
            "SELECT * FROM rejects WHERE pipeline = ? AND reason = coalesce(?, reason) AND id <= ? ORDER BY id LIMIT ?",
            [name, reason, last, AT_ONCE],
        ).to_pylist():
            messages = encode_rejects(pa.RecordBatch.from_pylist(rows, SCHEMA))
            # With these ids, repeating a retry that was cut short counts nothing twice.
            ids = [f"reject-{row['id']}-{row['rejected_at'].timestamp()}" for row in rows]
            publisher.send(queue, [(body, h | {ID: id_}) for (body, h), id_ in zip(messages, ids, strict=True)])
            store.execute("DELETE FROM rejects WHERE pipeline = ? AND id = ANY(?)", [name, [row["id"] for row in rows]])
        return publisher.confirmed
