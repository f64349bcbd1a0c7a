"""Finds the records that crash a detector, by trying them in a child process that may die."""

import faulthandler
import os
import signal
import warnings

from stormsift.engine.detector import Batch, Detector, Results
from stormsift.errors import UnavailableError

CRASH = "detector crash"
_RAISED, _OUT_OF_MEMORY = 1, 2
_FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT)


def _crash(detector: Detector, batch: Batch) -> str | None:
    """How the detector fails on the batch, if it does. The child's changes to it die with the child."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # it needs none of our threads
        child = os.fork()
    if child == 0:
        status = _RAISED
        try:
            faulthandler.disable()
            detector.process(batch, Results())
            status = 0
        except MemoryError:
            status = _OUT_OF_MEMORY
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status == 0:
        return None
    if status == _RAISED:
        return "an exception"
    if -status in _FAULTS:
        return signal.Signals(-status).name
    raise UnavailableError("A trial of the detector was killed or ran out of memory.")


def process_carefully(detector: Detector, batch: Batch, out: Results) -> None:
    crash, size = _crash(detector, batch), len(batch.time)
    if crash is None:
        detector.process(batch, out)
    elif size == 1:
        out.reject(batch.records, CRASH, f"The detector failed on this record with {crash}. Please report it.")
        out.counts[CRASH] += 1
    else:
        for half in (slice(0, size // 2), slice(size // 2, size)):
            part = Batch(batch.records[half], batch.time[half], batch.now[half], batch.clock_id[half])
            process_carefully(detector, part, out)
