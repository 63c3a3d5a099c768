"""Trades arrays with other libraries. Usage: neighbours.py cpu|cuda LIBRARY...

The libraries are among numpy, torch, jax and cupy.
"""

import gc
import sys
import threading
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from dualcast import HEADER, asarray, from_dlpack, lib, scope, value_and_grad  # noqa: E402

DEVICE, *LIBRARIES = sys.argv[1:]
TYPES = ["float32", "float64", "complex64", "complex128", "int64", "bool"]


def sides(name):
    """How a library takes NumPy's array, takes one by DLPack, and gives NumPy's."""
    if name == "torch":
        import torch

        return (
            lambda x: torch.tensor(x, device=DEVICE),
            torch.from_dlpack,
            lambda x: x.cpu().numpy(),
        )
    if name == "jax":
        import jax

        jax.config.update("jax_enable_x64", True)
        return (
            lambda x: jax.device_put(x, jax.devices(DEVICE)[0]),
            jax.numpy.from_dlpack,
            np.asarray,
        )
    if name == "cupy":
        import cupy

        return cupy.asarray, cupy.from_dlpack, cupy.asnumpy
    return np.array, np.from_dlpack, np.asarray


def every_type_goes_both_ways(name):
    make, take, read = sides(name)
    for dtype in TYPES:
        for copy in [False, True]:
            values = np.arange(6).reshape(2, 3).astype(dtype)
            with scope():
                back = take(from_dlpack(make(values), copy=copy).transpose())
            assert read(back).dtype == dtype and (read(back) == values.T).all(), (name, dtype)


def arrays_have_operators_a_shape_and_values():
    x = asarray([[1.0, 2.0], [3.0, 4.0]])
    y = (np.ones(2) - 2 * x) @ abs(-x) / 2.0 + x**2
    values = np.asarray(x)
    assert y.shape == (2, 2) and (np.asarray(y) == (1 - 2 * values) @ values / 2 + values**2).all()
    assert float(x.sum()) == 10 and bool(x.max() > 3) and "4" in repr(x)
    assert len(HEADER.functions) > 250 and all(hasattr(lib, name) for name in HEADER.functions)


def a_copy_may_be_written():
    import torch

    y = 2 * from_dlpack(torch.ones(3, device=DEVICE))
    torch.from_dlpack(y, copy=True).zero_()
    assert (np.asarray(y) == 2).all()


def managed_memory_is_read_in_place():
    import cupy

    x = cupy.ndarray(4, "float64", cupy.cuda.malloc_managed(32))
    x[:] = cupy.arange(4)
    assert float(from_dlpack(x).sum()) == 6


def an_export_may_end_during_a_capture():
    import torch

    x = torch.ones(3, device=DEVICE)
    with scope():
        held = [torch.from_dlpack(2 * from_dlpack(x))]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        held.clear()
        gc.collect()
        y = x + 1
    graph.replay()
    assert y.sum().item() == 6


def waits_for_the_whole_card_break_no_graph():
    import torch

    errors, done = [], threading.Event()

    def wait():
        while not done.is_set():
            try:
                torch.cuda.synchronize()
            except RuntimeError as error:
                errors.append(error)

    waiter = threading.Thread(target=wait)
    waiter.start()
    try:
        for size in range(64, 72):
            both = value_and_grad(lambda x: (x @ x).tanh().rfft(-1).abs2().sum())
            x = from_dlpack(torch.rand(size, size, device=DEVICE))
            for _ in range(8):
                with scope():
                    assert float(both(x)[0]) > 0
    finally:
        done.set()
        waiter.join()
    assert not errors, errors[0]


arrays_have_operators_a_shape_and_values()
for library in LIBRARIES:
    every_type_goes_both_ways(library)
if "torch" in LIBRARIES:
    a_copy_may_be_written()
if "cupy" in LIBRARIES:
    managed_memory_is_read_in_place()
if "torch" in LIBRARIES and DEVICE == "cuda":
    an_export_may_end_during_a_capture()
    waits_for_the_whole_card_break_no_graph()
print(f"arrays go to and from {', '.join(LIBRARIES)} on {DEVICE}")
