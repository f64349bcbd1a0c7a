"""What the cluster needs to know about a server in order to run it."""

import socket
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from cluster.site import HOST, Site

QUICK_JVM = ("-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")


class Service(ABC):
    stop_signal = "TERM"
    user: str | None = None

    def __init__(self, site: Site, name: str) -> None:
        self.site = site
        self.name = name
        self.folder = site.folder / name

    @abstractmethod
    def prepare(self) -> Sequence[str | Path]:
        """Makes the files that the server needs, and returns the command that runs it in the foreground."""

    def environment(self) -> dict[str, str]:
        return {}

    def ready(self) -> bool:
        """Whether it serves. Asked until it does, so accounts that need a running server are made here."""
        return self.listens(self.name)

    def listens(self, port: str) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.site.port(port))) == 0
