"""The local cluster that the rows share, and a client of its broker."""

import atexit
import json
import socket
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import islice
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import psutil
import stomp

from cluster.control import Cluster
from cluster.site import HOST

STORM = ("zookeeper", "nimbus", "supervisor1")
PATIENCE_SECONDS = 120

STAGES = {
    "stormsift.spouts": "Spout",
    "SinkBolt": "Sink",
    "stormsift.bolts": "Detectors",
    "on_streamparse": "Python peers",
    "org.apache.storm.LogWriter": "Storm's daemons",
    "org.apache.storm.daemon.worker.Worker": "Worker JVMs",
    "StartBroker": "ActiveMQ",
    "postgres": "PostgreSQL",
    "": "Storm's daemons",
}
"""A process belongs to the first of these that its command line holds."""


@cache
def _cluster() -> Cluster:
    cleanup = ExitStack()
    atexit.register(cleanup.close)
    cluster = cleanup.enter_context(Cluster.temporary())
    cluster.start("postgres")
    cluster.postgres.administer("ALTER SYSTEM SET track_commit_timestamp = on")  # for the latencies
    cluster.stop("postgres")
    return cluster


def running(*services: str) -> Cluster:
    """They stay up until this process ends, so the rows that use them come last."""
    cluster = _cluster()
    cluster.start("postgres", *services)
    return cluster


def stages(cluster: Cluster) -> Iterator[tuple[str, psutil.Process]]:
    for process in cluster.processes():
        with suppress(psutil.NoSuchProcess):
            command = " ".join(process.cmdline())
            yield next(stage for mark, stage in STAGES.items() if mark in command), process


def cpu_seconds(cluster: Cluster) -> Counter[str]:
    used: Any = Counter()
    for stage, process in stages(cluster):
        with suppress(psutil.NoSuchProcess):
            used[stage] += sum(process.cpu_times()[:4])  # with those of children that have ended
    return Counter(used)


@contextmanager
def stomp_connection(cluster: Cluster, listener: Any) -> Iterator[Any]:
    connection = stomp.Connection12([(HOST, cluster.site.port("stomp"))], auto_decode=False)
    connection.set_listener("", listener)
    connection.connect("stormsift", cluster.site.password("broker"), wait=True)
    connection.transport.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    try:
        yield connection
    finally:
        connection.disconnect()


class Queue:
    """Sends to one queue as a device would, and asks the broker about it."""

    def __init__(self, cluster: Cluster, name: str, cleanup: ExitStack) -> None:
        self.name = name
        self._answers: SimpleQueue[Any] = SimpleQueue()
        listener = stomp.ConnectionListener()
        listener.on_message = listener.on_receipt = self._answers.put
        self._connection = cleanup.enter_context(stomp_connection(cluster, listener))
        self._connection.subscribe("/temp-queue/counts", "1", headers={"transformation": "jms-map-json"})

    def send(self, body: bytes, **headers: str) -> None:
        self._connection.send(f"/queue/{self.name}", body, persistent="true", **headers)

    def fill(self, file: Path, per_message: int) -> None:
        """Returns once the broker has all the file's lines."""
        with file.open("rb") as lines:
            bodies = joined(lines, per_message)
            body = next(bodies)
            for following in bodies:
                self.send(body)
                body = following
        self.send(body, receipt="last")
        self._answers.get(timeout=PATIENCE_SECONDS)

    def acknowledged(self) -> int:
        """Messages that a consumer has acknowledged."""
        asked = f"/queue/ActiveMQ.Statistics.Destination.{self.name}"
        self._connection.send(asked, b"", headers={"reply-to": "/temp-queue/counts"})
        entries = json.loads(self._answers.get(timeout=PATIENCE_SECONDS).body)["map"]["entry"]
        return next(int(entry["long"]) for entry in entries if entry["string"] == "dequeueCount")


def joined(lines: Iterator[bytes], count: int) -> Iterator[bytes]:
    while body := b"".join(islice(lines, count)):
        yield body
