"""Tables and checks over the JSON rows that the sides print."""

import math
import statistics
from typing import Any

from workloads import GROUPS

Row = dict[str, Any]

TOLERANCE = 1e-3


def disagreements(rows: list[Row]) -> list[str]:
    """Where a row's value or gradient norm is not that of its workload's first row."""
    first = {row["workload"]: row for row in reversed(rows)}
    return [
        f"{row['workload']}: {key} is {row[key]} by {row['peer']}, "
        f"but {expected[key]} by {expected['peer']}"
        for row in rows
        for expected in [first[row["workload"]]]
        for key in ("value", "grad_norm")
        if not math.isclose(row[key], expected[key], rel_tol=TOLERANCE)
    ]


def best_seconds(rows: list[Row], name: str) -> dict[str, float]:
    """The best round of each side that ran this workload."""
    slowest_first = sorted(rows, key=lambda row: -row["seconds"])
    return {row["peer"]: row["seconds"] for row in slowest_first if row["workload"] == name}


def microseconds(seconds: float | None) -> str:
    return "skipped" if seconds is None else f"{1e6 * seconds:.{1 if seconds < 1e-4 else 0}f}"


def print_tables(rows: list[Row], sides: list[str]) -> None:
    """A table for each group, then the geometric mean and the worst of its ratios."""
    for group, names in GROUPS.items():
        times = {name: best for name in names if (best := best_seconds(rows, name))}
        if not times:
            continue
        print(f"\n| {group} (µs a call) |", " | ".join(sides), "| fastest peer over dualcast |")
        print("| --- |" + " ---: |" * (len(sides) + 1))
        ratios = {}
        for name, best in times.items():
            peers = [seconds for side, seconds in best.items() if not side.startswith("dualcast")]
            if peers and "dualcast" in best:
                ratios[name] = min(peers) / best["dualcast"]
            cells = " | ".join(microseconds(best.get(side)) for side in sides)
            print(f"| {name} | {cells} | {f'{ratios[name]:.2f}' if name in ratios else ''} |")
        if ratios:
            mean = statistics.geometric_mean(ratios.values())
            worst = min(ratios, key=ratios.__getitem__)
            print(
                f"\n{group}, {len(ratios)} of {len(names)} workloads: geometric mean {mean:.2f}, "
                f"worst {ratios[worst]:.2f} ({worst})"
            )
