"""Deletes rows that have outlived the period that the settings give them."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from stormsift.engine.pipeline import Pipeline
from stormsift.errors import UsageError
from stormsift.stores.schema import declared, everything
from stormsift.stores.shared import REJECTS
from stormsift.stores.store import Store, quote


def check_retention(retention: Mapping[str, int]) -> None:
    timed = [table.name for tables in everything() for table in tables.tables if table.time]
    for name in retention:
        if name not in timed:
            raise UsageError(f"retention.{name}: there is no such table with a time. Choose from: {', '.join(timed)}.")


def apply_retention(store: Store, pipeline: Pipeline[Any], retention: Mapping[str, int]) -> None:
    def before(period: int) -> datetime:
        return datetime.now(UTC) - timedelta(microseconds=period)

    check_retention(retention)
    for table in declared(pipeline.name).tables:
        if table.time and table.name in retention:
            store.execute(f"DELETE FROM {table.name} WHERE {quote(table.time)} < ?", [before(retention[table.name])])
    if periods := [p for p in (pipeline.settings.keep_rejects, retention.get(REJECTS.name)) if p is not None]:
        store.execute(
            "DELETE FROM rejects WHERE pipeline = ? AND rejected_at < ?", [pipeline.name, before(min(periods))]
        )
