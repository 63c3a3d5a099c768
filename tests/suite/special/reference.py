"""Prints reference.txt: the special functions and some of their derivatives, by mpmath.

A row is a name, a precision, an argument that is exact in it, and for each of the orders 0, 1, 2
and 5 the derivative and the size that its error is measured against. Derivatives are differences at
320 digits, so they owe nothing to a formula. An argument sets the points in each range, by default
3. A name with a trailing minus is that function's negative half.
"""

import math
import random
import struct
import sys
from collections.abc import Callable

import mpmath as mp  # type: ignore[import-untyped]

mp.mp.dps = 320
ORDERS = (0, 1, 2, 5)
Function = Callable[[mp.mpf], mp.mpf]
# Each takes whether the precision is single.
Range = Callable[[bool], float]
dice = random.Random(0)


def between(low: float, high: float) -> Range:
    return lambda _: dice.uniform(low, high)


def up_to(low: float, single: float, double: float) -> Range:
    return lambda is_single: dice.uniform(low, single if is_single else double)


def decades(low: float, single: float, double: float) -> Range:
    return lambda is_single: 10 ** up_to(low, single, double)(is_single)


def mapped(f: Callable[[float], float], points: Range) -> Range:
    return lambda is_single: f(points(is_single))


def signed(*ranges: Range) -> list[Range]:
    return [mapped(lambda x: x * dice.choice((-1, 1)), points) for points in ranges]


def log_ndtr(x: mp.mpf) -> mp.mpf:
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


def ndtri(p: mp.mpf) -> mp.mpf:
    if p > 1e-3:
        return mp.sqrt(2) * mp.erfinv(2 * p - 1)
    x = -mp.sqrt(-2 * mp.log(p))
    for _ in range(10):
        tail = mp.ncdf(x)
        x -= mp.log(tail / p) * tail / mp.npdf(x)
    return x


def polygamma(n: int) -> Function:
    def at(x: mp.mpf) -> mp.mpf:
        steps = max(0, math.ceil(-x))
        poles = mp.fsum((x + k) ** (-n - 1) for k in range(steps))
        return mp.psi(n, x + steps) + (-1) ** (n + 1) * mp.factorial(n) * poles

    return at


SMALL, LARGE, GAP = decades(0, -15, -20), decades(1, 5, 15), decades(-1, -7, -15)
POSITIVE = [between(0, 2.5), between(2.5, 12), decades(0, -3, -20), LARGE]
NEGATIVE = [between(-4, 0), between(-40, -4), mapped(lambda x: -3 + x, decades(-1, -3, -12))]
WAVES = signed(between(0, 5), between(5, 40), SMALL, decades(1, 7, 12))
GROWING = signed(between(0, 10), between(10, 30), SMALL, up_to(30, 91, 713))
SCALED = signed(between(0, 10), between(10, 30), SMALL, LARGE)

# The function, its ranges, and for its value and for its derivatives what an error is relative to:
# the number itself, the height of its waves, or the largest of it, its reflection and 1. The
# curvature stands in for higher derivatives where they are smaller.
FUNCTIONS: dict[str, tuple[Function, list[Range], str]] = {
    "lgamma": (mp.loggamma, POSITIVE, "itself itself"),
    "lgamma-": (lambda x: mp.re(mp.loggamma(x)), NEGATIVE, "reflection reflection"),
    "digamma": (mp.digamma, POSITIVE, "itself itself"),
    "digamma-": (mp.digamma, NEGATIVE, "reflection reflection"),
    "polygamma(1)": (polygamma(1), POSITIVE, "itself itself"),
    "polygamma(5)": (polygamma(5), POSITIVE, "itself itself"),
    "polygamma(5)-": (polygamma(5), NEGATIVE, "reflection reflection"),
    "erfinv": (
        mp.erfinv,
        signed(between(0, 1), SMALL, mapped(lambda x: 1 - x, GAP)),
        "itself itself",
    ),
    "erfcx": (
        lambda x: mp.exp(x * x) * mp.erfc(x),
        [between(-2, 2), between(2, 30), up_to(-2, -9.3, -26.6), LARGE],
        "itself itself",
    ),
    "ndtr": (mp.ncdf, [between(-3, 8), up_to(-3, -12.9, -37.5)], "itself waves"),
    "log_ndtr": (
        log_ndtr,
        [between(-3, 3), up_to(3, 12.9, 37.5), between(-40, -3), mapped(lambda x: -x, LARGE)],
        "itself curvature",
    ),
    "ndtri": (
        ndtri,
        [between(0, 1), decades(-1, -9, -9), decades(-9, -37, -307), mapped(lambda x: 1 - x, GAP)],
        "itself itself",
    ),
    "bessel_i0": (lambda x: mp.besseli(0, x), GROWING, "itself itself"),
    "bessel_i1": (lambda x: mp.besseli(1, x), GROWING, "itself itself"),
    "bessel_i0e": (lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), SCALED, "itself itself"),
    "bessel_i1e": (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), SCALED, "itself waves"),
    "bessel_j0": (lambda x: mp.besselj(0, x), WAVES, "waves waves"),
    "bessel_j1": (lambda x: mp.besselj(1, x), WAVES, "waves waves"),
    "sinc": (mp.sincpi, signed(between(0, 2), between(2, 40), SMALL, LARGE), "itself waves"),
    "xlogy(0.3)": (lambda x: mp.mpf(0.3) * mp.log(x), POSITIVE, "itself itself"),
}


def derivatives(f: Function, x: mp.mpf, step: mp.mpf) -> list[mp.mpf]:
    """Orders 0 to 6, by forward differences."""
    values, found = [f(x + k * step) for k in range(7)], []
    while values:
        found.append(values[0])
        values = [(b - a) / step for a, b in zip(values, values[1:])]
    return found


def row(name: str, is_single: bool, point: float) -> str:
    f, _, measures = FUNCTIONS[name]
    x = mp.mpf(struct.unpack("f", struct.pack("f", point))[0] if is_single else point)
    near = min(abs(x), 1)
    # The scale on which the function varies.
    is_singular = name == "ndtri" or "gamma" in name or "xlogy" in name
    step = mp.mpf(10) ** -36 * (near if is_singular else max(abs(x), 1) if name == "erfcx" else 1)
    own = derivatives(f, x, step)
    mirrored = derivatives(f, 1 - x, step) if name.endswith("-") else own
    words = [name, "f32" if is_single else "f64", repr(float(x))]
    for order in ORDERS:
        size = {
            "itself": abs(own[order]),
            "waves": mp.hypot(own[order], near * own[order + 1] / (mp.pi if name == "sinc" else 1)),
            "reflection": max(abs(own[order]), abs(mirrored[order]), 1),
            "curvature": max(abs(own[order]), abs(own[min(order, 2)])),
        }[measures.split()[order > 0]]
        words += [repr(float(own[order])), f"{float(size):.4g}"]
    return " ".join(words)


count = int(sys.argv[1]) if len(sys.argv) > 1 else 3
for name, (_, ranges, _) in FUNCTIONS.items():
    for is_single in (True, False):
        for points in ranges:
            print(*(row(name, is_single, points(is_single)) for _ in range(count)), sep="\n")
