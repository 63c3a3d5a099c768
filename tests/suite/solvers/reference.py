"""Prints reference.txt: what SciPy finds for the problems of these tests.

A line is a name and lists of numbers, with bars between. The least-squares problems and their data
are those of Moré, Garbow and Hillstrom, "Testing Unconstrained Optimization Software" (1981).
"""

import numpy as np
from numpy import exp, sqrt
from scipy.integrate import solve_ivp
from scipy.optimize import Bounds, least_squares, minimize


def show(name, *lists):
    print(name, *(" ".join(repr(float(x)) for x in np.ravel(one)) for one in lists), sep="|")


def upto(count):
    return np.arange(1.0, count + 1)


def thousandths(text):
    return np.array(text.split(), float) / 1000


def rosenbrock(x, _):
    return np.r_[10 * (x[1::2] - x[::2] ** 2), 1 - x[::2]]


def powell_singular(x, _):
    a, b, c, d = x.reshape(-1, 4).T
    return np.r_[a + 10 * b, sqrt(5) * (c - d), (b - 2 * c) ** 2, sqrt(10) * (a - d) ** 2]


def helical_valley(x, _):
    turn = np.arctan(x[1] / x[0]) / (2 * np.pi) + 0.5 * (x[0] < 0)
    return np.r_[10 * (x[2] - 10 * turn), 10 * (np.hypot(x[0], x[1]) - 1), x[2]]


def wood(x, _):
    a, b, c, d = x
    valleys = [10 * (b - a * a), 1 - a, sqrt(90) * (d - c * c), 1 - c]
    return np.r_[valleys, sqrt(10) * (b + d - 2), (b - d) / sqrt(10)]


def biggs(x, _):
    t = upto(13) / 10
    y = exp(-t) - 5 * exp(-10 * t) + 3 * exp(-4 * t)
    return x[2] * exp(-t * x[0]) - x[3] * exp(-t * x[1]) + x[5] * exp(-t * x[4]) - y


def osborne2(x, y):
    t = np.arange(65) / 10
    return y - x[0] * exp(-t * x[4]) - exp(-((t[:, None] - x[8:]) ** 2) * x[5:8]) @ x[1:4]


def watson(x, _):
    powers = (upto(29)[:, None] / 29) ** np.arange(9)
    curve = powers[:, :-1] @ (upto(8) * x[1:]) - (powers @ x) ** 2 - 1
    return np.r_[curve, x[0], x[1] - x[0] ** 2 - 1]


def penalty2(x, _):
    e, y = exp(x / 10), exp(upto(10) / 10)
    small = np.r_[e[1:] + e[:-1] - y[1:] - y[:-1], e[1:] - exp(-0.1)]
    return np.r_[x[0] - 0.2, sqrt(1e-5) * small, upto(10)[::-1] @ x**2 - 1]


def chebyquad(x, _):
    values = [np.ones(8), 2 * x - 1]
    for _ in range(7):
        values.append(2 * values[1] * values[-1] - values[-2])
    return np.array([values[k].mean() + (0 if k % 2 else 1 / (k * k - 1)) for k in range(1, 9)])


def linear_zeros(x, _):
    return np.r_[-1, upto(18) * (upto(10)[1:-1] @ x[1:-1]) - 1, -1]


I, T = upto(10), upto(10) / 11  # noqa: E741
OFFSETS = I - I[:, None]
BAND = (OFFSETS >= -5) & (OFFSETS <= 1) & (OFFSETS != 0)
GREEN = np.minimum(T, T[:, None]) * (1 - np.maximum(T, T[:, None]))
GAUSSIAN = thousandths(".9 4.4 17.5 54 129.5 242 352.1 398.9 352.1 242 129.5 54 17.5 4.4 .9")
BARD = thousandths("140 180 220 250 290 320 350 390 370 580 730 960 1340 2100 4390")
MEYER = 1000 * thousandths(
    "34780 28610 23650 19630 16370 13720 11540 9744 8261 7030 6005 5147 4427 3820 3307 2872"
)
KOWALIK = thousandths(
    "195.7 194.7 173.5 160 84.4 62.7 45.6 34.2 32.3 23.5 24.6 "
    "4000 2000 1000 500 250 167 125 100 83.3 71.4 62.5"
)
OSBORNE1 = thousandths(
    "844 908 932 936 925 908 881 850 818 784 751 718 685 658 628 603 580 558 538 522 506 490 478 "
    "467 457 448 438 431 424 420 414 411 406"
)
OSBORNE2 = thousandths(
    "1366 1191 1112 1013 991 885 831 847 786 725 746 679 608 655 616 606 602 626 651 724 649 649 "
    "694 644 624 661 612 558 533 495 500 423 395 375 372 391 396 405 428 429 523 562 607 653 672 "
    "708 633 668 645 632 591 559 597 625 739 710 729 720 636 581 428 292 162 98 54"
)


def bard(x, y):
    u = upto(15)
    return y - x[0] - u / ((16 - u) * x[1] + np.minimum(u, 16 - u) * x[2])


def kowalik(x, data):
    y, u = data.reshape(2, -1)
    return y - x[0] * u * (u + x[1]) / (u * (u + x[2]) + x[3])


def gulf(x, _):
    return exp(-(abs(25 + (-50 * np.log(I / 100)) ** (2 / 3) - x[1]) ** x[2]) / x[0]) - I / 100


def box(x, _):
    return exp(-I / 10 * x[0]) - exp(-I / 10 * x[1]) - x[2] * (exp(-I / 10) - exp(-I))


def brown_dennis(x, _):
    t = upto(20) / 5
    return (x[0] + t * x[1] - exp(t)) ** 2 + (x[2] + x[3] * np.sin(t) - np.cos(t)) ** 2


def osborne1(x, y):
    t = 10 * np.arange(33)
    return y - x[0] - x[1] * exp(-t * x[3]) - x[2] * exp(-t * x[4])


def freudenstein_roth(x, _):
    a, b = x
    return np.r_[a - 13 + ((5 - b) * b - 2) * b, a - 29 + ((b + 1) * b - 14) * b]


def boundary_value(x, _):
    return -np.diff(np.pad(x, 1), 2) + (x + T + 1) ** 3 / 242


def broyden_tridiagonal(x, _):
    return (3 - 2 * x) * x - np.pad(x, 1)[:-2] - 2 * np.pad(x, 1)[2:] + 1


# The residuals, the start and any data.
PROBLEMS = {
    "rosenbrock": (rosenbrock, [-1.2, 1]),
    "freudenstein_roth": (freudenstein_roth, [0.5, -2]),
    "powell_badly_scaled": (lambda x, _: [1e4 * x.prod() - 1, exp(-x).sum() - 1.0001], [0, 1]),
    "brown_badly_scaled": (lambda x, _: [x[0] - 1e6, x[1] - 2e-6, x.prod() - 2], [1, 1]),
    "beale": (lambda x, y: y - x[0] * (1 - x[1] ** upto(3)), [1, 1], [1.5, 2.25, 2.625]),
    "jennrich_sampson": (lambda x, _: 2 + 2 * I - exp(I * x[0]) - exp(I * x[1]), [0.3, 0.4]),
    "helical_valley": (helical_valley, [-1, 0, 0]),
    "bard": (bard, [1, 1, 1], BARD),
    "gaussian": (
        lambda x, y: x[0] * exp(-x[1] * ((8 - upto(15)) / 2 - x[2]) ** 2 / 2) - y,
        [0.4, 1, 0],
        GAUSSIAN,
    ),
    "meyer": (
        lambda x, y: x[0] * exp(x[1] / (45 + 5 * upto(16) + x[2])) - y,
        [0.02, 4000, 250],
        MEYER,
    ),
    "gulf": (gulf, [5, 2.5, 0.15]),
    "box": (box, [0, 10, 20]),
    "powell_singular": (powell_singular, [3, -1, 0, 1]),
    "wood": (wood, [-3, -1, -3, -1]),
    "kowalik_osborne": (kowalik, [0.25, 0.39, 0.415, 0.39], KOWALIK),
    "brown_dennis": (brown_dennis, [25, 5, -5, -1]),
    "osborne1": (osborne1, [0.5, 1.5, -1, 0.01, 0.02], OSBORNE1),
    "biggs": (biggs, [1, 2, 1, 1, 1, 1]),
    "osborne2": (osborne2, [1.3, 0.65, 0.65, 0.7, 0.6, 3, 5, 7, 2, 4.5, 5.5], OSBORNE2),
    "watson": (watson, [0] * 9),
    "extended_rosenbrock": (rosenbrock, [-1.2, 1] * 5),
    "extended_powell": (powell_singular, [3, -1, 0, 1] * 3),
    "penalty1": (lambda x, _: np.r_[sqrt(1e-5) * (x - 1), x @ x - 0.25], I),
    "penalty2": (penalty2, [0.5] * 10),
    "variably_dimensioned": (lambda x, _: np.r_[x - 1, (I @ (x - 1)) ** upto(2)], 1 - I / 10),
    "trigonometric": (
        lambda x, _: 10 - np.cos(x).sum() + I * (1 - np.cos(x)) - np.sin(x),
        [0.1] * 10,
    ),
    "brown_almost_linear": (lambda x, _: np.r_[x[:-1] + x.sum() - 11, x.prod() - 1], [0.5] * 10),
    "boundary_value": (boundary_value, T * (T - 1)),
    "integral_equation": (lambda x, _: x + GREEN @ (x + T + 1) ** 3 / 22, T * (T - 1)),
    "broyden_tridiagonal": (broyden_tridiagonal, [-1] * 10),
    "broyden_banded": (lambda x, _: x * (2 + 5 * x * x) + 1 - BAND @ (x * (1 + x)), [-1] * 10),
    "linear_full_rank": (lambda x, _: np.pad(x, (0, 10)) - x.sum() / 10 - 1, [1] * 10),
    "linear_rank_1": (lambda x, _: upto(20) * (I @ x) - 1, [1] * 10),
    "linear_zeros": (linear_zeros, [1] * 10),
    "chebyquad": (chebyquad, upto(8) / 9),
}
# The start, the data, and then the first and the last loss and the evaluations, by default options.
for name, (residuals, start, *data) in PROBLEMS.items():
    start, data = np.array(start, float), np.array(data[0] if data else [])
    fit = least_squares(residuals, start, "3-point", args=(data,))
    assert fit.success
    show(name, start, data, [0.5 * np.square(residuals(start, data)).sum(), fit.cost, fit.nfev])


def robertson(y, k):
    flows = k * np.array([y[0], y[1] * y[2], y[1] ** 2])
    return np.array([[-1, 1, 0], [1, -1, -1], [0, 0, 1]]) @ flows


def van_der_pol(y, k):
    return np.array([y[1], k[0] * (1 - y[0] ** 2) * y[1] - y[0]])


def stiff(field, start, rates, times):
    """The states, and their slopes in the logarithms of the rates by the sensitivity equations."""
    rates, n = np.array(rates), len(start)

    def joint(_, z):
        y, slopes = z[:n], z[n:].reshape(-1, n)
        nudges = zip(slopes, np.diag(rates))
        changes = [field(y + 1e-30j * dy, rates + 1e-30j * dk).imag * 1e30 for dy, dk in nudges]
        return np.r_[field(y, rates), np.ravel(changes)]

    z = np.pad(start, (0, n * len(rates)))
    found = solve_ivp(joint, times[:: len(times) - 1], z, "Radau", times, rtol=1e-11, atol=1e-14)
    assert found.success
    slopes = found.y[n:].reshape(-1, n, len(times)).transpose()
    show(field.__name__, start, rates, times, found.y[:n].T, slopes)


stiff(robertson, [1.0, 0, 0], [0.04, 1e4, 3e7], [0, 0.4, 40, 4e3, 4e5])
stiff(van_der_pol, [2.0, 0], [1000.0], [0, 500, 1000, 2000])


def deblur(side=256):
    row, column = np.meshgrid(*[np.arange(side) / side] * 2, indexing="ij")
    truth = np.clip(0.5 + 1.5 * np.sin(17 * row + 9 * column**2) * np.cos(23 * row * column), 0, 1)
    spread = exp(-123 * (np.fft.fftfreq(side)[:, None] ** 2 + np.fft.rfftfreq(side) ** 2))

    def blur(x):
        return np.fft.irfft2(np.fft.rfft2(x.reshape(side, side)) * spread).ravel()

    seen = blur(truth) + 0.01 * np.sin(0.75 * np.arange(side * side) ** 2.0)

    def loss(x):
        error = blur(x) - seen
        return 0.5 * error @ error, blur(error)

    options = {"maxiter": 150, "ftol": 0, "gtol": 0}
    start = np.full(side * side, 0.5)
    found = minimize(loss, start, jac=True, bounds=Bounds(0, 1), options=options)
    show("deblur", [loss(start)[0], found.fun, found.nfev])


deblur()
