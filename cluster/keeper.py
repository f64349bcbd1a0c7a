"""Runs supervisord so that every process of a cluster stays its descendant, and none outlives it.

Storm's workers survive their Supervisor by design. Here they are adopted, where they would be lost to init.
"""

import contextlib
import ctypes
import signal
import sys

import psutil
from supervisor import supervisord

PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36


def main(config: str, *flags: str) -> None:
    prctl = ctypes.CDLL(None).prctl
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if "--end-with-parent" in flags:
        prctl(PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)
    try:
        supervisord.main(["--nodaemon", "--silent", "--configuration", config])
    finally:
        while leftovers := psutil.Process().children(recursive=True):
            for process in leftovers:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            psutil.wait_procs(leftovers, timeout=1)


if __name__ == "__main__":
    main(*sys.argv[1:])
