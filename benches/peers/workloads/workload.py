"""What a workload is, and its numbers."""

from dataclasses import dataclass
from typing import Any, Callable

import numpy as np

Lib = Any  # one of the adapters in libraries.py

CHUNK = 2**15


@dataclass
class Workload:
    """A scalar loss. The timed job is its value and its gradient in `params`."""

    loss: Callable[..., Any]  # loss(lib, params, data)
    params: list[np.ndarray]
    data: list[np.ndarray]
    has_loop: bool = False  # a long one, which torch.compile would unroll
    waits: bool = False  # PyTorch reads a status from the GPU, so no CUDA graph can hold it
    tf32: bool = False  # products may use it
    trains: bool = False  # the job goes on to a step of descent with momentum, from rest


def noise(salt: int, *shape: int) -> np.ndarray:
    """Row-major values in [-1, 1) from a 32-bit hash of the index, the same in any language."""
    values = np.empty(np.prod(shape), np.float32)
    for start in range(0, values.size, CHUNK):  # so that the temporaries stay in cache
        h = np.arange(start, min(start + CHUNK, values.size), dtype=np.uint32)
        h += np.uint32(salt * 0x9E3779B9 % 2**32)
        h = (h ^ (h >> 16)) * np.uint32(0x85EBCA6B)
        h = (h ^ (h >> 13)) * np.uint32(0xC2B2AE35)
        h ^= h >> 16
        values[start : start + CHUNK] = (h >> 8).astype(np.float32) / 2**23 - 1
    return values.reshape(shape)


def classes(salt: int, length: int, count: int) -> np.ndarray:
    """`length` indices below `count`."""
    return np.floor((noise(salt, length).astype(np.float64) + 1) * (count / 2)).astype(np.int64)


def pick(gpu: bool, large: int, small: int) -> int:
    return large if gpu else small


def sq(x: Any) -> Any:
    return x * x
