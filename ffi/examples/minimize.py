"""Undoes a blur with scipy.optimize.minimize, on gradients from dualcast.

The signal is seen only through the spectrum of its blurred swish. NumPy's arrays go in and come out
by DLPack, without a copy.

    cargo build --release -p dualcast-ffi
    DUALCAST_LIBRARY=target/release/libdualcast.so python ffi/examples/minimize.py
"""

from typing import Any

import numpy as np
from dualcast import Array, from_dlpack, scope, value_and_grad
from numpy.typing import NDArray
from scipy.optimize import minimize

LENGTH = 256


def main() -> None:
    time = np.arange(LENGTH)
    signal = 1.5 + np.sin(time / 9) * np.cos(time / 31)
    # The blur is a Toeplitz matrix: a view with a negative stride, which dualcast reads in place.
    weights = 0.5 ** np.abs(np.arange(1 - LENGTH, LENGTH))
    blur = np.lib.stride_tricks.sliding_window_view(weights, LENGTH)[::-1]
    spectrum = np.fft.rfft(blur @ (signal / (1 + np.exp(-signal))))

    matrix, observed = from_dlpack(blur), from_dlpack(spectrum)

    def loss(x: Array) -> Array:
        mean: Array = ((matrix @ x.swish()).rfft(-1) - observed).abs2().mean()
        return mean

    both = value_and_grad(loss)

    def objective(x: NDArray[np.float64]) -> tuple[float, NDArray[Any]]:
        # SciPy changes x in place, but not before this scope has closed.
        with scope():
            value, gradient = both(from_dlpack(x))
            return float(value), np.asarray(gradient)

    start = np.ones(LENGTH)
    result = minimize(objective, start, jac=True, method="L-BFGS-B", tol=1e-14)
    error = np.linalg.norm(result.x - signal) / np.linalg.norm(signal)
    print(f"{result.nfev} gradients: {result.message}")
    print(f"relative error: {error:.1e}")
    if not error < 1e-6:
        raise SystemExit("the signal was not recovered")


if __name__ == "__main__":
    main()
