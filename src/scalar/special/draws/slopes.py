"""Prints slopes.txt: log-gamma draws as functions of their shape at fixed quantiles, by mpmath.

A row is a shape, the logarithm of a draw, and its first two derivatives. They come from numerical
derivatives of the distribution function F, by differentiating F(a, y(a)) = constant.
"""

import mpmath as mp  # type: ignore[import-untyped]

mp.mp.dps = 40


def row(shape: float, log: float) -> str:
    a, y = mp.mpf(shape), mp.mpf(log)
    width = 1 / (abs(a - mp.exp(y)) + mp.exp(y / 2))
    side = 1 if y > mp.log(a) else -1

    def distribution(a: mp.mpf, y: mp.mpf) -> mp.mpf:
        """Up to a constant and a sign, which cancel."""
        if a < 1000:
            ends = (mp.exp(y), mp.inf) if side > 0 else (0, mp.exp(y))
            return mp.gammainc(a, *ends, regularized=True)
        ends = tuple(y + side * width * k for k in (0, 2, 6, 20, 120))
        scale = mp.loggamma(a)
        return mp.quad(lambda t: mp.exp(a * t - mp.exp(t) - scale), ends)

    def partial(by_a: int, by_y: int) -> mp.mpf:
        return mp.diff(distribution, (a, y), (by_a, by_y))

    first = -partial(1, 0) / partial(0, 1)
    second = -(partial(2, 0) + 2 * partial(1, 1) * first + partial(0, 2) * first**2) / partial(0, 1)
    return " ".join(repr(float(number)) for number in (a, y, first, second))


for shape in (0.002, 0.5, 2.0, 3.5, 20.0):
    for draw in (1e-30, 0.5, 2.99, 3.01, 8.0, 45.0):
        print(row(shape, float(mp.log(draw))))
for shape in (100.0, 1e4, 9e6, 2e7, 1e12):
    for deviations in (-6, -0.01, 2):
        print(row(shape, float(mp.log(shape + deviations * shape**0.5))))
