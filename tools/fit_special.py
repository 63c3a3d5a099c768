"""Fits the polynomials of the special functions, and prints src/scalar/special/fits.rs.

Each is the Chebyshev interpolant of the lowest degree that is within a quarter of an epsilon of its
function's least size. The nodes of the quadrature for gamma draws come last. Needs mpmath.
"""

import struct
from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import cache
from textwrap import wrap

import mpmath as mp  # type: ignore[import-untyped]

mp.mp.dps = 60
Function = Callable[[mp.mpf], mp.mpf]
NODES = 28


def lgamma(v: mp.mpf) -> mp.mpf:
    x = 1 / v - 1.5 + mp.mpf(10) ** -30
    return mp.loggamma(x) / ((x - 1) * (x - 2))


def lgamma_tail(v: mp.mpf) -> mp.mpf:
    x = 1 / mp.sqrt(v)
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def digamma(v: mp.mpf) -> mp.mpf:
    x = 1 / v - 1.5
    return x * mp.digamma(x) / (x - DIGAMMA_ROOT)


def digamma_tail(v: mp.mpf) -> mp.mpf:
    x = 1 / mp.sqrt(v)
    return (mp.log(x) - 0.5 / x - mp.digamma(x)) / v


def erfcx(v: mp.mpf) -> mp.mpf:
    x = 1 / v - 4 + mp.mpf(10) ** -30
    return (mp.exp(-x * x) / mp.erfc(x) - 1) / (2 * x)


def erfcx_ratio(v: mp.mpf) -> mp.mpf:
    """The k-th derivative of erfcx is (−1)ᵏ·k!·U((k + 1)/2, ½, x²)/√π."""
    square = (1 / v - 4) ** 2 + mp.mpf(10) ** -60
    return 2 * mp.hyperu(2.5, 0.5, square) / mp.hyperu(2, 0.5, square) / v


def erfinv(w: mp.mpf) -> mp.mpf:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def erfinv_tail(v: mp.mpf) -> mp.mpf:
    w = v**-4
    log_tail = -w - mp.log(1 + mp.sqrt(-mp.expm1(-w)))
    return mp.findroot(lambda y: mp.log(mp.erfc(y)) - log_tail, mp.sqrt(w)) / mp.sqrt(w)


def bessel_i_tail(order: int) -> Function:
    return lambda v: mp.besseli(order, 1 / v) * mp.exp(-1 / v) / mp.sqrt(v)


def bessel_j(order: int) -> Function:
    return lambda v: (mp.besselj(order, mp.sqrt(v)) / mp.sqrt(v) ** order - 2.0**-order) / v


def bessel_j_tail(order: int, part: Function) -> Function:
    def factor(v: mp.mpf) -> mp.mpf:
        return part(mp.conj(mp.hankel1(order, 1 / v) * mp.expj(-1 / v)) / mp.sqrt(v))

    return factor


DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.5)
GAMMA, QUARTER = (0.1796875, 0.5), (0, 0.25)

# Name, what it stands for, function, and an interval whose centre is exact in f32.
FITS: list[tuple[str, str, Function, tuple[float, float]]] = [
    ("LGAMMA", "`ln Γ(x) = (x − 1)(x − 2)·P(1 / (x + 1.5))`", lgamma, GAMMA),
    ("LGAMMA_TAIL", "Stirling's remainder is `P(1/x²) / x`", lgamma_tail, (0, 0.0625)),
    ("DIGAMMA", "`x·ψ(x) = (x − root)·P(1 / (x + 1.5))`", digamma, GAMMA),
    ("DIGAMMA_TAIL", "`ψ(x) = ln x − 1/2x − P(1/x²) / x²`", digamma_tail, (0, 0.0625)),
    ("ERFCX", "`1 / erfcx x = 1 + 2x·P(1 / (x + 4))`", erfcx, QUARTER),
    ("ERFCX_RATIO", "`−erfcx⁗ x / 2erfcx‴ x = v·P(v)` at `v = 1 / (x + 4)`", erfcx_ratio, QUARTER),
    ("ERFINV", "`erfinv x = x·P(w)` at `w = −ln(1 − x²)`", erfinv, (0, 8)),
    ("ERFINV_TAIL", "`erfinv x = √w·P(1/∜w)` at the same w", erfinv_tail, (0.1875, 0.6015625)),
    ("I0_TAIL", "`I₀(x) = eˣ·P(1/x) / √x`", bessel_i_tail(0), (0, 0.125)),
    ("I1_TAIL", "`I₁(x) = eˣ·P(1/x) / √x`", bessel_i_tail(1), (0, 0.125)),
    ("J0", "`J₀(x) = 1 + x²·P(x²)`", bessel_j(0), (0, 16)),
    ("J1", "`J₁(x) = x·(½ + x²·P(x²))`", bessel_j(1), (0, 16)),
    ("J0_COS", "`√x·J₀(x)` has the term `P(1/x)·cos x`", bessel_j_tail(0, mp.re), QUARTER),
    ("J0_SIN", "`√x·J₀(x)` has the term `P(1/x)·sin x`", bessel_j_tail(0, mp.im), QUARTER),
    ("J1_COS", "`√x·J₁(x)` has the term `P(1/x)·cos x`", bessel_j_tail(1, mp.re), QUARTER),
    ("J1_SIN", "`√x·J₁(x)` has the term `P(1/x)·sin x`", bessel_j_tail(1, mp.im), QUARTER),
]


def fit(f: Function, interval: tuple[float, float], epsilon: float) -> list[float]:
    """In powers of the distance from the interval's centre."""
    centre, radius = sum(interval) / 2, (interval[1] - interval[0]) / 2

    @cache
    def centred(offset: mp.mpf) -> mp.mpf:
        return f(max(centre + offset, mp.mpf(10) ** -24))

    def is_close(terms: int) -> bool:
        return mp.chebyfit(centred, (-radius, radius), terms, error=True)[1] < tolerance

    tolerance = epsilon / 4 * min(abs(centred(mp.mpf(end))) for end in (-radius, radius))
    terms = bisect_left(range(48), True, lo=2, key=is_close)
    if terms == 48:
        raise ValueError("no polynomial is close enough")
    return [float(c) for c in mp.chebyfit(centred, (-radius, radius), terms)]


def single(x: float) -> str:
    """The shortest text for the nearest f32."""
    texts = (f"{x:.{digits}e}" for digits in range(17))
    return repr(next(t for t in map(float, texts) if struct.pack("f", t) == struct.pack("f", x)))


def lines(numbers: Iterable[str], indent: int) -> str:
    margin = " " * indent
    text = ", ".join(numbers) + ","
    return "\n".join(margin + line for line in wrap(text, 99 - indent, break_on_hyphens=False))


print("//! Polynomials, highest power first, and quadrature nodes, from tools/fit_special.py.")
print("\nuse super::machine::Fit;")
for name, meaning, function, interval in FITS:
    print(f"\n/// {meaning}, with P fitted on `{list(interval)}`.\n#[rustfmt::skip]")
    print(f"pub(super) const {name}: Fit = Fit {{\n    centre: {sum(interval) / 2},")
    print(f"    single: &[\n{lines(map(single, fit(function, interval, 2**-23)), 8)}\n    ],")
    print(f"    double: &[\n{lines(map(repr, fit(function, interval, 2**-52)), 8)}\n    ],\n}};")

nodes, weights = mp.gauss_quadrature(NODES, "legendre01")
for name, meaning, numbers in (("NODES", "nodes", nodes), ("WEIGHTS", "weights", weights)):
    print(f"\n/// The {meaning} of Gauss–Legendre quadrature on `[0, 1]`.\n#[rustfmt::skip]")
    print(f"pub(super) const {name}: [f64; {NODES}] = [")
    print(lines((repr(float(number)) for number in numbers), 4), "];", sep="\n")
