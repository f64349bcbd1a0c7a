"""Keeps each row's figures, and writes them into the tables of docs/performance.md."""

import json
import os
import platform
import re
from collections.abc import Iterable, Sequence
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

from benchmarks import toolchain
from benchmarks.measure import ROOT
from benchmarks.trial import Line, Trial

PAGE = ROOT / "docs/performance.md"
MARKED = re.compile(r"(<!-- bench: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def markdown(lines: Sequence[Line]) -> str:
    if not lines:
        return "Not measured.\n"
    names = list(dict.fromkeys(name for line in lines for name in line.cells))
    rows = [names, ["---"] * len(names), *([line.cells.get(name, "") for name in names] for line in lines)]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def tables(lines: Iterable[Line]) -> dict[str, list[Line]]:
    grouped: dict[str, list[Line]] = {}
    for line in lines:
        grouped.setdefault(line.table, []).append(line)
    return grouped


def fill(page: str, lines: Iterable[Line]) -> str:
    grouped = tables(lines)
    if unplaced := grouped.keys() - {marked[2] for marked in MARKED.finditer(page)}:
        raise LookupError(f"The page has no markers for {sorted(unplaced)}.")
    return MARKED.sub(lambda marked: f"{marked[1]}\n{markdown(grouped.get(marked[2], []))}\n{marked[3]}", page)


def save(folder: Path, name: str, trial: Trial, lines: Sequence[Line]) -> None:
    command = "make bench" if trial == Trial() else f"python -m benchmarks --scale {trial.scale:g} --runs {trial.runs}"
    setting = {"Command": f"`{command}`", "Date": str(date.today()), "Hardware": hardware(), "Versions": versions()}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.json").write_text(json.dumps({"setting": setting, "lines": lines}, indent=1))


def saved_lines(folder: Path, names: Iterable[str]) -> list[Line]:
    """The figures of these rows, and how they were taken. Where rows differ in that, each way names its rows."""
    saved: dict[str, Any] = {
        name: json.loads(path.read_text()) for name in names if (path := folder / f"{name}.json").exists()
    }
    lines = [Line(*line) for figures in saved.values() for line in figures["lines"]]
    for aspect in ("Command", "Date", "Hardware", "Versions"):
        ways: dict[str, list[str]] = {}
        for name, figures in saved.items():
            ways.setdefault(figures["setting"][aspect], []).append(f"`{name}`")
        for way, rows in ways.items():
            scope = f" ({', '.join(rows)})" if len(ways) > 1 else ""
            lines.append(Line("setting", {"What": aspect, "Value": way + scope}))
    return lines


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = f"{model[1]}, {platform.machine()}" if model else platform.machine()
    return f"{len(os.sched_getaffinity(0))} cores ({processor}), {psutil.virtual_memory().total / 2**30:.0f} GiB, Linux"


def versions() -> str:
    libraries = ("Stormsift", "Numba", "PyArrow", "DuckDB", "streamparse", "stomp.py")
    found = {"Python": platform.python_version()} | {name: version(name) for name in libraries} | toolchain.versions()
    return ", ".join(f"{name} {number}" for name, number in found.items())
