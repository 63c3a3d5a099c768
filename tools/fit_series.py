"""Fits the polynomials of the CPU's vector maths, and prints src/backend/cpu/math/series.rs.

Each is the Chebyshev interpolant of the lowest degree whose error is small enough. Needs mpmath.
"""

import struct
from collections.abc import Callable
from textwrap import wrap

import mpmath as mp  # type: ignore[import-untyped]

mp.mp.dps = 80
Function = Callable[[mp.mpf], mp.mpf]


def erfc_factor(t: mp.mpf) -> mp.mpf:
    x = 3 * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x) - 1


def odd_tail(f: Function) -> Function:
    """P, where f(x) = x + x³·P(x²)."""
    return lambda z: (f(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


# Name, what it stands for, function, interval, and the error allowed in machine epsilons.
SERIES: list[tuple[str, str, Function, tuple[float, float], float]] = [
    ("EXP", "`eˣ = 1 + x + x²·P(x)`", lambda x: (mp.expm1(x) - x) / x**2, (-0.3467, 0.3468), 0.6),
    ("ATANH", "`atanh x = x + x³·P(x²)`", odd_tail(mp.atanh), (0, 0.02945), 4),
    ("SIN", "`sin x = x + x³·P(x²)`", odd_tail(mp.sin), (0, 0.625), 0.25),
    (
        "COS",
        "`cos x = 1 + x²·P(x²)`",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        (0, 0.625),
        0.2,
    ),
    ("ATAN", "`atan x = x + x³·P(x²)`", odd_tail(mp.atan), (0, 1), 0.2),
    ("ERF", "`erf x = x + x·P(x²)`", lambda z: z * odd_tail(mp.erf)(z), (0, 1), 0.2),
    (
        "ERFC",
        "`(1 + 2x)·exp(x²)·erfc x = 1 + P((x − 3) / (x + 3))`",
        erfc_factor,
        (-1, 0.81),
        0.15,
    ),
]


def fit(f: Function, interval: tuple[float, float], tolerance: float) -> list[float]:
    def inside(x: mp.mpf) -> mp.mpf:
        return f(x or mp.mpf(10) ** -30)

    for terms in range(2, 40):
        coefficients, error = mp.chebyfit(inside, interval, terms, error=True)
        if error < tolerance:
            return [float(c) for c in coefficients]
    raise ValueError("no polynomial is close enough")


def single(x: float) -> str:
    """The shortest text for the nearest f32."""
    (x,) = struct.unpack("f", struct.pack("f", x))
    texts = (f"{x:.{digits}e}" for digits in range(9))
    return repr(next(t for t in map(float, texts) if struct.pack("f", t) == struct.pack("f", x)))


print("//! Polynomials, highest power first: Chebyshev interpolants from tools/fit_series.py.")
print("\nuse super::lane::Series;")
for name, meaning, function, interval, epsilons in SERIES:
    singles = ", ".join(map(single, fit(function, interval, epsilons * 2**-23)))
    doubles = ", ".join(map(repr, fit(function, interval, epsilons * 2**-52)))
    print(f"\n/// {meaning}, with P fitted on `{list(interval)}`.\n#[rustfmt::skip]")
    print(f"pub(super) const {name}: Series = Series {{")
    for field, numbers in (("single", singles), ("double", doubles)):
        print(
            f"    {field}: &[",
            *wrap(numbers, 91, break_on_hyphens=False),
            sep="\n        ",
            end=",\n    ],\n",
        )
    print("};")
