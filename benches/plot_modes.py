"""Turn the output of the `modes` benchmark into a table and a plot.

usage: cargo bench --bench modes -- --output-format bencher > modes.log
       plot_modes.py modes.log... --out docs/modes.png
"""

import argparse
import re
from pathlib import Path

from matplotlib import pyplot

# By device and case, then by size or width, then by variant.
Figures = dict[tuple[str, str], dict[int, dict[str, float]]]

NAME = r"([\w:]+)/(\w+)/(\d+)/(\w+)"
GRADIENTS = ["mixed", "stored_duals", "reverse_fused", "reverse_unfused"]
VARIANTS = [*GRADIENTS, "forward_one_direction"]
STYLES = ["o-", "s-", "x--", "^-", ".:"]


def collect(pattern: str, log: str, unit: float) -> Figures:
    figures: Figures = {}
    for device, case, size, variant, number in re.findall(pattern, log):
        by_size = figures.setdefault((device, case), {})
        by_size.setdefault(int(size), {})[variant] = float(number.replace(",", "")) / unit
    return figures


def print_table(times: Figures, peaks: Figures) -> None:
    names = " | ".join(variant.replace("_", " ") for variant in VARIANTS)
    print(f"| µs (peak MiB) | {names} | mixed over the best gradient |")
    print("| --- |" + " ---: |" * (len(VARIANTS) + 1))
    for (device, case), by_size in times.items():
        for size, row in by_size.items():
            peak = peaks[device, case][size]
            cells = [f"{row[v]:.{1 if row[v] < 100 else 0}f} ({peak[v]:.0f})" for v in VARIANTS]
            ratio = row["mixed"] / min(row[variant] for variant in GRADIENTS)
            print(f"| {device} {case} {size} | {' | '.join(cells)} | {ratio:.2f} |")


def plot(times: Figures, out: Path) -> None:
    rows = len({device for device, _ in times})
    figure, grid = pyplot.subplots(
        rows, len(times) // rows, figsize=(12, 3 * rows + 0.5), squeeze=False, layout="constrained"
    )
    for axes, ((device, case), by_size) in zip(grid.flat, times.items(), strict=True):
        for variant, style in zip(VARIANTS, STYLES, strict=True):
            line = [row[variant] for row in by_size.values()]
            axes.plot(list(by_size), line, style, label=variant.replace("_", " "))
        axes.set(title=f"{case} on {device}", ylabel="µs a call", yscale="log")
        axes.set_xscale("linear" if case == "width" else "log")
        axes.set_xlabel("arrays in the broadcast" if case == "width" else "elements")
    lines, labels = grid[0, 0].get_legend_handles_labels()
    figure.legend(lines, labels, loc="outside lower center", ncols=len(VARIANTS))
    figure.savefig(out, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description="Tabulate and plot the modes benchmark.")
    parser.add_argument("logs", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, default=Path("modes.png"))
    options = parser.parse_args()
    log = "".join(path.read_text() for path in options.logs)
    times = collect(rf"test {NAME} \.\.\. bench: +([\d,]+) ns", log, 1e3)
    print_table(times, collect(rf"peak {NAME}: (\d+) bytes", log, 2**20))
    plot(times, options.out)


if __name__ == "__main__":
    main()
