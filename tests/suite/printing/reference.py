"""Writes reference.txt: arrays, and what NumPy 2.3 or later prints for them.

A case is a line of `type; shape; precision; numbers`, and then the text. The numbers repeat until
they fill the shape, and a complex element takes two.
"""

from pathlib import Path

import numpy as np

NAN, INF = np.nan, np.inf
TYPES = {"F32": "f4", "F64": "f8", "C64": "c8", "C128": "c16", "I64": "i8", "Bool": "?"}

CASES = [
    ("F64", [3], None, [1, 2, 3]),
    ("F64", [2, 2], None, [0.5, -12.25, 100, -0.0]),
    ("F64", [3], None, [1 / 3, 2 / 3, 0.999999999]),
    ("F32", [3], None, [0.1, 1 / 3, 25.7]),
    ("F64", [2], None, [1, 1000]),
    ("F64", [2], None, [1, 1000.5]),
    ("F64", [2], None, [1e-4, 2e-4]),
    ("F64", [3], None, [9e-5, 0, -1.25e-5]),
    ("F64", [2], None, [99999999, 5e7]),
    ("F64", [2], None, [1e8, 5e7]),
    ("F32", [2], None, [1e6, 5e5]),
    ("F32", [2], None, [0.1, 1.2345678e-7]),
    ("F64", [3], None, [1e-300, 1.5, -1e100]),
    ("F64", [4], None, [NAN, 1, INF, -INF]),
    ("F64", [3], None, [NAN, 1.125, 1e9]),
    ("F64", [2], None, [NAN, INF]),
    ("F64", [3], 2, [1, -2.345, 10 / 3]),
    ("F64", [2], 0, [1.5, 20.25]),
    ("F32", [3], 3, [1e-6, 1, NAN]),
    ("C128", [3], None, [1, 2, -0.5, -10.25, 0, 0]),
    ("C64", [2], None, [1e-6, 2, 1, 0.1]),
    ("C128", [2], None, [NAN, INF, 1.5, NAN]),
    ("C128", [2], 2, [1, 2, 1 / 3, -1e5]),
    ("I64", [2, 2], None, [1, -200, 30, 0]),
    ("Bool", [2, 2], None, [1, 0, 1, 1]),
    ("Bool", [2], None, [1]),
    ("F64", [0], None, [0]),
    ("I64", [2, 0, 3], None, [0]),
    ("I64", [2, 1, 2, 2], None, range(8)),
    ("I64", [60], None, range(13)),
    ("F64", [2, 2, 19], None, [1.5, 2, 0.25]),
    ("I64", [1001], None, range(17)),
    ("F64", [40, 41], None, np.arange(23) / 7),
    ("I64", [7, 2, 80], None, range(29)),
    ("F64", [2000], None, [1, 2, 3, 1e30, 5, 6, 7, 8, 9, 10]),
    *[("F64", [], None, [x]) for x in (1, -0.0, 1 / 3, 1e15, 1e16, 1e-4, 1.5e-5, NAN, -INF)],
    *[("F32", [], None, [x]) for x in (0.1, 999999, 1e6)],
    *[("C128", [], None, z) for z in ([1, -2.5], [0, 1], [1e20, NAN])],
    ("I64", [], None, [-7]),
    ("Bool", [], None, [1]),
]


def case(name, shape, precision, numbers):
    array = np.array(numbers, dtype="f8")
    if name.startswith("C"):
        array = array.view("c16")
    array = np.resize(array, shape).astype(TYPES[name])
    options = {} if precision is None else {"precision": precision, "floatmode": "fixed"}
    with np.printoptions(**options):
        fields = [shape, [] if precision is None else [precision], map(float, numbers)]
        return (
            "; ".join([name, *(" ".join(map(str, field)) for field in fields)]) + f"\n{array!s}\n"
        )


def write(cases):
    Path(__file__).with_suffix(".txt").write_text("---\n".join(case(*row) for row in cases))


if __name__ == "__main__":
    write(CASES)
