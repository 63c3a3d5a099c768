"""Losses that were held out from tuning."""

from typing import Any

import numpy as np

from .workload import Lib, Workload, noise, pick, sq


def batchnorm(gpu: bool) -> Workload:
    """Batch normalisation, whose statistics run over the first axis and the last."""

    def loss(m: Lib, p: list, d: list) -> Any:
        x = p[0] - p[0].mean((0, 2))[:, None]
        y = x / m.sqrt(sq(x).mean((0, 2))[:, None] + 1e-5) * p[1] + p[2]
        return sq(m.relu(y) - d[0]).sum()

    s = pick(gpu, 256, 32), 96, 784
    return Workload(loss, [noise(1, *s), noise(2, 96, 1), noise(3, 96, 1)], [noise(4, *s)])


def dice(gpu: bool) -> Workload:
    """The soft Dice score of a segmentation, with a softmax along the middle axis of 21 classes."""

    def loss(m: Lib, p: list, d: list) -> Any:
        shares = m.softmax(p[0], 1)
        return ((shares * d[0]).sum(-1) / (shares + d[0]).sum(-1)).sum()

    s = pick(gpu, 16, 4), 21, pick(gpu, 1 << 16, 1 << 14)
    return Workload(loss, [3 * noise(1, *s)], [sq(noise(2, *s))])


def distil(gpu: bool) -> Workload:
    """The divergence of a student from a teacher, over a few very long rows of odd length."""

    def loss(m: Lib, p: list, d: list) -> Any:
        teacher = m.log_softmax(d[0])
        return (m.exp(teacher) * (teacher - m.log_softmax(p[0]))).sum()

    s = pick(gpu, 128, 12), 200_003
    return Workload(loss, [3 * noise(1, *s)], [3 * noise(2, *s)])


def cosine(gpu: bool) -> Workload:
    """Cosine similarities of rows of 77, in float64."""

    def loss(m: Lib, p: list, d: list) -> Any:
        lengths = m.sqrt(sq(p[0]).sum(-1) * sq(p[1]).sum(-1))
        return sq((p[0] * p[1]).sum(-1) / lengths - d[0]).sum()

    n = pick(gpu, 200_001, 15_001)
    a, b, targets = (x.astype(np.float64) for x in (noise(1, n, 77), noise(2, n, 77), noise(3, n)))
    return Workload(loss, [a, b], [targets])


def beams(gpu: bool) -> Workload:
    """Complex signals of 300 antennas, each with a gain and a phase, less their mean."""

    def loss(m: Lib, p: list, d: list) -> Any:
        field = m.cis(d[0] + p[0]) * p[1] * p[2]
        rest = field - field.mean(-1)[:, None]
        return sq(sq(rest.real) + sq(rest.imag) - d[1]).sum()

    s = pick(gpu, 1 << 16, 1 << 12), 300
    params = [noise(1, 300), 1 + 0.3 * noise(2, 300), noise(3, *s)]
    return Workload(loss, params, [2 * noise(4, *s), abs(noise(5, *s))])


def heat(gpu: bool) -> Workload:
    """Eight steps of diffusion in a cube with cold walls, by padding and slicing."""

    def loss(m: Lib, p: list, d: list) -> Any:
        u, inner = p[1], slice(1, -1)
        for _ in range(8):
            v = m.pad(u, 1)
            around = v[:-2, inner, inner] + v[2:, inner, inner] + v[inner, :-2, inner]
            around = around + v[inner, 2:, inner] + v[inner, inner, :-2] + v[inner, inner, 2:]
            u = u + p[0] * (around - 6 * u)
        return sq(u - d[0]).sum()

    s = (pick(gpu, 200, 72),) * 3
    return Workload(loss, [0.08 + 0.04 * noise(1, *s), noise(2, *s)], [0.1 * noise(3, *s)])


def features(gpu: bool) -> Workload:
    """Inputs joined with their sines and cosines, scaled to a unit mean square, and weighted."""

    def loss(m: Lib, p: list, d: list) -> Any:
        angles = p[0] * p[1]
        joined = m.concatenate([p[0], m.sin(angles), m.cos(angles)], -1)
        scaled = joined / m.sqrt(sq(joined).mean(-1)[:, None])
        return sq(m.tanh(scaled * p[2]).sum(-1) - d[0]).sum()

    n, w = pick(gpu, 1 << 18, 1 << 14), 40
    return Workload(loss, [noise(1, n, w), 3 * noise(2, w), noise(3, 3 * w)], [noise(4, n)])


def distances(a: Any, b: Any) -> Any:
    """The squared distances between all points of `a` and all of `b`."""
    return sq(a[:, None] - b[None]).sum(-1)


def mmd(gpu: bool) -> Workload:
    """The maximum mean discrepancy of two samples in 6 dimensions, with a length for each."""

    def loss(m: Lib, p: list, d: list) -> Any:
        def kernel(a: Any, b: Any) -> Any:
            return m.exp(-0.5 * distances(a, b)).mean()

        x, y = p[0] / p[1], d[0] / p[1]
        return kernel(x, x) - 2 * kernel(x, y) + kernel(y, y)

    params = [0.5 * noise(1, pick(gpu, 5000, 700), 6) + 0.4, 1 + 0.2 * noise(2, 6)]
    return Workload(loss, params, [noise(3, pick(gpu, 6000, 900), 6)])


def chamfer(gpu: bool) -> Workload:
    """The distance from each point of a cloud to the nearest of another, both ways."""

    def loss(m: Lib, p: list, d: list) -> Any:
        pairs = distances(p[0], d[0])
        return m.amin(pairs, 1).sum() + m.amin(pairs, 0).sum()

    ours, theirs = pick(gpu, 8000, 1000), pick(gpu, 10_000, 1500)
    return Workload(loss, [noise(1, ours, 3)], [noise(2, theirs, 3)])


def warp(gpu: bool) -> Workload:
    """A colour image, read bilinearly along a flow of a few pixels."""
    n = pick(gpu, 2048, 512)

    def loss(m: Lib, p: list, d: list) -> Any:
        y, x = d[0] + p[1], d[0].T + p[2]
        down, right = (y - m.floor(y))[..., None], (x - m.floor(x))[..., None]
        corner = m.integers(m.floor(y)) * n + m.integers(m.floor(x))

        def line(start: int) -> Any:
            return p[0][corner + start] * (1 - right) + p[0][corner + (start + 1)] * right

        return sq(line(0) * (1 - down) + line(n) * down - d[1]).sum()

    rows = np.arange(4, n - 4, dtype=np.float32)[:, None]
    params = [noise(1, n * n, 3), 2.5 * noise(2, n - 8, n - 8), 2.5 * noise(3, n - 8, n - 8)]
    return Workload(loss, params, [rows, noise(4, n - 8, n - 8, 3)])


def strain(gpu: bool) -> Workload:
    """The St Venant-Kirchhoff energy of tetrahedra, from products of 3×3 matrices."""

    def loss(m: Lib, p: list, d: list) -> Any:
        deformation = p[0] @ d[0]
        green = 0.5 * (deformation.swapaxes(-1, -2) @ deformation - d[1])
        return sq(green).sum() + 0.5 * sq((green * d[1]).sum((1, 2))).sum()

    s, eye = (pick(gpu, 1 << 21, 1 << 17), 3, 3), np.eye(3, dtype=np.float32)
    return Workload(loss, [eye + 0.3 * noise(1, *s)], [eye + 0.3 * noise(2, *s), eye])


def camera(gpu: bool) -> Workload:
    """The Jacobian of a distorting camera's projection at each point, against a target."""

    def loss(m: Lib, p: list, d: list) -> Any:
        def project(point: Any) -> Any:
            flat = point[:2] / (point[2] + 3)
            radius = sq(flat).sum()
            return flat * (p[1][0] + radius * (p[1][1] + radius * p[1][2]))

        return sq(m.vmap(m.jacobian(project))(p[0]) - d[0]).sum()

    n = pick(gpu, 1 << 22, 1 << 17)
    return Workload(loss, [noise(1, n, 3), 1 + 0.5 * noise(2, 3)], [0.1 * noise(3, n, 2, 3)])


ALL = [batchnorm, dice, distil, cosine, beams, heat, features, mmd, chamfer, warp, strain, camera]
