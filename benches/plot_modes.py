"""Turn the output of the `modes` benchmark into tables and plots.

usage: cargo bench --bench modes -- --output-format bencher > modes.log
       plot_modes.py modes.log... --out docs
"""

import argparse
import re
from pathlib import Path

from matplotlib import pyplot

# By device and case, then by size or width, then by variant.
Figures = dict[tuple[str, str], dict[int, dict[str, float]]]

NAME = r"([\w:]+)/(\w+)/(\d+)/(\w+)"
LOOPS = ["scan", "iterate", "while_loop", "cond"]
AXES = {"width": "arrays in the broadcast"} | {case: "parameters" for case in LOOPS}
STYLES = ["o-", "s-", "x--", "^-", ".:"]


def collect(pattern: str, log: str, unit: float) -> Figures:
    figures: Figures = {}
    for device, case, size, variant, number in re.findall(pattern, log):
        by_size = figures.setdefault((device, case), {})
        by_size.setdefault(int(size), {})[variant] = float(number.replace(",", "")) / unit
    return figures


def variants_of(times: Figures) -> list[str]:
    by_size = next(iter(times.values()))
    return list(next(iter(by_size.values())))


def print_table(times: Figures, peaks: Figures) -> None:
    variants = variants_of(times)
    gradients = [variant for variant in variants if variant != "forward_one_direction"]
    names = " | ".join(variant.replace("_", " ") for variant in variants)
    print(f"| µs (peak MiB) | {names} | mixed over the best gradient |")
    print("| --- |" + " ---: |" * (len(variants) + 1))
    for (device, case), by_size in times.items():
        for size, row in by_size.items():
            peak = peaks[device, case][size]
            cells = [f"{row[v]:.{1 if row[v] < 100 else 0}f} ({peak[v]:.0f})" for v in variants]
            ratio = row["mixed"] / min(row[variant] for variant in gradients)
            print(f"| {device} {case} {size} | {' | '.join(cells)} | {ratio:.2f} |")


def plot(times: Figures, out: Path) -> None:
    rows, variants = len({device for device, _ in times}), variants_of(times)
    figure, grid = pyplot.subplots(
        rows, len(times) // rows, figsize=(12, 3 * rows + 0.5), squeeze=False, layout="constrained"
    )
    for axes, ((device, case), by_size) in zip(grid.flat, times.items(), strict=True):
        for variant, style in zip(variants, STYLES, strict=False):
            line = [row[variant] for row in by_size.values()]
            axes.plot(list(by_size), line, style, label=variant.replace("_", " "))
        axes.set(title=f"{case} on {device}", ylabel="µs a call", yscale="log")
        axes.set_xscale("linear" if case in AXES else "log")
        axes.set_xlabel(AXES.get(case, "elements"))
    lines, labels = grid[0, 0].get_legend_handles_labels()
    figure.legend(lines, labels, loc="outside lower center", ncols=len(variants))
    figure.savefig(out, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description="Tabulate and plot the modes benchmark.")
    parser.add_argument("logs", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for the plots")
    options = parser.parse_args()
    log = "".join(path.read_text() for path in options.logs)
    times = collect(rf"test {NAME} \.\.\. bench: +([\d,]+) ns", log, 1e3)
    peaks = collect(rf"peak {NAME}: (\d+) bytes", log, 2**20)
    for name, of_loops in [("modes.png", False), ("loops.png", True)]:
        if own := {key: row for key, row in times.items() if (key[1] in LOOPS) == of_loops}:
            print_table(own, peaks)
            plot(own, options.out / name)


if __name__ == "__main__":
    main()
