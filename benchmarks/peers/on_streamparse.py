"""Cloned plates in plain streamparse: a tuple per record, with Storm's acking."""

from collections import defaultdict
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import psycopg2
import stomp
from streamparse import Bolt, Grouping, Spout, Topology

from benchmarks.peers.roads import DECODER, EPOCH, MICROSECOND, History, Roads

EMITS_PER_CALL = 100
"""Each call of `next_tuple` is a round trip to the JVM, so it emits many."""


class QueueSpout(Spout):  # type: ignore[misc]
    outputs = ("plate", "camera", "time")

    def initialize(self, conf: dict[str, Any], _: object) -> None:
        self.frames: SimpleQueue[Any] = SimpleQueue()
        self.unsent: list[str] = []
        self.unacked: dict[str, list[object]] = {}
        self.left: dict[str, int] = {}
        listener = stomp.ConnectionListener()
        listener.on_message = self.frames.put
        self.broker = stomp.Connection12([("127.0.0.1", conf["peer.stomp_port"])], auto_decode=False)
        self.broker.set_listener("", listener)
        self.broker.connect("stormsift", Path(conf["peer.broker_password_file"]).read_text(), wait=True)
        self.broker.subscribe(f"/queue/{conf['peer.queue']}", "1", "client-individual", {"activemq.prefetchSize": 20})

    def next_tuple(self) -> None:
        if not self.unsent and not self.frames.empty():
            frame = self.frames.get()
            records = {
                f"{frame.headers['ack']} {line}": [seen.plate, seen.camera, (seen.time - EPOCH) // MICROSECOND]
                for line, seen in enumerate(DECODER.decode_lines(frame.body))
            }
            self.unacked |= records
            self.unsent, self.left[frame.headers["ack"]] = list(records), len(records)
        for tuple_id in self.unsent[:EMITS_PER_CALL]:
            self.emit(self.unacked[tuple_id], tup_id=tuple_id)
        del self.unsent[:EMITS_PER_CALL]

    def ack(self, tuple_id: str) -> None:
        del self.unacked[tuple_id]
        message = tuple_id.rpartition(" ")[0]
        self.left[message] -= 1
        if not self.left[message]:
            del self.left[message]
            self.broker.ack(message)

    def fail(self, tuple_id: str) -> None:
        self.unsent.append(tuple_id)


class CompareBolt(Bolt):  # type: ignore[misc]
    outputs = ("plate", "first_camera", "first_time", "second_camera", "second_time")

    def initialize(self, conf: dict[str, Any], _: object) -> None:
        self.roads = Roads(Path(conf["peer.limits"]))
        self.histories: dict[str, History] = defaultdict(list)

    def process(self, seen: Any) -> None:
        plate, camera, time = seen.values
        for conflict in self.roads.see(self.histories[plate], plate, camera, time):
            self.emit(conflict)


class StoreBolt(Bolt):  # type: ignore[misc]
    def initialize(self, conf: dict[str, Any], _: object) -> None:
        database = psycopg2.connect(conf["peer.db"], password=Path(conf["peer.db_password_file"]).read_text())
        database.autocommit = True
        self.cursor = database.cursor()

    def process(self, conflict: Any) -> None:
        self.cursor.execute("INSERT INTO conflicts VALUES (%s, %s, %s, %s, %s)", conflict.values)


class Plates(Topology):  # type: ignore[misc]
    queue = QueueSpout.spec()
    compare = CompareBolt.spec(inputs={queue: Grouping.fields("plate")}, par=2)
    store = StoreBolt.spec(inputs=[compare])
