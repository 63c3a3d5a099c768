"""Losses with structure: rows, stencils, lookups and short axes."""

from typing import Any

import numpy as np

from .workload import Lib, Workload, classes, noise, pick, sq


def layernorm(gpu: bool) -> Workload:
    """Layer normalisation, with a scale and a bias for each column."""

    def loss(m: Lib, p: list, d: list) -> Any:
        x = p[0] - p[0].mean(-1)[:, None]
        return sq(x / m.sqrt(sq(x).mean(-1)[:, None] + 1e-5) * p[1] + p[2] - d[0]).sum()

    r, c = pick(gpu, 32768, 4096), 1024
    return Workload(loss, [noise(1, r, c), noise(2, c), noise(3, c)], [noise(4, r, c)])


def xent(gpu: bool) -> Workload:
    """Cross-entropy of logits against class indices."""

    def loss(m: Lib, p: list, d: list) -> Any:
        return m.cross_entropy(p[0], d[0])

    r, c = pick(gpu, 4096, 256), pick(gpu, 16384, 8192)
    return Workload(loss, [4 * noise(1, r, c)], [classes(2, r, c)])


def attention(gpu: bool) -> Workload:
    """One head of scaled dot-product attention for each member of a batch."""

    def loss(m: Lib, p: list, d: list) -> Any:
        return sq(m.softmax(p[0] @ p[1].swapaxes(-1, -2) * 0.125, -1) @ p[2]).sum()

    return Workload(
        loss, [noise(s, pick(gpu, 64, 8), pick(gpu, 1024, 256), 64) for s in (1, 2, 3)], []
    )


def nbody(gpu: bool) -> Workload:
    """The softened potential of all pairs of bodies."""

    def loss(m: Lib, p: list, d: list) -> Any:
        return (1 / m.sqrt(sq(p[0][:, None] - p[0][None]).sum(-1) + 0.01)).sum()

    return Workload(loss, [noise(1, pick(gpu, 8192, 1024), 3)], [])


def springs(gpu: bool) -> Workload:
    """The energy of springs between randomly chosen nodes."""

    def loss(m: Lib, p: list, d: list) -> Any:
        return sq(m.sqrt(sq(p[0][d[0]] - p[0][d[1]]).sum(-1) + 0.01) - 1).sum()

    n, e = pick(gpu, 1 << 18, 1 << 14), pick(gpu, 1 << 23, 1 << 19)
    return Workload(loss, [noise(1, n, 3)], [classes(2, e, n), classes(3, e, n)])


def wave(gpu: bool) -> Workload:
    """300 leapfrog steps of a periodic wave equation, differentiated in the wave speed."""

    def loss(m: Lib, p: list, d: list) -> Any:
        def step(state: tuple) -> tuple:
            u, old = state
            lap = m.roll(u, 1, 0) + m.roll(u, -1, 0) + m.roll(u, 1, 1) + m.roll(u, -1, 1) - 4 * u
            return 2 * u - old + p[0] * lap, u

        return sq(m.repeat(step, (d[0], d[0]), 300)[0]).sum()

    n = pick(gpu, 1024, 192)
    return Workload(loss, [0.2 + 0.05 * noise(1, n, n)], [noise(2, n, n)], has_loop=True)


def ensemble(gpu: bool) -> Workload:
    """500 RK4 steps of many Lotka-Volterra systems, each with its own two rates."""

    def loss(m: Lib, p: list, d: list) -> Any:
        def f(x: Any, y: Any) -> tuple:
            return x * (p[0] - y), y * (x - p[1])

        def step(state: tuple, h: float = 0.01) -> tuple:
            x, y = state
            a = f(x, y)
            b = f(x + h / 2 * a[0], y + h / 2 * a[1])
            c = f(x + h / 2 * b[0], y + h / 2 * b[1])
            e = f(x + h * c[0], y + h * c[1])
            return tuple(s + h / 6 * (a[i] + 2 * (b[i] + c[i]) + e[i]) for i, s in enumerate(state))

        x, y = m.repeat(step, (d[0], d[1]), 500)
        return (sq(x) + sq(y)).sum()

    near = [1 + 0.3 * noise(s, pick(gpu, 16384, 1024)) for s in (1, 2, 3, 4)]
    return Workload(loss, near[:2], near[2:], has_loop=True)


def mixture(gpu: bool) -> Workload:
    """The log-likelihood of a mixture of 32 diagonal Gaussians in 16 dimensions."""

    def loss(m: Lib, p: list, d: list) -> Any:
        z = (d[0][:, None] - p[0]) * m.exp(-p[1])
        return m.logsumexp(-0.5 * sq(z).sum(-1) - p[1].sum(-1) + p[2], -1).sum()

    return Workload(
        loss,
        [noise(1, 32, 16), 0.2 * noise(2, 32, 16), noise(3, 32)],
        [noise(4, pick(gpu, 1 << 18, 1 << 13), 16)],
    )


def logistic(gpu: bool) -> Workload:
    """Logistic regression with a ridge penalty, so small that overhead decides."""

    def loss(m: Lib, p: list, d: list) -> Any:
        return m.softplus(-d[1] * (d[0] @ p[0])).sum() + 0.5 * sq(p[0]).sum()

    return Workload(loss, [noise(1, 25)], [noise(2, 1000, 25), np.sign(noise(3, 1000))])


def deblur(gpu: bool) -> Workload:
    """A blur by FFT, with a total-variation penalty."""
    n = pick(gpu, 4096, 768)

    def loss(m: Lib, p: list, d: list) -> Any:
        x = p[0]
        blurred = m.fft.irfft2(m.fft.rfft2(x) * d[0], (n, n))
        down, right = x[1:, :-1] - x[:-1, :-1], x[:-1, 1:] - x[:-1, :-1]
        return sq(blurred - d[1]).sum() + 0.1 * m.sqrt(sq(down) + sq(right) + 1e-3).sum()

    return Workload(loss, [noise(1, n, n)], [abs(noise(2, n // 2 + 1)), noise(3, n, n)])


def render(gpu: bool) -> Workload:
    """Volume rendering of rays of 128 samples."""

    def loss(m: Lib, p: list, d: list) -> Any:
        depth = 0.05 * m.softplus(p[0])
        weight = m.exp(depth - m.cumsum(depth, -1)) * (1 - m.exp(-depth))
        return sq((weight[..., None] * m.sigmoid(p[1])).sum(1) - d[0]).sum()

    r = pick(gpu, 1 << 17, 1 << 12)
    return Workload(loss, [noise(1, r, 128), noise(2, r, 128, 3)], [noise(3, r, 3)])


def mlp(gpu: bool) -> Workload:
    """An autoencoder with one hidden layer."""

    def loss(m: Lib, p: list, d: list) -> Any:
        return sq(m.relu(d[0] @ p[0] + p[1]) @ p[2] - d[0]).sum()

    b, w, h = pick(gpu, 8192, 512), pick(gpu, 1024, 256), pick(gpu, 4096, 1024)
    return Workload(
        loss, [0.03 * noise(1, w, h), noise(2, h), 0.03 * noise(3, h, w)], [noise(4, b, w)]
    )


ALL = [
    layernorm,
    xent,
    attention,
    nbody,
    springs,
    wave,
    ensemble,
    mixture,
    logistic,
    deblur,
    render,
    mlp,
]
