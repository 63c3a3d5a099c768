"""Run every side on the workloads, one after another, and print the table.

usage: compare.py {cpu,cuda} [WORKLOAD...] [--binary FILE] [--rounds N] [--log FILE]

The sides take turns within each round, and each keeps its best round, so that a noisy
machine treats them alike. The run fails if any side's value or gradient norm differs
from dualcast's.
"""

import argparse
import json
import math
import subprocess
import sys
from pathlib import Path
from typing import Any

Row = dict[str, Any]

HERE = Path(__file__).parent
TOLERANCE = 1e-3
PEERS = {
    "cpu": ["jax", "torch", "torch-compile"],
    "cuda": ["jax", "torch-graph", "torch-compile-graph"],
}
OURS = {"dualcast": [], "dualcast-uncompiled": ["--uncompiled"]}


def measure(command: list[str]) -> list[Row]:
    print("running", " ".join(command), file=sys.stderr, flush=True)
    output = subprocess.run(command, cwd=HERE, stdout=subprocess.PIPE, text=True, check=True)
    return [json.loads(line) for line in output.stdout.splitlines()]


def disagreements(rows: list[Row]) -> list[str]:
    ours = {row["workload"]: row for row in rows if row["peer"] == "dualcast"}
    return [
        f"{row['workload']}: {key} is {row[key]} by {row['peer']}, but {expected} by dualcast"
        for row in rows
        for key in ("value", "grad_norm")
        if not math.isclose(row[key], expected := ours[row["workload"]][key], rel_tol=TOLERANCE)
    ]


def print_table(rows: list[Row], peers: list[str]) -> None:
    sides = [*OURS, *peers]
    print("| workload (µs a call) |", " | ".join(sides), "| fastest peer over dualcast |")
    print("| --- |" + " ---: |" * (len(sides) + 1))
    for name in dict.fromkeys(row["workload"] for row in rows):
        best = {
            side: min(r["seconds"] for r in rows if (r["workload"], r["peer"]) == (name, side))
            for side in sides
        }
        times = " | ".join(
            f"{1e6 * best[side]:.{1 if best[side] < 1e-4 else 0}f}" for side in sides
        )
        print(f"| {name} | {times} | {min(best[p] for p in peers) / best['dualcast']:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description="Time dualcast against JAX and PyTorch.")
    parser.add_argument("device", choices=PEERS)
    parser.add_argument("workloads", nargs="*")
    parser.add_argument(
        "--binary", type=Path, help="a built `workloads` benchmark, to use no Cargo"
    )
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--log", type=Path, help="a file for every JSON line")
    options = parser.parse_args()

    cargo = ["cargo", "bench", "--quiet", "--bench", "workloads", "--"]
    ours = [str(options.binary.resolve())] if options.binary else cargo
    commands = [[*ours, *flags] for flags in OURS.values()]
    commands += [[sys.executable, "run.py", peer] for peer in PEERS[options.device]]
    rows = [
        row
        for command in commands * options.rounds
        for row in measure([*command, options.device, *options.workloads])
    ]
    if options.log:
        options.log.write_text("".join(json.dumps(row) + "\n" for row in rows))
    print_table(rows, PEERS[options.device])
    if problems := disagreements(rows):
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main()
