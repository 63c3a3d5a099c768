"""Models that step through time. Only JAX runs these, since PyTorch has no loop to compile."""

from typing import Any

import numpy as np

from . import everyday
from .workload import Lib, Workload, noise, pick, sq


def filters(count: int, steps: int) -> Workload:
    """The Kalman likelihoods of some tracks: a state of 4, observations of 2, 6 parameters."""
    f, h = np.eye(4) + 0.1 * np.eye(4, k=2), np.eye(2, 4)

    def loss(m: Lib, p: list, d: list) -> Any:
        q, r = np.eye(4) * m.exp(p[0][:4]), np.eye(2) * m.exp(p[0][4:])

        def step(state: tuple, y: Any) -> tuple:
            x, c = f @ state[0], f @ state[1] @ f.T + q
            v, s = y - h @ x, h @ c @ h.T + r
            det = s[0, 0] * s[1, 1] - s[0, 1] * s[1, 0]  # by hand, as JAX's solve is slower here
            inverse = m.stack([s[1, 1], -s[0, 1], -s[1, 0], s[0, 0]]).reshape(2, 2) / det
            gain = c @ h.T @ inverse
            return (x + gain @ v, c - gain @ h @ c), 0.5 * (v @ inverse @ v + m.log(det))

        def track(ys: Any) -> Any:
            return m.scan(step, (np.zeros(4), d[1]), ys)[1].sum()

        return track(d[0][0]) if count == 1 else m.vmap(track)(d[0]).sum()

    drift, error = (noise(salt, count, steps, 2).astype(np.float64) for salt in (1, 2))
    params = [np.array([-4, -4.2, -6, -6.2, -1, -1.2])]
    return Workload(loss, params, [drift.cumsum(1) * 0.1 + error, np.eye(4)])


def kalman(gpu: bool) -> Workload:
    return filters(1, 10_000)


def kalman_batch(gpu: bool) -> Workload:
    return filters(pick(gpu, 4096, 64), 500)


def orbit(gpu: bool) -> Workload:
    """One Lotka-Volterra trajectory, by 2,000 steps of RK4 on a vector of 2."""

    def loss(m: Lib, p: list, d: list) -> Any:
        def f(u: Any, k: Any = p[0]) -> Any:
            return m.stack([u[0] * (k[0] - k[1] * u[1]), u[1] * (k[3] * u[0] - k[2])])

        def step(u: Any, seen: Any, h: float = 0.005) -> tuple:
            a = f(u)
            b = f(u + h / 2 * a)
            c = f(u + h / 2 * b)
            u = u + h / 6 * (a + 2 * (b + c) + f(u + h * c))
            return u, sq(u - seen).sum()

        return m.scan(step, np.ones(2), d[0])[1].sum()

    seen = 2 + noise(1, 2000, 2).astype(np.float64)
    return Workload(loss, [np.array([1.4, 1.1, 2.9, 0.9])], [seen])


def ensemble_loop(gpu: bool) -> Workload:
    return everyday.ensemble(gpu)


def wave_loop(gpu: bool) -> Workload:
    return everyday.wave(gpu)


def long_lstm(gpu: bool) -> Workload:
    """An LSTM of width 128 over 10,000 steps of a batch of 16, with 16 inputs."""

    def loss(m: Lib, p: list, d: list) -> Any:
        def step(state: tuple, drive: Any) -> tuple:
            z = drive + state[0] @ p[1] + p[2]
            i, f, g, o = (z[:, j * 128 : (j + 1) * 128] for j in range(4))
            cell = m.sigmoid(f) * state[1] + m.sigmoid(i) * m.tanh(g)
            hidden = m.sigmoid(o) * m.tanh(cell)
            return (hidden, cell), hidden

        zeros = np.zeros((16, 128), np.float32)
        return sq(m.scan(step, (zeros, zeros), d[0] @ p[0])[1]).mean()

    params = [0.25 * noise(1, 16, 512), 0.09 * noise(2, 128, 512), noise(3, 512)]
    return Workload(loss, params, [noise(4, 10_000, 16, 16)])


ALL = [kalman, kalman_batch, orbit, ensemble_loop, wave_loop, long_lstm]
