"""Writes reference.safetensors: holomorphic functions at their hardest points.

`NAME.f32` and `NAME.f64` have a row for each point: the point, which is exact in that precision,
the value and the first three derivatives, each as a real and an imaginary part. Derivatives are
mpmath's numerical ones, so they owe nothing to a formula. A zero part stands for a tiny number of
its sign, which chooses the side of a cut. Beyond the range of a precision, an entry is infinite.

`NAME.special` has the point and the value at zeros, infinities and NaN, from the C library's
functions by way of NumPy.
"""

import math
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

import mpmath as mp  # type: ignore[import-untyped]
import numpy as np
from safetensors.numpy import save_file

Function = Callable[[mp.mpc], mp.mpc]
Point = tuple[float, float]
Precision = type[np.float32] | type[np.float64]

PI, POWER = math.pi, mp.mpc(2.5, -0.75)
COMMON = [(0.375, 1.25), (-1.75, 0.75), (-0.5, -0.125), (2.5, -3), (3e-5, -2e-4), (-7e-10, 0.625)]


def turned(points: list[Point]) -> list[Point]:
    return [(-y, x) for x, y in points]


def both_sides(*places: float) -> list[Point]:
    return [(x, y) for x in places for y in (0.0, -0.0)]


def near(*places: float) -> list[Point]:
    offsets = ((0, 1e-12), (2**-23, 0.0), (-(2**-23), -0.0), (-1e-3, 2e-3), (3e-6, -1e-6))
    return [(x + dx, dy) for x in places for dx, dy in offsets]


def points(name: str, precision: Precision) -> list[Point]:
    info = np.finfo(precision)
    most, least = float(info.max), float(info.smallest_normal)
    edge = math.log(most)
    extremes = [(0.9 * most, -0.9 * most), (-0.9 * most, 1), (2, 0.9 * most), (1e19, -3e18)]
    extremes += [(least / 64, least / 32), (-least, -3 * least), (-1e-20, 1e-25), (1e5, -1e-5)]
    periodic = [(x, k * PI / 2) for x in (0.0, 1e-4, -1, 9) for k in (1, -2, 3)]
    periodic += [(9, 1), (-5.26886, -4.7123), (-30, 0.5), (1e-20, -1e-25), (0.5, 1e4), (2, 0.0)]
    periodic += [(edge + 0.28, 0.75), (-edge - 0.9, 0.75), (edge + 12, PI / 2), (edge + 40, 1e-20)]
    periodic += [(edge / 2 + 1, 1), (-edge / 2 + 1, 2), (-edge + 8, -1), (81, 2), (-1e4, 1)]
    radial = extremes + both_sides(-2, -1, -0.25, 3) + near(1, -1) + [(0.6, 0.8), (-0.28, 0.96)]
    inverse = extremes + both_sides(-3, -0.5, 0, 1.5, 1e20) + near(1, -1) + [(0.6, 0.8), (0, 2)]
    inverse += [(1, 1e-30), (-1, -least)]
    match name:
        case "recip" | "sqrt" | "ln" | "log2" | "log10":
            return COMMON + radial
        case "powf":
            return COMMON + both_sides(-2, -1, 3) + near(1, -1) + [(least**0.45, least**0.45)]
        case "ln_1p":
            return COMMON + extremes + both_sides(-3, -0.5, 0) + near(-1, 0, -2) + [(-0.4, 0.8)]
        case "exp2":
            return COMMON + [(edge / math.log(2) + 0.25, 1), (100, -2), (-120, 0.0)]
        case "exp" | "exp_m1" | "sinh" | "cosh" | "tanh" | "sigmoid":
            return COMMON + periodic
        case "sin" | "cos" | "tan":
            return turned(COMMON + periodic)
        case "asin" | "acos" | "acosh" | "atanh":
            return COMMON + inverse
        case _:
            return turned(COMMON + inverse)


FUNCTIONS: dict[str, Function] = {
    "recip": lambda z: 1 / z,
    "powf": lambda z: mp.power(z, POWER),
    "exp2": lambda z: mp.power(2, z),
    "exp_m1": mp.expm1,
    "ln": mp.log,
    "log2": lambda z: mp.log(z, 2),
    "ln_1p": mp.log1p,
} | {
    name: getattr(mp, name)
    for name in "sqrt exp log10 sin cos tan sinh cosh tanh sigmoid".split()
    + "asin acos atan asinh acosh atanh".split()
}


def row(function: Function, point: Point, precision: Precision) -> Iterator[float]:
    exact = [float(precision(part)) for part in point]
    yield from exact
    tiny, step = mp.mpf(2) ** -1200, mp.mpf(2) ** -1300
    z = mp.mpc(*(part or math.copysign(1, part) * tiny for part in exact))
    for order in range(4):
        value = mp.diff(function, z, order, h=step) if order else function(z)
        for part in (mp.re(value), mp.im(value)):
            yield float(precision(float(part)))


def special(name: str) -> np.ndarray:
    parts = [0.0, -0.0, 2.0, -2.0, math.inf, -math.inf, math.nan]
    z = np.array([complex(x, y) for x, y in product(parts, parts)])
    value = getattr(np, {"ln": "log"}.get(name, name))(z)
    return np.stack([z.real, z.imag, value.real, value.imag], axis=1)


mp.mp.prec = 9000
np.seterr(all="ignore")
arrays = {}
precisions: dict[str, Precision] = {"f32": np.float32, "f64": np.float64}
for (name, function), (label, precision) in product(FUNCTIONS.items(), precisions.items()):
    rows = [list(row(function, point, precision)) for point in points(name, precision)]
    arrays[f"{name}.{label}"] = np.array(rows, precision)
for name in "sqrt exp ln sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh".split():
    arrays[f"{name}.special"] = special(name)
save_file(arrays, Path(__file__).with_name("reference.safetensors"))
