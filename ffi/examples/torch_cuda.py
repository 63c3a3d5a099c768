"""Hands PyTorch's CUDA tensors to dualcast, and compares the gradients with torch.autograd's.

Nothing leaves the card, and the host never waits for a hand-over. To show that the streams are
ordered, each input is still being computed when it is handed over.

    cargo build --release -p dualcast-ffi
    DUALCAST_LIBRARY=target/release/libdualcast.so python ffi/examples/torch_cuda.py
"""

from collections.abc import Callable

import torch
from dualcast import Array, from_dlpack, scope, value_and_grad

VIEWS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "dense": lambda x: x,
    "transposed": lambda x: x.T,
    "offset and stepped": lambda x: x[1:, 1::3],
    "repeated": lambda x: x[3].expand(64, -1),
}
TOLERANCES = {torch.float32: 1e-5, torch.float64: 1e-13}


def loss(x: Array) -> Array:
    total: Array = x.swish().rfft(-1).abs2().sum()
    return total


def reference(x: torch.Tensor) -> torch.Tensor:
    x = x.detach().requires_grad_()
    total = torch.fft.rfft(torch.nn.functional.silu(x)).abs().square().sum()
    return torch.autograd.grad(total, x)[0]


def late_noise(dtype: torch.dtype) -> torch.Tensor:
    """Random numbers, behind products that keep the current stream busy for a while."""
    busy = torch.eye(4096, device="cuda")
    for _ in range(4):
        busy = busy @ busy
    return busy[0, 0] * torch.randn(2048, 4096, dtype=dtype, device="cuda")


def main() -> None:
    torch.manual_seed(0)
    both = value_and_grad(loss)

    def error_of(x: torch.Tensor) -> float:
        with scope():
            gradient = torch.from_dlpack(both(from_dlpack(x))[1])
            # This reads the gradient at once, while dualcast's stream may still be computing it.
            found = gradient.clone()
        expected = reference(x)
        return ((found - expected).abs().max() / expected.abs().max()).item()

    streams = {"default": torch.cuda.default_stream(), "side": torch.cuda.Stream()}
    for name, stream in streams.items():
        for dtype, tolerance in TOLERANCES.items():
            for layout, view in VIEWS.items():
                with torch.cuda.stream(stream):
                    # The first round compiles, which would hide a missing wait.
                    errors = [error_of(view(late_noise(dtype))) for _ in range(4)]
                print(f"{name} stream, {dtype}, {layout}: error {max(errors):.1e}")
                if not all(error < tolerance for error in errors):
                    raise SystemExit(f"the gradients differ: {errors}")

    x = torch.ones(8, device="cuda")
    with scope():
        if torch.from_dlpack(from_dlpack(x)).data_ptr() != x.data_ptr():
            raise SystemExit("a round trip made a copy")
    print(f"all gradients agree on {torch.cuda.get_device_name()}")


if __name__ == "__main__":
    main()
