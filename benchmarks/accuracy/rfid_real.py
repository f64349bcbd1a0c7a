"""Both methods on real readers' files: `python -m benchmarks.accuracy.rfid_real [FOLDER]`, or with `REAL_DATA` set."""

import csv
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import duckdb

from stormsift.cli import call

ZONES = "reader,antenna,zone\n,1,in\n,2,in\n,3,out\n,4,out\n"
SLACK_MS, LEAD_MS = 2000, 1000
CONVEYOR = "conveyor_reads.csv"
FILES = (CONVEYOR, "sllurp_one_tag_two_strays.csv", "sllurp_range_8_tags.csv", "itemtest_pallet.csv")


class Entry(NamedTuple):
    """An arrival or a move."""

    epc: str
    zone: str | None
    ms: int


class Window(NamedTuple):
    """When a box was at the photocell, with the slack on both sides."""

    box: str
    start: int
    stop: int


def options(file: Path, method: str, folder: Path) -> list[str]:
    """The same settings for every file, beside the preset that reads an ItemTest export."""
    (folder / "zones.csv").write_text(ZONES)
    settings = [f"rfid.method={method}", "rfid.timeout=20s", f"rfid.zones={folder / 'zones.csv'}"]
    settings += ["rfid.format=itemtest"] if file.name.startswith("itemtest") else []
    return ["--db", str(folder / "results.duckdb"), *(f"--set={each}" for each in settings)]


def entries(file: Path, method: str) -> list[Entry]:
    with tempfile.TemporaryDirectory() as folder:
        if call(["run", "rfid", str(file), *options(file, method, Path(folder))]):
            raise SystemExit(f"Could not run {file}")
        with duckdb.connect(Path(folder) / "results.duckdb") as database:
            sql = "SELECT epc, zone, epoch_ms(time) FROM tag_events WHERE event <> 'departed' ORDER BY time"
            return [Entry(*row) for row in database.execute(sql).fetchall()]


def rows_of(path: Path) -> list[dict[str, str]]:
    with path.open() as file:
        return list(csv.DictReader(file))


class Conveyor:
    def __init__(self, folder: Path) -> None:
        self.reads = rows_of(folder / CONVEYOR)
        self.box_of = {row["Epc"]: row["refListId"] for row in rows_of(folder / "conveyor_box_contents.csv")}
        self.windows = [
            Window(row["refListId"], int(row["start_ms"]) - SLACK_MS, int(row["stop_ms"]) + SLACK_MS)
            for row in rows_of(folder / "conveyor_box_passes.csv")
        ]

    def score(
        self, method: str, *, first_pass: int = 0, antennas: str = "1234", zone: str | None = "in"
    ) -> tuple[float, float]:
        """Precision and recall of the entries into `zone`, or into any, on a file that begins just before a pass.

        An entry is right if it is its tag's first in a window of the tag's box.
        """
        windows = self.windows[first_pass:]
        begin = windows[0].start - LEAD_MS
        with tempfile.TemporaryDirectory() as folder:
            with (file := Path(folder) / CONVEYOR).open("w", newline="") as out:
                writer = csv.DictWriter(out, list(self.reads[0]))
                writer.writeheader()
                writer.writerows(r for r in self.reads if r["Ant"] in antennas and int(r["TimeStamp"]) >= begin)
            found = entries(file, method)
        judged = [
            each for each in found if zone in (None, each.zone) and windows[0].start <= each.ms <= windows[-1].stop
        ]
        right = {
            (each.epc, window)
            for each in judged
            for window in windows
            if window.box == self.box_of[each.epc] and window.start <= each.ms <= window.stop
        }
        sizes = Counter(self.box_of.values())
        return len(right) / len(judged), len(right) / sum(sizes[window.box] for window in windows)


def main(folder: Path) -> None:
    conveyor = Conveyor(folder)
    later = [conveyor.score("adaptive", first_pass=n) for n in range(1, len(conveyor.windows) // 2 + 1)]
    scores = {
        "adaptive": conveyor.score("adaptive"),
        f"adaptive, the worst of {len(later)} later starts": tuple(map(min, zip(*later, strict=True))),
        "paper, arrivals in any zone": conveyor.score("paper", zone=None),
        "paper, antennas 1 and 2 alone": conveyor.score("paper", antennas="12"),
    }
    for name, (precision, recall) in scores.items():
        print(f"{CONVEYOR}, {name}: precision {precision:.3f}, recall {recall:.3f}")
    for name in FILES[1:]:
        for method in ("adaptive", "paper"):
            print(f"{name}, {method}: {len({each.epc for each in entries(folder / name, method)})} tags arrive")


if __name__ == "__main__":
    if not (given := sys.argv[1] if sys.argv[1:] else os.environ.get("REAL_DATA")):
        raise SystemExit("Name the folder of the real data sets, or set REAL_DATA to it.")
    main(Path(given) / "rfid")
