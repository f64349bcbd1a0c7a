"""Cloned plates on Bytewax. Arguments: a simulator's folder, and a folder for the results."""

import gc
import sys
from pathlib import Path

from bytewax import operators
from bytewax.connectors.files import FileSink, FileSource
from bytewax.dataflow import Dataflow
from bytewax.testing import run_main

from benchmarks.peers.roads import DECODER, EPOCH, MICROSECOND, History, Roads, Sighting


def main(folder: Path, out: Path) -> None:
    roads = Roads(folder / "limits.csv")

    def decode(lines: list[str]) -> list[tuple[str, Sighting]]:
        return [(seen.plate, seen) for seen in map(DECODER.decode, lines)]

    def compare(history: History | None, seen: Sighting) -> tuple[History, list[str]]:
        history = history or []
        conflicts = roads.see(history, seen.plate, seen.camera, (seen.time - EPOCH) // MICROSECOND)
        return history, [",".join(map(str, conflict)) for conflict in conflicts]

    flow = Dataflow("plates")
    lines = operators.input("read", flow, FileSource(folder / "records.jsonl", batch_size=10_000))
    conflicts = operators.stateful_flat_map("compare", operators.flat_map_batch("decode", lines, decode), compare)
    operators.output("write", conflicts, FileSink(out / "plate_conflicts.csv"))
    gc.disable()  # the histories hold no cycles, and walking them again and again is costly
    # An epoch's end copies every key's state, whether or not recovery is on.
    run_main(flow, epoch_interval=3_600_000_000 * MICROSECOND)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
