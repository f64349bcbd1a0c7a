"""The least topology that crosses workers: numbers go from a spout, by fields grouping, to a bolt that notes them."""

import os
import time
from pathlib import Path

from streamparse import Bolt, Grouping, Spout, Topology


class Numbers(Spout):
    outputs = ("key", "sent")

    def initialize(self, conf, context):
        self.count = 0

    def next_tuple(self):
        time.sleep(0.02)
        self.count += 1
        self.emit([self.count % 2, str(time.time())], tup_id=str(self.count))


class Note(Bolt):
    def initialize(self, conf, context):
        self.file = Path(conf["echo.folder"]) / str(os.getpid())

    def process(self, tup):
        with self.file.open("a") as file:
            file.write(f"{tup.values.key} {time.time() - float(tup.values.sent)}\n")


class Echo(Topology):
    numbers = Numbers.spec()
    note = Note.spec(inputs={numbers: Grouping.fields("key")}, par=2)
