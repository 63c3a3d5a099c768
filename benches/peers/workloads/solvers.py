"""Differential equations by diffrax, and fits by optimistix. Only JAX runs these."""

from typing import Any

import numpy as np

from .workload import Lib, Workload, noise, pick, sq


def lorenz_systems(count: int) -> Workload:
    """The squared end states of Lorenz systems, each with its own rho of up to 21."""

    def loss(m: Lib, p: list, d: list) -> Any:
        import diffrax

        def field(_: Any, u: Any, rho: Any) -> Any:
            x, y, z = u
            return m.stack([10 * (y - x), x * (rho - z) - y, x * y - 8 / 3 * z])

        def end(rho: Any) -> Any:
            term, control = diffrax.ODETerm(field), diffrax.PIDController(rtol=1e-8, atol=1e-8)
            problem = (term, diffrax.Tsit5(), d[1][0], d[1][1], None, d[0], rho)
            return diffrax.diffeqsolve(*problem, stepsize_controller=control).ys

        return sq(end(p[0][0]) if count == 1 else m.vmap(end)(p[0])).sum()

    return Workload(loss, [np.linspace(21, 0, count)], [np.array([1.0, 0, 0]), np.array([0.0, 1])])


def lorenz(gpu: bool) -> Workload:
    return lorenz_systems(1)


def lorenz_batch(gpu: bool) -> Workload:
    return lorenz_systems(pick(gpu, 65536, 1024))


def peaks(gpu: bool) -> Workload:
    """Fits of a peak to 64 noisy points each. The gradient, in the results' weights, sums them."""

    def peak(m: Lib, p: Any, t: Any) -> Any:
        return p[0] * m.exp(-sq((t - p[1]) / p[2])) + p[3]

    def loss(m: Lib, p: list, d: list) -> Any:
        import optimistix

        def fit(seen: Any) -> Any:
            solver: Any = optimistix.LevenbergMarquardt(rtol=1e-3, atol=1e-3)
            return optimistix.least_squares(
                lambda p, _: peak(m, p, d[1]) - seen, solver, d[2]
            ).value

        return (sq(m.vmap(fit)(d[0])) * p[0]).sum()

    count, start = pick(gpu, 100_000, 10_000), np.array([1, 0, 1, 0], np.float32)
    t = np.linspace(-3, 3, 64, dtype=np.float32)
    clean = peak(np, (start + 0.4 * noise(1, count, 4)).T[..., None], t)
    return Workload(loss, [np.ones_like(start)], [clean + 0.05 * noise(2, count, 64), t, start])


ALL = [lorenz, lorenz_batch, peaks]
