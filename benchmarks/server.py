"""`stormsift serve`, on a free port."""

import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.cache import emptied
from benchmarks.measure import STORMSIFT, BenchError, wait_for


@contextmanager
def serving(*options: object) -> Iterator[str]:
    """Its address."""
    command = [str(word) for word in (STORMSIFT, "serve", "--set", "console.port=0", *options)]
    log = emptied("server") / "log"
    with log.open("w") as stderr, subprocess.Popen(command, stderr=stderr) as server:

        def address() -> re.Match[str] | None:
            if server.poll() is not None:
                raise BenchError(f"`serve` ended:\n{log.read_text()}")
            return re.search(r"http://[\d.:]+", log.read_text())

        try:
            yield wait_for(address, "`serve` to listen")[0]
        finally:
            server.terminate()
