"""Prints reference.txt: each scalar function and its first two derivatives, by mpmath.

A row is a name, the arguments, the value, the gradient and the Hessian, row by row. Derivatives are
numerical, at 120 digits, so they owe nothing to a formula. Every argument is exact in f32.

A name such as `div:zx` has a complex first operand and a real second one. A complex operand counts
as two arguments, and a complex value w as the real number Re w + 2 Im w.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import product

import mpmath as mp  # type: ignore[import-untyped]

Function = Callable[..., mp.mpf]
ANY, POSITIVE, UNIT, TAILS = (-1.75, 0.375), (0.375, 2.5), (-0.875, 0.375), (-12, 0, 12)
PAIRS = ((1.75, -0.75), (-2.5, 1.125))

UNARY: dict[str, tuple[Function, Sequence[float]]] = {
    "neg": (lambda x: -x, ANY),
    "abs": (abs, ANY),
    "abs2": (lambda x: abs(x) ** 2, ANY),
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
    "lgamma": (lambda x: mp.re(mp.loggamma(x)), (-1.75, 0.375, 6)),
    "digamma": (mp.digamma, (-1.75, 0.375, 6)),
    "polygamma(2)": (lambda x: mp.psi(2, x), (-1.75, 0.375, 6)),
    "erfinv": (mp.erfinv, UNIT),
    "erfcx": (lambda x: mp.exp(x * x) * mp.erfc(x), ANY + (12,)),
    "ndtr": (mp.ncdf, ANY),
    "log_ndtr": (lambda x: mp.log(mp.ncdf(x)), ANY + (-12, 0)),
    "ndtri": (lambda p: mp.sqrt(2) * mp.erfinv(2 * p - 1), (0.0625, 0.625)),
    "bessel_i0": (lambda x: mp.besseli(0, x), ANY + TAILS),
    "bessel_i1": (lambda x: mp.besseli(1, x), ANY + TAILS),
    "bessel_i0e": (lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), ANY + (-12, 30)),
    "bessel_i1e": (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), (-2.5, 0.375, -12, 30)),
    "bessel_j0": (mp.j0, (-1.25, 0, 0.375, 11)),
    "bessel_j1": (mp.j1, (-1.25, 0, 0.375, 11)),
    "sinc": (mp.sincpi, (-1.75, 0, 0.375)),
    # Shrinking keeps the differences off the jump at the complex point whose real part is −½.
    "round_ties_even": (lambda x: mp.nint(0.999 * x), ANY),
    "is_infinite": (lambda x: 0, ANY),
    "is_sign_negative": (lambda x: int(x < 0), ANY),
    "is_nan": (lambda x: 0, ANY),
    "is_finite": (lambda x: 1, ANY),
    "re": (mp.re, ANY),
    "im": (mp.im, ANY),
    "conj": (mp.conj, ANY),
    "arg": (mp.arg, ANY),
    "cis": (mp.expj, ANY),
    "powi(-3)": (lambda x: x**-3, ANY),
    "powi(11)": (lambda x: x**11, ANY),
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
    "logaddexp": (lambda a, b: mp.log(mp.exp(a) + mp.exp(b)), (*PAIRS, (0.5, 0.5))),
    "xlogy": (lambda a, b: a * mp.log(b), ((-2.5, 1.125), (0, 0.375))),
    "floor_divide": (lambda a, b: mp.floor(a / b), PAIRS),
    "remainder": (lambda a, b: a - b * mp.floor(a / b), PAIRS),
    "rem_euclid": (lambda a, b: a - abs(b) * mp.floor(a / abs(b)), PAIRS),
    "next_after": (lambda a, b: a, PAIRS),
    "lt": (lambda a, b: int(a < b), PAIRS),
    "le": (lambda a, b: int(a <= b), PAIRS),
    "gt": (lambda a, b: int(a > b), PAIRS),
    "ge": (lambda a, b: int(a >= b), PAIRS),
    "eq": (lambda a, b: int(a == b), PAIRS),
    "ne": (lambda a, b: int(a != b), PAIRS),
    "with_im": (mp.mpc, PAIRS),
}

TRIPLES = ((1.75, -0.75, 0.5), (-2.5, -1.125, 2), (0.375, -1, 2))
TERNARY: dict[str, tuple[Function, Sequence[tuple[float, float, float]]]] = {
    "select": (lambda mask, a, b: a if mp.re(mask) > 0 else b, TRIPLES),
    "clamp": (lambda x, low, high: min(max(x, low), high), TRIPLES),
    "mul_add": (lambda a, b, c: a * b + c, TRIPLES),
}

# The functions that take complex operands, and a point in each quadrant.
COMPLEX = """neg abs abs2 sign recip sqrt exp exp2 exp_m1 ln log2 log10 ln_1p sin cos tan asin acos
atan sinh cosh tanh asinh acosh atanh sigmoid is_nan is_finite re im conj arg powi(-3) powi(11) add
sub mul div powf eq ne select mul_add round_ties_even is_infinite"""
QUADRANTS = ((1.75, -0.75), (0.375, 1.25), (-0.5, -1.125), (-1.25, 0.625))


def row(name: str, function: Function, kinds: str, point: Sequence[float]) -> str:
    def real_function(*arguments: mp.mpf) -> mp.mpf:
        parts = iter(arguments)
        operands = [mp.mpc(next(parts), next(parts)) if k == "z" else next(parts) for k in kinds]
        value = function(*operands)
        return mp.re(value) + 2 * mp.im(value)

    axes = range(len(point))
    numbers = [*point]
    for order in range(3):
        for taken in product(axes, repeat=order):
            counts = [taken.count(axis) for axis in axes]
            numbers.append(mp.chop(mp.diff(real_function, [*map(mp.mpf, point)], counts), 1e-80))
    label = f"{name}:{kinds}" if "z" in kinds else name
    return " ".join([label, *(repr(float(number)) for number in numbers)])


def complex_points(kinds: str) -> Iterator[list[float]]:
    """Real operands are positive, which keeps a power off its branch cut."""
    for first in range(4 if len(kinds) < 3 else 2):
        turned = QUADRANTS[first:] + QUADRANTS[:first]
        operands = (z if kind == "z" else [abs(z[0])] for kind, z in zip(kinds, turned))
        yield [part for operand in operands for part in operand]


mp.mp.dps = 120
for name, (function, points) in UNARY.items():
    print(*(row(name, function, "x", [x]) for x in points), sep="\n")
for name, (function, tuples) in (*BINARY.items(), *TERNARY.items()):
    print(*(row(name, function, "x" * len(point), point) for point in tuples), sep="\n")
for table, signatures in ((UNARY, "z"), (BINARY, "zz zx xz"), (TERNARY, "zzz")):
    for name, kinds in product(table, signatures.split()):
        if name in COMPLEX.split():
            rows = (row(name, table[name][0], kinds, point) for point in complex_points(kinds))
            print(*rows, sep="\n")
