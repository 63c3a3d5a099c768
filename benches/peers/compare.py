"""Run every side on the workloads, one after another, and print a table for each group.

The sides take turns within each round, and each keeps its best round, so that a noisy
machine treats them alike. The run fails if a side fails, or if any side's value or
gradient norm differs from the first side's.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Iterator

from report import Row, disagreements, print_tables
from workloads import ALL, expand

HERE = Path(__file__).resolve().parent
PEERS = {
    "cpu": ["jax", "torch", "torch-compile"],
    "cuda": ["jax", "torch-graph", "torch-compile-graph"],
}
OURS = {"dualcast": [], "dualcast-uncompiled": ["--uncompiled"]}


def measure(command: list[str]) -> Iterator[Row]:
    print("running", " ".join(command), file=sys.stderr, flush=True)
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=HERE, stdout=subprocess.PIPE, text=True) as side:
        yield from map(json.loads, side.stdout or [])
    print(f"took {time.perf_counter() - start:.0f} s", file=sys.stderr, flush=True)
    if side.returncode:
        raise subprocess.CalledProcessError(side.returncode, command)


def fill_caches(sides: list[str], device: str, names: list[str]) -> None:
    """Compile the workloads for each compiling peer, in a process for each core."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(HERE.parents[1] / "target/jax-cache"))
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    sharing = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TORCHINDUCTOR_COMPILE_THREADS": "2"}
    peers = [side.removesuffix("-graph") for side in sides if side == "jax" or "-compile" in side]

    def compile_some(peer: str, share: list[str]) -> None:
        command = [sys.executable, "run.py", "--once", peer, device, *share]
        subprocess.run(command, cwd=HERE, env=os.environ | sharing, check=True)

    start, cores = time.perf_counter(), len(os.sched_getaffinity(0))
    # A process takes several, since importing a peer lasts as long as most compilations.
    shares = [names[::-1][first::cores] for first in range(min(cores, len(names)))]
    with ThreadPoolExecutor(cores) as pool:
        # torch.compile is the slower, so it starts first.
        jobs = [pool.submit(compile_some, peer, share) for peer in peers[::-1] for share in shares]
    for job in jobs:
        job.result()
    print(f"filled the caches in {time.perf_counter() - start:.0f} s", file=sys.stderr, flush=True)


def parse_options() -> argparse.Namespace:
    def commas(text: str) -> list[str]:
        return text.split(",")

    parser = argparse.ArgumentParser(description="Time dualcast against JAX and PyTorch.")
    parser.add_argument("device", choices=PEERS)
    parser.add_argument("workloads", nargs="*", help="workloads or groups; all by default")
    parser.add_argument(
        "--binary", type=Path, help="a built `workloads` benchmark, to use no Cargo"
    )
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--log", type=Path, help="a file for every JSON line")
    parser.add_argument("--sides", type=commas, help="the sides to run, with commas between")
    parser.add_argument("--without", type=commas, default=[], help="sides to leave out")
    parser.add_argument(
        "--fill-caches",
        action="store_true",
        help="first compile the peers' programs in parallel, into their caches on disk; "
        "they then tune their kernels on a shared device, and their first calls are not cold",
    )
    options = parser.parse_intermixed_args()
    known = [*OURS, *PEERS[options.device]]
    wanted = options.sides or known
    if unknown := {*wanted, *options.without} - {*known}:
        parser.error(f"no side {', '.join(unknown)}; there are {', '.join(known)}")
    if unknown := {*expand(options.workloads)} - {*ALL}:
        parser.error(f"no workload {', '.join(unknown)}")
    options.sides = [side for side in known if side in wanted and side not in options.without]
    return options


def main() -> None:
    options = parse_options()
    names = expand(options.workloads)
    if options.fill_caches:
        fill_caches(options.sides, options.device, names)

    cargo = ["cargo", "bench", "--quiet", "--bench", "workloads", "--"]
    ours = [str(options.binary.resolve())] if options.binary else cargo
    rows, problems = [], []
    with open(options.log or os.devnull, "w") as log:
        for side in options.sides * options.rounds:
            command = [*ours, *OURS[side]] if side in OURS else [sys.executable, "run.py", side]
            try:
                for row in measure([*command, options.device, *names]):
                    print(json.dumps(row), file=log, flush=True)
                    rows.append(row)
            except subprocess.CalledProcessError as error:
                problems.append(f"{side} failed, with status {error.returncode}")
    print_tables(rows, options.sides)
    if problems := problems + disagreements(rows):
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main()
