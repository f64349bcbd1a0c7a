"""Runs a command, and writes its wall seconds, CPU seconds and peak KiB to a file.

This is a process of its own because Linux counts the memory of whatever started a program in that program's peak.
"""

import os
import sys
import time

if __name__ == "__main__":
    report, *command = sys.argv[1:]
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
    with open(report, "w") as file:  # noqa: PTH123
        print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=file)
    sys.exit(os.waitstatus_to_exitcode(status))
