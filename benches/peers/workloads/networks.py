"""Whole networks, with each peer's own convolution, normalisations and attention."""

from dataclasses import replace
from typing import Any

import numpy as np

from .everyday import mlp
from .workload import Lib, Workload, classes, noise, pick, sq

BLOCKS = [(64, 64), (64, 64), (64, 128), (128, 128), (128, 256), (256, 256), (256, 512), (512, 512)]


def resnet(gpu: bool) -> Workload:
    """A training step of ResNet-18 at 224 x 224, with batch statistics and the channels last."""

    def loss(m: Lib, p: list, d: list) -> Any:
        layers = zip(p[::3], p[1::3], p[2::3])

        def layer(x: Any, stride: int) -> Any:
            weight, scale, shift = next(layers)
            return m.batch_norm(m.conv(x, weight, stride), scale, shift)

        x = m.max_pool(m.relu(layer(d[0], 2)))
        for inputs, width in BLOCKS:
            y = layer(m.relu(layer(x, width // inputs)), 1)
            x = m.relu(y + (x if inputs == width else layer(x, 2)))
        return m.cross_entropy(x.mean((1, 2)) @ p[-1], d[1])

    shapes, params = [(64, 3, 7)], []
    for inputs, width in BLOCKS:
        shapes += [(width, inputs, 3), (width, width, 3), (width, inputs, 1)][
            : 2 + (inputs != width)
        ]
    for salt, (outputs, inputs, size) in enumerate(shapes, 3):
        params.append(noise(salt, outputs, inputs, size, size) / (inputs * size * size) ** 0.5)
        params += [1 + 0.1 * noise(salt + 50, outputs), 0.1 * noise(salt + 100, outputs)]
    count = pick(gpu, 64, 8)
    data = [noise(1, count, 224, 224, 3), classes(2, count, 1000)]
    return Workload(loss, [*params, 0.05 * noise(99, 512, 1000)], data, trains=True)


def transformer(gpu: bool) -> Workload:
    """A causal transformer block of width 512 with 8 heads, normalised first."""
    count, length = pick(gpu, 16, 2), pick(gpu, 512, 256)

    def loss(m: Lib, p: list, d: list) -> Any:
        h = m.layer_norm(d[0], p[0], p[1])
        q, k, v = ((h @ weight).reshape(count, length, 8, 64) for weight in p[2:5])
        x = d[0] + m.causal_attention(q, k, v).reshape(count, length, 512) @ p[5]
        return sq(m.gelu(m.layer_norm(x, p[6], p[7]) @ p[8]) @ p[9] + x).mean()

    def norm(salt: int) -> list[np.ndarray]:
        return [1 + 0.1 * noise(salt, 512), 0.1 * noise(salt + 1, 512)]

    square = [0.07 * noise(salt, 512, 512) for salt in range(3, 7)]
    wide = [0.07 * noise(9, 512, 2048), 0.03 * noise(10, 2048, 512)]
    return Workload(loss, norm(1) + square + norm(7) + wide, [noise(11, count, length, 512)])


def mlp_tf32(gpu: bool) -> Workload:
    return replace(mlp(gpu), tf32=True)


ALL = [resnet, transformer, mlp_tf32]
