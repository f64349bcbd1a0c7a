"""Measures Stormsift beside its peers, and writes the tables of docs/performance.md."""

import argparse
import sys
import time
import traceback

from benchmarks import report
from benchmarks.cache import CACHE
from benchmarks.rows import ROWS
from benchmarks.trial import Line, Trial, verdict

FIGURES = CACHE / "figures"


def measure(name: str, trial: Trial) -> tuple[list[Line], bool]:
    """A row's lines, as far as it got, and whether it got to the end."""
    lines = []
    try:
        for line in ROWS[name](trial):
            print("  " + " | ".join(line.cells.values()), flush=True)
            lines.append(line)
    except Exception:
        traceback.print_exc()
        return [*lines, verdict(f"The row `{name}`", "It failed before its end", "", "", met=False)], False
    return lines, True


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"names, or their beginnings: {', '.join(ROWS)}")
    parser.add_argument("--prepare", action="store_true", help="only build the inputs and the peers")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the size of every input")
    parser.add_argument("--runs", type=int, default=3, help="how many runs make a median")
    parser.add_argument("--record", action="store_true", help="write the page even at another scale or with fewer runs")
    options = parser.parse_args()
    if unknown := [given for given in options.rows if not any(name.startswith(given) for name in ROWS)]:
        parser.error(f"no row begins with {', '.join(unknown)}")
    if options.scale <= 0 or options.runs < 1:
        parser.error("--scale and --runs must be positive")
    trial = Trial(options.scale, options.runs, options.prepare)
    recording = not trial.preparing and (options.record or (trial.scale == 1 and trial.runs >= 3))

    failed = []
    for name in ROWS:
        if name.startswith(tuple(options.rows or [""])):
            print(name, flush=True)
            start = time.monotonic()
            lines, finished = measure(name, trial)
            print(f"  ({time.monotonic() - start:.0f} s)", flush=True)
            if not finished:
                failed.append(name)
            if recording:
                report.save(FIGURES, name, trial, lines)
                report.PAGE.write_text(report.fill(report.PAGE.read_text(), report.saved_lines(FIGURES, ROWS)))
    if failed:
        print(f"Failed: {' '.join(failed)}", file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
