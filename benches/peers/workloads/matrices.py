"""Factorisations and sorts."""

from typing import Any

import numpy as np

from .workload import Lib, Workload, noise, pick, sq


def doubles(salt: int, *shape: int) -> np.ndarray:
    return noise(salt, *shape).astype(np.float64)


def gp(gpu: bool) -> Workload:
    """A Gaussian process's marginal likelihood."""
    n = pick(gpu, 4096, 1024)

    def loss(m: Lib, p: list, d: list) -> Any:
        x, s = d[0], m.exp(p[0])
        kernel = s[0] * m.exp(-s[1] * sq(x[:, None] - x[None]).sum(-1))
        factor = m.linalg.cholesky(kernel + s[2] * m.eye(n))
        return 0.5 * sq(m.solve_lower(factor, d[1])).sum() + m.log(factor.diagonal()).sum()

    return Workload(
        loss, [np.array([0.1, 0.5, -2])], [doubles(1, n, 3), doubles(2, n, 1)], waits=True
    )


def solves(gpu: bool) -> Workload:
    """A million systems of 4 equations, differentiated in both sides."""
    a = noise(1, 10**6, 4, 4) + 4 * np.eye(4, dtype=np.float32)
    return Workload(
        lambda m, p, _: sq(m.linalg.solve(*p)).sum(), [a, noise(2, 10**6, 4, 1)], [], waits=True
    )


def eigh(gpu: bool) -> Workload:
    """A loss of all the values and vectors of a symmetric 512 x 512 matrix."""

    def loss(m: Lib, p: list, d: list) -> Any:
        values, vectors = m.linalg.eigh((p[0] + p[0].T) / 2)
        return (sq(vectors) * values * d[0]).sum()

    return Workload(loss, [doubles(1, 512, 512)], [doubles(2, 512, 512)], waits=True)


def svd(gpu: bool) -> Workload:
    """The same for singular values and vectors."""

    def loss(m: Lib, p: list, d: list) -> Any:
        u, s, vh = m.linalg.svd(p[0], full_matrices=False)
        return ((sq(u) * s + sq(vh)) * d[0]).sum()

    return Workload(loss, [doubles(1, 512, 512)], [doubles(2, 512, 512)], waits=True)


def sort(gpu: bool) -> Workload:
    """A weighted sum of 2**24 sorted numbers."""
    data = [1 + noise(2, 2**24)]
    return Workload(lambda m, p, d: (m.sort(p[0]) * d[0]).sum(), [noise(1, 2**24)], data)


ALL = [gp, solves, eigh, svd, sort]
