"""`submit` and `stop`: Nimbus and the database, kept in agreement."""

import re
import time
from collections.abc import Callable
from typing import Any

from stormsift import pipelines
from stormsift.broker.session import Session
from stormsift.delivery import deployment
from stormsift.delivery.inbox import RUNNING, STOPPED, Inbox
from stormsift.delivery.status import queue_depth
from stormsift.engine.pipeline import Pipeline
from stormsift.engine.references import load_references
from stormsift.engine.steps import Signals
from stormsift.engine.warming import warm
from stormsift.errors import StormsiftError, UsageError
from stormsift.settings.model import Settings
from stormsift.stores.retention import check_retention
from stormsift.stores.store import Store
from stormsift.storm import handover
from stormsift.storm.nimbus import Nimbus

POLL_SECONDS = 0.2
OUTBOX_SECONDS = 15
# What no waiting mends.
_FATAL = re.compile(
    r"Stormsift \S+ is needed in .*|Cannot run program .*|\b(ModuleNotFound|Import)Error.*|Cannot read the secret.*"
    r"|PostgreSQL: .*(password|does not exist).*|Cannot connect to ActiveMQ .*password.*"
)


class Lifecycle:
    def __init__(self, settings: Settings, store: Store, name: str, patience: float) -> None:
        self._settings, self._store, self._name, self._patience = settings, store, name, patience
        self._nimbus, self._inbox = Nimbus(settings), Inbox(store, name)

    def submit(self, pipeline: Pipeline[Any], *, fresh: bool = False) -> bool:
        """False if it was running already. Its tables and rules are then brought up to date, and nothing else."""
        references = load_references(pipeline, self._store)
        check_retention(self._settings.retention)
        head, topology = self._inbox.head(), self._nimbus.topologies().get(self._name)
        if topology and head is None:
            raise UsageError(f"Storm already runs a topology {self._name}, on another database. Stop that one first.")
        if topology and head and head.state == RUNNING and topology.status != "KILLED":
            if changed := deployment.changed_settings(self._store, pipeline) + ["--fresh"] * fresh:
                raise UsageError(f"{self._name} is running. To apply {', '.join(changed)}, stop it and submit again.")
            stored = self._inbox.references(head.step)
            if reloaded := {name: new for name, new in references.items() if not new.equals(stored.get(name))}:
                deployment.command(self._inbox, Signals(), reloaded=reloaded)
            return False
        Session(self._settings.broker).close()
        self._nimbus.kill(self._name)
        warm(pipeline, references)
        generation = max(time.time_ns() // 1000, head.generation + 1 if head else 0)
        deployment.deploy(self._store, pipeline, generation, fresh=fresh)
        try:
            self._nimbus.submit(self._name, handover.topology_configuration(self._settings, self._name, generation))
        except StormsiftError:
            deployment.finish_stop(self._store, self._name)
            raise
        return True

    def await_life(self) -> None:
        """Every task is alive once a step from each queue has passed through every partition."""
        before, started = self._inbox.head(), time.monotonic()
        queues = pipelines.queues(self._name, getattr(self._settings, self._name))
        assert before is not None

        def all_read() -> bool:
            head = self._inbox.head() or before
            moved = [head.arrivals.get(queue) != before.arrivals.get(queue) for queue in queues]
            return all(moved) or (len(queues) == 1 and head.step > before.step)

        def fail_early() -> None:
            if fatal := next(filter(None, map(_FATAL.search, self._nimbus.errors(self._name))), None):
                self._nimbus.kill(self._name)
                deployment.finish_stop(self._store, self._name)
                raise StormsiftError(f"{self._name} cannot start on the workers, and was withdrawn: {fatal[0]}")
            if time.monotonic() - started > 30 and not self._nimbus.topologies()[self._name].num_workers:
                raise StormsiftError(f"{self._name} is submitted, but Storm has no free worker slot for it.")

        self._await(all_read, "start", fail_early)
        step = (self._inbox.head() or before).step
        self._await(lambda: min(self._inbox.positions(before.generation).values()) >= step, "start", fail_early)

    def stop(self, *, drain: bool = True) -> bool:
        """False if it was not running."""
        head, alive = self._inbox.head(), self._name in self._nimbus.topologies()
        if head is None and alive:
            raise UsageError(f"Storm runs {self._name} on another database. Name that one with --db or --config.")
        if head is None or head.state == STOPPED:
            if head:
                self._nimbus.kill(self._name)
            return False
        if not alive and not deployment.finish_stop(self._store, self._name):
            raise StormsiftError(
                f"{self._name} is no longer on Storm, and has input to replay. Nothing is lost: submit it again."
            )
        if alive:
            if drain and head.state == RUNNING:
                self._drain(head.messages)
            step = deployment.begin_stop(self._inbox)
            self._await(lambda: deployment.reached(self._store, self._name, step), "stop")
            self._empty_outbox()
            self._nimbus.kill(self._name)
            deployment.finish_stop(self._store, self._name)
        handover.secrets_file(self._settings, self._name).unlink(missing_ok=True)
        return True

    def _drain(self, taken: int) -> None:
        """Take what was sent before the stop. What comes later waits in the queue."""
        target = taken + (queue_depth(self._settings, self._name) or 0)

        def messages() -> int:
            return head.messages if (head := self._inbox.head()) else target

        while (taken := messages()) < target and queue_depth(self._settings, self._name):
            self._await(lambda: messages() > taken or not queue_depth(self._settings, self._name), "drain")

    def _empty_outbox(self) -> None:
        """While it shrinks. What a missing server cannot take stays for the next submit."""
        least, deadline = 2**62, 0.0
        while left := self._store.value("SELECT count(*) FROM delivery_outbox WHERE pipeline = ?", [self._name]):
            if left < least:
                least, deadline = left, time.monotonic() + OUTBOX_SECONDS
            if time.monotonic() > deadline:
                return
            time.sleep(POLL_SECONDS)

    def _await(self, done: Callable[[], bool], what: str, check: Callable[[], None] = lambda: None) -> None:
        deadline, check_at = time.monotonic() + self._patience, 0.0
        while not done():
            if time.monotonic() > check_at:
                check()
                check_at = time.monotonic() + 2
            if time.monotonic() > deadline:
                why = [error.partition("\n\tat ")[0][:1000] for error in self._nimbus.errors(self._name)[:1]]
                raise StormsiftError(
                    f"{self._name} did not {what} in {self._patience:g} s, and is left on Storm; nothing is lost. "
                    + (f"Its last error: {why[0]}" if why else "No task reported an error: see the workers' logs.")
                )
            time.sleep(POLL_SECONDS)
