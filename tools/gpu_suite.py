#!/usr/bin/env python3
"""Run the tests on a GPU, those that need one included, in parallel processes.

Their time goes to compiling kernels, which gains far more from processes than from threads.
Opening the card takes seconds, so quick tests share a process, in which they run in turn.
`build` needs Cargo and a C compiler. It puts stripped binaries and this script in a folder, and
packs that as FOLDER.tar.xz. `run` needs only the folder, so it may happen on another machine:

    tar -xf gpu-suite.tar.xz && gpu-suite/gpu_suite.py run

With neither word, both happen here.
"""

import argparse
import json
import math
import os
import re
import shutil
import subprocess
import sys
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

SCRIPT = Path(__file__).resolve()
ROOT = SCRIPT.parents[1]
FOLDER = ROOT / "target/gpu-suite" if SCRIPT.parent.name == "tools" else SCRIPT.parent

# Cargo's test targets that use a device, by kind and name, and their names in the folder.
BINARIES = {
    ("lib", "dualcast"): "unit",
    ("test", "suite"): "suite",
    ("cdylib", "dualcast"): "ffi",
    ("example", "phase_retrieval"): "phase_retrieval",
}
TARGET_FLAGS = {
    "unit": "--lib",
    "ffi": "--lib",
    "suite": "--test=suite",
    "phase_retrieval": "--example=phase_retrieval",
}
C_PROGRAMS = {"c_tests": "ffi/tests/c/*.c", "c_fit": "ffi/examples/fit.c"}
RANDOM_PROGRAMS = "every_way_of_computing_a_random_program_agrees"
# These take all of the card's memory, or much of it.
ALONE = ("a_full_device_is_an_error_until_arrays_are_dropped", "offsets_may_pass_32_bits")
# These need a launcher or a compiler, but no card, and `.ci/run` runs them.
ELSEWHERE = ("ranks::faults::", "a_message_may_pass_32_bits", "nvrtc")
# The long forms of other tests, which take minutes each.
LONG = (
    "a_million",
    "fft_plans_do_not_pile_up",
    "many_long_random_loops",
    "loop_of_100_000_steps",
    "three_to_five_transforms_nest",
)
# These have a process each. Until a run has timed them, they start first.
SLOW = (
    "first_and_second_derivatives",
    "functions::every",
    "in_place_leave",
    "linalg::derivatives",
    "linalg::failures",
    "linalg::identities",
    "random_",
    "solvers::problems",
    "third_order",
    "under_every_transform",
)
TESTS_A_PROCESS = 12
# Some tests run out of memory on purpose, so errors of the API are not reported.
SANITIZER = "compute-sanitizer --error-exitcode 1 --require-cuda-init no --report-api-errors no"
SANITIZER_TOOLS = {
    "memcheck": "--tool memcheck",
    # Without blocking launches, it can lose track of those from several threads.
    "racecheck": "--tool racecheck --kernel-name kne=run --force-blocking-launches",
}


@dataclass
class Job:
    name: str
    command: list[str]
    # Its rank among the jobs that no earlier run has timed.
    guessed_seconds: float
    environment: dict[str, str] = field(default_factory=dict)
    tests: int = 1


@dataclass
class Outcome:
    job: Job
    seconds: float
    failure: str | None


def cargo(*arguments: str) -> dict[str, str]:
    """Returns the built files that belong in the folder, by their names there."""
    program = os.environ.get("CARGO", "cargo")
    command = [program, *arguments, "--workspace", "--message-format=json-render-diagnostics"]
    output = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True)
    files = {}
    for message in map(json.loads, output.stdout.splitlines()):
        if message["reason"] == "compiler-artifact":
            target = message["target"]["kind"][0], message["target"]["name"]
            if message["profile"]["test"] and target in BINARIES:
                files[BINARIES[target]] = message["executable"]
            elif target == ("cdylib", "dualcast"):
                files["libdualcast.so"] = message["filenames"][0]
    return files


def build(folder: Path, wanted: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in [*BINARIES.values(), *C_PROGRAMS, "libdualcast.so"]:
        (folder / name).unlink(missing_ok=True)
    programs = [name for name in C_PROGRAMS if name in wanted]
    files: dict[str, str] = {}
    if targets := {flag for name, flag in TARGET_FLAGS.items() if name in wanted}:
        files |= cargo("test", "--no-run", *targets)
    if programs:
        # With a test among the targets, the dependencies have the features that they had above.
        files |= cargo("build", "--lib", "--test=header")
    for name, file in files.items():
        subprocess.run(["strip", file, "-o", folder / name], check=True)
    for name in programs:
        link = [f"-L{folder}", "-Wl,-rpath,$ORIGIN", "-ldualcast", "-lm", "-pthread"]
        sources = [f"-I{ROOT}/ffi/include", *map(str, ROOT.glob(C_PROGRAMS[name]))]
        subprocess.run(["cc", "-std=c99", "-s", *sources, *link, "-o", folder / name], check=True)


def pack(folder: Path) -> None:
    shutil.copy(SCRIPT, folder)
    archive = Path(f"{folder}.tar.xz")
    with tarfile.open(archive, "w:xz", preset=1) as tar:
        tar.add(folder, folder.name)
    print(f"{archive}: {archive.stat().st_size / 2**20:.1f} MiB")


def listed(binary: Path) -> list[str]:
    output = subprocess.check_output([binary, "--list", "--format=terse"], text=True)
    return re.findall(r"^(.+): test$", output, re.MULTILINE)


def shards(job: Job, options: argparse.Namespace) -> list[Job]:
    """The random programs, as runs of consecutive seeds."""
    count = min(options.programs, 4 * options.jobs)
    edges = [options.seed + options.programs * n // count for n in range(count + 1)]

    def shard(first: int, end: int) -> Job:
        seeds = {"DUALCAST_TEST_SEED": str(first), "DUALCAST_TEST_PROGRAMS": str(end - first)}
        # The processes fill the cores. Two threads in each still divide large kernels.
        threads = {"RUST_TEST_THREADS": "1", "RAYON_NUM_THREADS": "2"}
        return Job(f"{job.name} {first}..{end}", job.command, 60, seeds | threads)

    return list(map(shard, edges, edges[1:]))


def process(name: str, tests: list[str], options: argparse.Namespace) -> Job:
    """One process of the binary `name`, which runs these tests in turn."""
    flags = ["--include-ignored", "--test-threads=1", "--exact"]
    more = f" and {len(tests) - 1} more" if tests[1:] else ""
    command = [str(options.folder / name), *flags, *tests]
    return Job(f"{name}::{tests[0]}{more}", command, 1 if more else 50, tests=len(tests))


def find_jobs(options: argparse.Namespace) -> list[Job]:
    skipped = [*options.skip, *ELSEWHERE, *(() if options.long else LONG)]

    def is_wanted(name: str) -> bool:
        is_named = any(part in name for part in options.only or [""])
        return is_named and not any(part in name for part in skipped)

    jobs = []
    for name in options.binaries:
        binary = options.folder / name
        if not binary.exists():
            sys.exit(f"{binary} is missing: build it, or leave it out of --binaries")
        if name in C_PROGRAMS:
            jobs += [Job(name, [str(binary), options.device], 50)] if is_wanted(name) else []
            continue
        quick = []
        for test in (test for test in listed(binary) if is_wanted(f"{name}::{test}")):
            if test.endswith(RANDOM_PROGRAMS):
                jobs += shards(process(name, [test], options), options)
            elif options.sanitizer or any(part in test for part in SLOW + LONG + ALONE):
                jobs.append(process(name, [test], options))
            else:
                quick.append(test)
        # Neighbours in the list are alike in cost, so they are dealt out.
        count = math.ceil(len(quick) / TESTS_A_PROCESS)
        jobs += [process(name, quick[first::count], options) for first in range(count)]
    return jobs


def execute(job: Job, options: argparse.Namespace, limit: float) -> Outcome:
    # `timeout` ends the test's own children too.
    wrapper = ["timeout", "--kill-after=5", str(limit)]
    if options.sanitizer:
        wrapper += f"{SANITIZER} {SANITIZER_TOOLS[options.sanitizer]}".split()
        wrapper += ["--launch-count", str(options.launch_count)] if options.launch_count else []
    environment = os.environ | {"DUALCAST_TEST_DEVICE": options.device} | job.environment
    start = time.perf_counter()
    done = subprocess.run(
        wrapper + job.command,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    seconds, failure = time.perf_counter() - start, None
    if done.returncode:
        late = "timed out" if limit == options.timeout else "cut off by the deadline"
        failure = late if seconds >= limit else f"status {done.returncode}"
    elif "--exact" in job.command and f"test result: ok. {job.tests} passed" not in done.stdout:
        failure = "did not run"
    if failure:
        tail = "\n".join(done.stdout.strip().splitlines()[-options.lines :])
        print(f"---- {job.name}: {failure}\n{tail}\n", flush=True)
    return Outcome(job, seconds, failure)


def run(options: argparse.Namespace) -> None:
    if options.sanitizer and not shutil.which("compute-sanitizer"):
        sys.exit("compute-sanitizer is not on the PATH")
    record = options.folder / "seconds.json"
    known = json.loads(record.read_text()) if record.exists() else {}
    jobs = sorted(find_jobs(options), key=lambda job: -known.get(job.name, job.guessed_seconds))
    if not jobs:
        sys.exit("no test matches")
    start = time.perf_counter()

    def in_time(job: Job) -> Outcome | None:
        left = options.deadline - (time.perf_counter() - start)
        return execute(job, options, min(options.timeout, left)) if left > 1 else None

    with ThreadPoolExecutor(options.jobs) as pool:
        results = list(pool.map(in_time, [job for job in jobs if not job.name.endswith(ALONE)]))
    results += [in_time(job) for job in jobs if job.name.endswith(ALONE)]
    outcomes = [outcome for outcome in results if outcome]
    record.write_text(json.dumps(known | {each.job.name: each.seconds for each in outcomes}))

    print("slowest:")
    for each in sorted(outcomes, key=lambda each: -each.seconds)[:8]:
        print(f"{each.seconds:7.1f} s  {each.job.name}")
    failed = [each for each in outcomes if each.failure]
    for each in failed:
        print(f"FAILED ({each.failure}) {each.job.name}")
    seconds = time.perf_counter() - start
    passed = sum(each.job.tests for each in outcomes if not each.failure)
    print(f"{passed} tests passed on {options.device} in {seconds:.0f} s")
    print(f"{len(failed)} of {len(jobs)} processes failed")
    if len(outcomes) < len(jobs):
        print(f"{len(jobs) - len(outcomes)} had not started by the deadline")
    sys.exit(bool(failed) or len(outcomes) < len(jobs))


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    binaries = [*BINARIES.values(), *C_PROGRAMS]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("half", nargs="?", choices=["build", "run"])
    add("--folder", type=lambda text: Path(text).resolve(), default=FOLDER)
    add("--binaries", nargs="+", choices=binaries, default=binaries, help="build and run these")
    add("--only", nargs="+", metavar="PART", help="run the tests with one of these in their name")
    add("--skip", nargs="+", metavar="PART", default=[], help="and leave out these")
    add("--long", action="store_true", help="also run the long forms of tests")
    add("--device", default="cuda")
    add("--jobs", type=positive, default=len(os.sched_getaffinity(0)), help="processes at a time")
    add("--timeout", type=positive, default=300, help="seconds for each process")
    add("--deadline", type=positive, default=math.inf, help="seconds for all of them")
    add("--programs", type=positive, default=16, help="how many random programs")
    add("--seed", type=int, default=0, help="the first random program")
    add("--sanitizer", choices=SANITIZER_TOOLS, help="run each test under compute-sanitizer")
    add("--launch-count", type=positive, help="check only each test's first launches")
    add("--lines", type=positive, default=40, help="how much of a failed test's output to print")
    options = parser.parse_args()
    if options.half != "run":
        build(options.folder, options.binaries)
    if options.half == "build":
        pack(options.folder)
    else:
        run(options)


if __name__ == "__main__":
    main()
