"""The RFID paper's experiments: `python -m benchmarks.accuracy.rfid [FOLDER]` prints tables and draws their plots."""

import sys
import timeit
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.accuracy.rfid_scenes import METHODS, MODELS, Model, Stream, accepted_by, stream, tally

IMAGES = Path(__file__).parents[2] / "docs" / "images"
TAGS, SEED = 10_000, 2024
NOISE_PERCENT = (0, 10, 20, 40, 60, 80)
THRESHOLDS = range(1, 11)
RATES = (10, 100, 1000, 5000, 10_000)
SIZES = (100, 1000, 5000, 10_000, 50_000, 100_000)
USUAL_NOISE = 0.05
STYLES = ("o-", "s-", "^:", "v:", "d:")

Curves = Mapping[str, Sequence[float]]


def print_table(title: str, heads: Sequence[object], rows: Mapping[str, Sequence[object]]) -> None:
    print(f"\n| {title} | {' | '.join(map(str, heads))} |\n|{'---|' * (len(heads) + 1)}")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(f'{cell:.1f}' if isinstance(cell, float) else str(cell) for cell in cells)} |")


def show(axes: Axes, x_label: str, xs: Sequence[int], y_label: str, curves: Curves, log: bool = False) -> None:
    print_table(f"{y_label} by {x_label.lower()}", xs, curves)
    for (name, ys), style in zip(curves.items(), STYLES, strict=True):
        axes.plot(xs, ys, style, label=name, markersize=4)
    axes.set(xlabel=x_label, ylabel=y_label, xscale="log" if log else "linear", ylim=(0, None))
    axes.grid(alpha=0.3)


def accuracies(streams: Sequence[Stream]) -> Curves:
    return {method: [100 * tally(method, reads).accuracy for reads in streams] for method in METHODS}


def errors_by_model() -> None:
    rows = {}
    for name, model in MODELS.items():
        streams = [stream(model, TAGS, noise / 100, SEED) for noise in NOISE_PERCENT]
        rows[name] = [f"{tally('adaptive', each).errors:,} / {tally('paper', each).errors:,}" for each in streams]
    print_table("Errors, `adaptive` / `paper`", [f"{noise}%" for noise in NOISE_PERCENT], rows)


def cost_by(what: str, xs: Sequence[int], streams: Sequence[Stream]) -> None:
    """The windows get ready-made integer ids and make no rows, while the two detectors do all their work."""
    rows = {
        method: [
            min(timeit.repeat(partial(accepted_by, method, reads), number=1, repeat=5)) / len(reads.tag) * 1e9
            for reads in streams
        ]
        for method in METHODS
    }
    print_table(f"Nanoseconds a read by {what}", xs, rows)


def main(folder: Path) -> None:
    figure = Figure(figsize=(10, 7), layout="constrained")
    by_threshold, by_noise, by_rate, by_size = figure.subplots(2, 2).flat
    model, accuracy = Model(), "Accuracy (%)"

    usual = stream(model, TAGS, USUAL_NOISE, SEED)
    curves = {method: [100 * tally(method, usual, min_reads=n).accuracy for n in THRESHOLDS] for method in METHODS}
    show(by_threshold, "Count threshold", THRESHOLDS, accuracy, curves)

    noisy = [stream(model, TAGS, noise / 100, SEED) for noise in NOISE_PERCENT]
    show(by_noise, "Noise (% of reads)", NOISE_PERCENT, accuracy, accuracies(noisy))

    busy = [stream(model, max(TAGS, 10 * rate), USUAL_NOISE, SEED, rate) for rate in RATES]
    show(by_rate, "Real tags a second", RATES, accuracy, accuracies(busy), log=True)

    whole = stream(model, 2 * TAGS, USUAL_NOISE, SEED)
    starts = [Stream(whole.tag[:n], whole.seconds[:n], whole.signal[:n], whole.real) for n in SIZES]
    curves = {method: [100 * float(accepted_by(method, s).sum()) / len(s.tag) for s in starts] for method in METHODS}
    show(by_size, "Raw reads", SIZES, "Rows out (% of reads)", curves, log=True)

    figure.legend(*by_noise.get_legend_handles_labels(), loc="outside upper center", ncols=len(METHODS), frameon=False)
    figure.savefig(folder / "rfid-experiments.png", dpi=100)
    errors_by_model()
    cost_by("real tags a second", RATES, busy)
    cost_by("noise (% of reads)", NOISE_PERCENT, noisy)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else IMAGES)
