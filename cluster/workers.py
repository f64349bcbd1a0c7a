"""Finds a topology's processes among those of one cluster."""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path

import psutil

WORKER = "org.apache.storm.daemon.worker.Worker"
LOG_WRITER = "org.apache.storm.LogWriter"
LAUNCH = re.compile(
    r"\[Thread-\d+-(?P<component>\S+)-executor\[(?P<task>\d+), \d+]] Launched subprocess with pid (?P<pid>\d+)"
)


@dataclass(frozen=True)
class Worker:
    """A worker JVM."""

    process: psutil.Process
    topology: str
    port: int
    log: Path

    def tasks(self, component: str) -> dict[int, psutil.Process]:
        """The component's live Python processes in this worker, by task id. Only the log says which is which."""
        with contextlib.suppress(psutil.NoSuchProcess, FileNotFoundError):
            children = {child.pid: child for child in self.process.children()}
            return {
                int(launch["task"]): children[int(launch["pid"])]
                for launch in LAUNCH.finditer(self.log.read_text(errors="replace"))
                if launch["component"] == component and int(launch["pid"]) in children
            }
        return {}


def find_workers(processes: list[psutil.Process], topology: str, logs: Path) -> list[Worker]:
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            command = process.cmdline()
            if WORKER in command and LOG_WRITER not in command:
                run, port = command[command.index(WORKER) + 1], command[-2]
                if run.rsplit("-", 2)[0] == topology:  # Nimbus appends a counter and a time to the name
                    found.append(
                        Worker(process, run, int(port), logs / "workers-artifacts" / run / port / "worker.log")
                    )
    return sorted(found, key=lambda worker: worker.port)
