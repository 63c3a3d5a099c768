#!/usr/bin/env python3
"""Fail if sibling modules in `src/backend` or `ffi/src` import each other in a circle.

A folder counts as one module beside its siblings. Its files may use what their parent defines.
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TESTS = {"tests", "testing", "dual_header"}
Module = tuple[str, ...]


def paths(tree: str) -> Iterator[str]:
    """The paths that a `use` tree names."""
    if inner := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        for item in filter(None, inner[2].split(",")):
            yield from paths(tree[: inner.start()] + inner[1] + item + tree[inner.end() :])
    else:
        yield tree


def named(module: Module, file: Path) -> Iterator[Module]:
    """What a file's code names through `crate` or `super`, outside its tests."""
    code = re.sub(r"//.*", "", file.read_text().split("\nmod tests {")[0])
    for tree in re.findall(r"\b(?:crate|super)::(?:[\w:]*\{[^;]*\}|[\w:]+)", code):
        for path in paths(re.sub(r" as \w+|\s", "", tree)):
            parts = path.split("::")
            ups = parts.count("super")
            yield (*module[: len(module) - ups], *parts[ups:]) if ups else tuple(parts[1:])


def check(crate: Path, folder: str) -> None:
    imports: TopologicalSorter[Module] = TopologicalSorter()
    for file in (crate / folder).rglob("*.rs"):
        parts = file.relative_to(crate).with_suffix("").parts
        module = parts[:-1] if parts[-1] in ("mod", "lib") else parts
        if not TESTS & set(module):
            for other in named(module, file):
                fork = [n for n, (a, b) in enumerate(zip(module, other, strict=False)) if a != b]
                if fork and other[fork[0]] != "testing":
                    imports.add(module[: fork[0] + 1], other[: fork[0] + 1])
    try:
        imports.prepare()
    except CycleError as error:
        sys.exit(f"an import circle: {' <- '.join(map('::'.join, error.args[1]))}")


check(ROOT / "src", "backend")
check(ROOT / "ffi/src", "")
