"""Both methods on real readers' files: `python -m benchmarks.accuracy.rfid_real [FOLDER]`."""

import csv
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import duckdb

from stormsift.cli import call

DATA = Path(__file__).parents[3] / "shared" / "data" / "rfid"
ZONES = "reader,antenna,zone\n,1,in\n,2,in\n,3,out\n,4,out\n"
SLACK_MS = 2000
FILES = {
    "conveyor_reads.csv": ["rfid.fields.time=TimeStamp"],
    "sllurp_one_tag_two_strays.csv": [],
    "sllurp_range_8_tags.csv": [],
    "itemtest_pallet.csv": ["rfid.format=itemtest"],
}
Event = tuple[str, str, str | None, int]


def options(name: str, method: str, folder: Path) -> list[str]:
    """The same settings for every file, beside those that say how to read it."""
    (folder / "zones.csv").write_text(ZONES)
    settings = [f"rfid.method={method}", "rfid.timeout=20s", f"rfid.zones={folder / 'zones.csv'}", *FILES[name]]
    return ["--db", str(folder / "results.duckdb"), *(f"--set={each}" for each in settings)]


def entries(file: Path, method: str) -> list[Event]:
    """Arrivals and moves, as epc, event, zone and milliseconds."""
    with tempfile.TemporaryDirectory() as folder:
        if call(["run", "rfid", str(file), *options(file.name, method, Path(folder))]):
            raise SystemExit(f"Could not run {file}")
        with duckdb.connect(Path(folder) / "results.duckdb") as database:
            sql = "SELECT epc, event, zone, epoch_ms(time) FROM tag_events WHERE event <> 'departed' ORDER BY time"
            return database.execute(sql).fetchall()


def _rows(path: Path) -> list[dict[str, Any]]:
    with path.open() as file:
        return list(csv.DictReader(file))


def gate_score(events: list[Event], folder: Path) -> tuple[float, float]:
    """Precision and recall. An event is right if it is its tag's first within 2 s of its box's photocell window."""
    box_of = {row["Epc"]: row["refListId"] for row in _rows(folder / "conveyor_box_contents.csv")}
    passes = [
        (row["refListId"], int(row["start_ms"]) - SLACK_MS, int(row["stop_ms"]) + SLACK_MS)
        for row in _rows(folder / "conveyor_box_passes.csv")
    ]
    judged = [(epc, time) for epc, _, _, time in events if passes[0][1] <= time <= passes[-1][2]]
    right = {
        (epc, start) for epc, time in judged for box, start, stop in passes if box == box_of[epc] and start <= time <= stop
    }
    sizes = Counter(box_of.values())
    return len(right) / len(judged), len(right) / sum(sizes[box] for box, _, _ in passes)


def main(folder: Path) -> None:
    for method in ("adaptive", "paper"):
        for name in FILES:
            events = entries(folder / name, method)
            print(f"{method}, {name}: {len({event[0] for event in events})} tags arrive")
            if name.startswith("conveyor"):
                into_gate = [event for event in events if event[2] == "in"]
                print("  into the zone: precision {:.3f}, recall {:.3f}".format(*gate_score(into_gate, folder)))
                if method == "paper":
                    print("  in any zone: precision {:.3f}, recall {:.3f}".format(*gate_score(events, folder)))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else DATA)
