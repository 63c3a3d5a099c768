"""Writes reference.txt: what NumPy and SciPy give for the cases of the tests beside it.

Each line is a case's name, its result's shape, and its elements, in two parts if complex.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage, signal

Array = NDArray[Any]
Cases = Iterator[tuple[str, Array]]

NORMS = ["Backward", "Ortho", "Forward"]
# Each boundary's name here, in numpy.pad, in scipy.ndimage and in scipy.signal.stft.
BOUNDARIES = [
    ("Fill(0.0)", "constant", "grid-constant", "zeros"),
    ("Clamp", "edge", "nearest", "constant"),
    ("Wrap", "wrap", "grid-wrap", None),
    ("Reflect", "reflect", "mirror", "even"),
    ("Symmetric", "symmetric", "reflect", None),
]


def real(seed: int, *shape: int) -> Array:
    index = np.arange(np.prod(shape, dtype=int))
    return np.sin(seed + 0.75 * index * index).reshape(shape)


def both(seed: int, *shape: int) -> Array:
    return real(seed, *shape) + 1j * real(seed + 10, *shape)


def contractions() -> Cases:
    sums: list[tuple[str, list[tuple[int, ...]]]] = [
        ("ji", [(2, 3)]),
        ("ii", [(3, 3)]),
        ("iji->ji", [(2, 3, 2)]),
        ("iii->i", [(2, 2, 2)]),
        ("ba,aC", [(2, 3), (3, 4)]),
        (" i j , j -> i ", [(2, 3), (3,)]),
        (",i->", [(), (3,)]),
        ("i...i", [(2, 3, 2)]),
        ("...ij,...jk", [(2, 1, 2, 3), (3, 3, 2)]),
        ("i...,...i->...", [(3, 2), (2, 1, 3)]),
        ("ij...,j->...i", [(2, 3), (3,)]),
        ("ij,ij->i", [(2, 1), (1, 3)]),
        ("ij,jk->ik", [(2, 1), (3, 2)]),
        ("ij,jk->ik", [(2, 0), (0, 2)]),
        ("ab,bc,cd,da", [(2, 3), (3, 4), (4, 2), (2, 2)]),
    ]
    for text, shapes in sums:
        operands = [both(seed, *shape) for seed, shape in enumerate(shapes)]
        yield f"einsum {text} {[list(shape) for shape in shapes]}", np.einsum(text, *operands)
    yield "tensordot", np.tensordot(both(0, 2, 3, 4), both(1, 4, 1, 2, 2), ([2, 0], [0, -1]))
    yield "tensordot of no axes", np.tensordot(real(0, 2), real(1, 1, 3), 0)
    yield "vecdot", np.vecdot(both(0, 2, 1, 3), both(1, 2, 3))
    yield "vecdot along first axes", np.vecdot(both(0, 3, 2, 2), both(1, 3, 2), axis=0)
    yield "outer", np.stack([np.outer(row, both(1, 2)) for row in both(0, 2, 3)])
    yield "cross", np.cross(both(0, 2, 1, 3), both(1, 2, 3))
    yield "cross along first axes", np.cross(real(0, 3, 2, 2), real(1, 3, 2), axis=0)
    yield "trace", np.linalg.trace(both(0, 2, 3, 4), offset=1)


def indexing() -> Cases:
    for name, padding, sampling, _ in BOUNDARIES:
        for length, before, after in [(3, 2, 1), (3, 0, 3), (3, 8, 7), (1, 2, 3)]:
            widths: Any = [(before, after), (0, 0)]
            mode: Any = padding
            yield f"pad {name} {length} {before} {after}", np.pad(real(0, length, 2), widths, mode)
        for shape in [(4,), (3, 4), (2, 1, 3)]:
            points = 1 + 6 * real(1, 12, len(shape)) ** 3
            values = ndimage.map_coordinates(both(0, *shape), points.T, order=1, mode=sampling)
            yield f"sample {name} {list(shape)}", values
    x, rows, columns = real(0, 2, 3, 4, 2), np.array([[2], [-3]]), np.array([3, -1, 0])
    yield "two indices", x[:, rows, columns]
    for size, length, step in [(7, 3, 1), (8, 5, 2), (7, 2, 3), (3, 3, 9), (19, 17, 1)]:
        windows = np.lib.stride_tricks.sliding_window_view(real(0, size, 2), length, 0)
        yield f"windows {size} {length} {step}", windows[::step]


def arranging() -> Cases:
    x = real(0, 2, 3)
    yield "tile", np.tile(x, 2)
    yield "tile with new axes", np.tile(x, (2, 3, 1))
    yield "repeat", np.repeat(x, 3, 0)
    yield "repeat each", np.repeat(real(0, 2, 5), [0, 2, 0, 3, 0], -1)
    yield "move_axes", np.moveaxis(real(0, 2, 3, 1, 2), [0, -1], [2, 0])
    for order in [0, 1, 3, 6]:
        yield f"diff {order}", np.diff(both(0, 5, 2), order, 0)
    for name in ["Ij", "Xy"]:
        indexing: Any = name.lower()
        grids = np.meshgrid(real(0, 2), real(1, 3), real(2, 2), indexing=indexing)
        yield f"meshgrid {name}", np.stack(grids)


def spectral() -> Cases:
    for name in NORMS:
        norm = name.lower()
        yield f"hfft {name}", fft.hfftn(both(0, 2, 3), (2, 5), norm=norm)
        yield f"ihfft {name}", fft.ihfftn(real(0, 2, 4), norm=norm)
        for number, kind in enumerate(["I", "II", "III", "IV"], 1):
            yield f"dct {kind} {name}", fft.dctn(real(0, 4, 2), number, (3, 4), norm=norm)
            yield f"idct {kind} {name}", fft.idct(both(0, 5, 1), number, axis=0, norm=norm)
    for extent in ["Full", "Same", "Valid"]:
        mode = extent.lower()
        for n, m in [(7, 4), (4, 3), (2, 9), (1, 1)]:
            sums = signal.fftconvolve(real(0, 2, n), real(1, 1, m), mode, -1)
            yield f"convolve {extent} {n} {m}", sums
        yield f"convolve {extent} in 2-D", signal.fftconvolve(both(0, 3, 4), real(1, 2, 3), mode)
    for name, _, _, boundary in BOUNDARIES:
        if boundary:
            yield f"stft {name}", stft(real(0, 8), 4, 3, boundary=boundary)
    yield "stft of an odd window", stft(real(0, 2, 6), 5, 2, nfft=6)
    yield "stft with two sides", stft(both(0, 5), 3, 1, return_onesided=False)
    window = 2 + real(1, 5)
    yield "istft", signal.istft(both(0, 2, 4, 3) / window.sum(), 1, window, 5, 3, 6)[1]


def stft(x: Array, length: int, hop: int, **options: Any) -> Array:
    window = 2 + real(1, length)
    spectra: Array = signal.stft(x, 1, window, length, length - hop, **options)[2]
    return spectra * float(window.sum())


def line(name: str, result: Array) -> str:
    flat = np.ravel(result)
    parts = flat.view(float) if np.iscomplexobj(flat) else flat
    shape = " ".join(map(str, np.shape(result)))
    return f"{name}|{shape}|{' '.join(f'{part:.15g}' for part in parts)}\n"


if __name__ == "__main__":
    cases = [*contractions(), *indexing(), *arranging(), *spectral()]
    Path(__file__).with_name("reference.txt").write_text("".join(line(*case) for case in cases))
