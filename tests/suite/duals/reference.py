"""Prints reference.txt: each scalar function and its first two derivatives, by mpmath.

A row is a name, the arguments, the value, the gradient and the Hessian, row by row. Derivatives are
numerical, at 120 digits, so they owe nothing to a formula. Every argument is exact in f32.
"""

from collections.abc import Callable, Sequence
from itertools import product

import mpmath as mp  # type: ignore[import-untyped]

Function = Callable[..., mp.mpf]
ANY, POSITIVE, UNIT, TAILS = (-1.75, 0.375), (0.375, 2.5), (-0.875, 0.375), (-12, 0, 12)
PAIRS = ((1.75, -0.75), (-2.5, 1.125))

UNARY: dict[str, tuple[Function, Sequence[float]]] = {
    "neg": (lambda x: -x, ANY),
    "abs": (abs, ANY),
    "abs2": (lambda x: x**2, ANY),
    "sign": (mp.sign, ANY),
    "floor": (mp.floor, ANY),
    "ceil": (mp.ceil, ANY),
    "round": (mp.nint, ANY),
    "trunc": (lambda x: mp.mpf(int(x)), ANY),
    "recip": (lambda x: 1 / x, ANY),
    "sqrt": (mp.sqrt, POSITIVE),
    "cbrt": (lambda x: mp.sign(x) * mp.cbrt(abs(x)), ANY),
    "exp": (mp.exp, ANY),
    "exp2": (lambda x: 2**x, ANY),
    "exp_m1": (mp.expm1, (-40, 0.375)),
    "ln": (mp.log, POSITIVE),
    "log2": (lambda x: mp.log(x, 2), POSITIVE),
    "log10": (mp.log10, POSITIVE),
    "ln_1p": (mp.log1p, UNIT),
    "sin": (mp.sin, ANY),
    "cos": (mp.cos, ANY),
    "tan": (mp.tan, ANY),
    "asin": (mp.asin, UNIT),
    "acos": (mp.acos, UNIT),
    "atan": (mp.atan, ANY),
    "sinh": (mp.sinh, ANY),
    "cosh": (mp.cosh, ANY),
    "tanh": (mp.tanh, ANY + TAILS),
    "asinh": (mp.asinh, ANY),
    "acosh": (mp.acosh, (1.125, 2.5)),
    "atanh": (mp.atanh, UNIT),
    "erf": (mp.erf, ANY),
    "erfc": (mp.erfc, (-1.75, 5)),
    "sigmoid": (mp.sigmoid, ANY + TAILS),
    "softplus": (lambda x: mp.log1p(mp.exp(x)), ANY + TAILS),
    "swish": (lambda x: x * mp.sigmoid(x), ANY + TAILS),
    "gelu": (lambda x: x * mp.ncdf(x), (-3, 0, 0.375, 5)),
    "relu": (lambda x: max(x, 0), ANY),
}

BINARY: dict[str, tuple[Function, Sequence[tuple[float, float]]]] = {
    "add": (lambda a, b: a + b, PAIRS),
    "sub": (lambda a, b: a - b, PAIRS),
    "mul": (lambda a, b: a * b, PAIRS),
    "div": (lambda a, b: a / b, PAIRS),
    "rem": (lambda a, b: a - b * int(a / b), PAIRS),
    "powf": (mp.power, ((1.75, -0.75), (2.5, 0), (1, 3))),
    "atan2": (mp.atan2, PAIRS),
    "hypot": (mp.hypot, PAIRS),
    "minimum": (min, PAIRS),
    "maximum": (max, PAIRS),
    "copysign": (lambda a, b: abs(a) * mp.sign(b), PAIRS),
}


def row(name: str, function: Function, point: Sequence[float]) -> str:
    axes = range(len(point))
    numbers = [*point]
    for order in range(3):
        for taken in product(axes, repeat=order):
            counts = [taken.count(axis) for axis in axes]
            numbers.append(mp.chop(mp.diff(function, [*map(mp.mpf, point)], counts), 1e-80))
    return " ".join([name, *(repr(float(number)) for number in numbers)])


mp.mp.dps = 120
for name, (function, points) in UNARY.items():
    print(*(row(name, function, [x]) for x in points), sep="\n")
for name, (function, pairs) in BINARY.items():
    print(*(row(name, function, pair) for pair in pairs), sep="\n")
