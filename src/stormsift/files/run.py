"""`stormsift run`: files through one detector into the store, in one transaction."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from stormsift.decode.shape import Decoded
from stormsift.engine.detector import NEVER, References, Results
from stormsift.engine.driver import Driver
from stormsift.engine.pipeline import MONGODB, Pipeline
from stormsift.engine.steps import Signals, stamp
from stormsift.errors import InputError, StormsiftError, UsageError
from stormsift.files.reading import STDIN, Files, OutOfOrderError, read_ahead
from stormsift.stores import snapshots
from stormsift.stores.results import discard_results, read_counts, write_results
from stormsift.stores.retention import apply_retention
from stormsift.stores.store import Store

if TYPE_CHECKING:
    from stormsift.settings.services import Mongo

Mode = Literal["same files", "replace", "continue"]
WRITE_BYTES = 8 << 20


class _DetectorCrashError(Exception):
    pass


@dataclass
class Run:
    store: Store
    pipeline: Pipeline[Any]
    references: Callable[[], References]
    """Read once earlier results are gone, as a reference may be a view of them."""
    files: Files
    mode: Mode = "same files"
    until: int | None = None
    mongo: Mongo | None = None
    retention: Mapping[str, int] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    """What this run added to the counters."""
    undecoded: int = 0
    """The rejects that never reached the detector, and so are not among its `records`."""

    def execute(self) -> None:
        """Nothing is stored unless all is. So a surprise can be met by starting again with more care."""
        read, careful = self.files.in_order, False
        while True:
            try:
                with self.store.transaction():
                    self._attempt(read(), careful=careful)
                return
            except OutOfOrderError:
                read = self.files.sorted
            except _DetectorCrashError as crash:
                if careful:
                    raise crash.__cause__ or crash from None
                careful = True

    def _attempt(self, input_: Iterator[Decoded], *, careful: bool) -> None:
        store, pipeline = self.store, self.pipeline
        self._make_room()
        before = read_counts(store, pipeline.name)
        last_reject = store.value("SELECT coalesce(max(id), 0) FROM rejects WHERE pipeline = ?", [pipeline.name])
        self.undecoded = 0
        state, newest = snapshots.carry_over(store, pipeline)
        driver = Driver(pipeline, self.references(), state)
        driver.careful = careful
        del state
        with closing(_Writer(store, pipeline, documents=self.mongo is not None)) as writer:
            for decoded in read_ahead(input_):
                records, newest = stamp(pipeline, pipeline.prepare(decoded.records), newest)
                try:
                    results = driver.step(records, Signals(newest=newest))
                except (StormsiftError, MemoryError):
                    raise
                except Exception as error:
                    raise _DetectorCrashError from error
                results.add("rejects", decoded.rejects)
                self.undecoded += decoded.rejects.num_rows
                results.counts["skipped"] += decoded.skipped
                writer.add(results)
            newest = max(newest, NEVER if self.until is None else self.until)
            writer.add(driver.step(None, Signals(newest=newest, end=newest)), last=True)
            writer.then(partial(pipeline.review, store, driver.references))
            state = driver.snapshot()
            del driver  # this is when memory is at its peak
            pieces = snapshots.packed(pipeline, state, step=0, parts=1, newest=newest)
            del state
            writer.wait()
        self.counts = read_counts(store, pipeline.name) - before
        self._require_records(last_reject)
        snapshots.replace_all(store, pipeline.name, pieces)
        apply_retention(store, pipeline, self.retention)
        if self.mongo:
            from stormsift.delivery.documents import mirror_now

            mirror_now(store, pipeline, self.mongo, list(writer.documents.values()))

    def _require_records(self, last_reject: int) -> None:
        if self.counts["records"] + self.undecoded > self.counts["rejected"]:
            return
        sql = "SELECT source, detail FROM rejects WHERE pipeline = ? AND id > ? ORDER BY id LIMIT 1"
        for source, detail in self.store.execute(sql, [self.pipeline.name, last_reject]):
            count = self.counts["rejected"]
            raise InputError(f"All {count:,} records were rejected, so nothing was stored. {source}: {detail}")
        raise InputError("The input holds no records. Nothing was stored.")

    def _make_room(self) -> None:
        store, name, given = self.store, self.pipeline.name, self.files.identities
        if store.dialect == "postgresql":
            from stormsift.delivery.deployment import require_stopped

            require_stopped(store, name)
        earlier = [file for (file,) in store.execute("SELECT file FROM inputs WHERE pipeline = ?", [name])]
        if self.mode == "continue":
            if again := [file for file in given if file in earlier and file != STDIN]:
                raise UsageError(
                    f"{again[0]} has been read already, and --continue would count its records twice. If it has grown,"
                    " run all the files again without --continue; if it is a new file, give it a new name."
                )
        else:
            # What came on stdin cannot be known to be the same again.
            others = [file for file in dict.fromkeys(earlier) if file not in given or file == STDIN]
            if others and self.mode != "replace":
                more = f" and {len(others) - 1} more" if len(others) > 1 else ""
                raise UsageError(
                    f"The database holds {name} results from {others[0]}{more}. Add to them with --continue, discard"
                    " them with --replace, or name another database with --db."
                )
            if earlier:
                discard_results(store, name)
        for file in given:
            store.execute("INSERT INTO inputs VALUES (?, ?, now())", [name, file])


class _Writer:
    """Gathers results, and writes them on another thread while the detector goes on."""

    def __init__(self, store: Store, pipeline: Pipeline[Any], *, documents: bool) -> None:
        self._store, self._pipeline, self._wants_documents = store, pipeline, documents
        self._pool = ThreadPoolExecutor(1, "writer")
        self._writing: deque[Future[Any]] = deque()
        self._gathered, self._bytes = Results(), 0
        self.documents: dict[str, Any] = {}

    def add(self, results: Results, *, last: bool = False) -> None:
        if self._wants_documents:
            self.documents |= {
                each.id: each for each in self._pipeline.outgoing(results) if each.destination == MONGODB
            }
        self._gathered.counts.update(results.counts)
        for table, batches in results.tables.items():
            self._gathered.tables.setdefault(table, []).extend(batches)
            self._bytes += sum(batch.nbytes for batch in batches)
        if last or self._bytes > WRITE_BYTES:
            gathered, self._gathered, self._bytes = self._gathered, Results(), 0
            self.wait(leaving=1)
            self.then(lambda: write_results(self._store, self._pipeline.name, gathered))

    def then(self, work: Callable[[], Any]) -> None:
        self._writing.append(self._pool.submit(work))

    def wait(self, leaving: int = 0) -> None:
        while len(self._writing) > leaving:
            self._writing.popleft().result()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
