"""PyTorch and JAX behind the same names, and a workload's value and gradient in each."""

import os
from types import SimpleNamespace
from typing import Any, Callable

from layers import jax_layers, torch_layers
from workloads.workload import Workload

Step = Callable[[], tuple[Any, Any]]
Wait = Callable[[Any], Any]

ELEMENTWISE = ("abs", "cos", "exp", "floor", "log", "sin", "sqrt", "tanh", "where")
ALONG_AXES = ("amin", "concatenate", "cumsum", "fft", "linalg", "roll")
ACTIVATIONS = ("logsumexp", "relu", "sigmoid", "softmax")


def python_loop(step: Callable, state: Any, count: int) -> Any:
    for _ in range(count):
        state = step(state)
    return state


def torch_step(w: Workload, device: str, peer: str) -> tuple[Step, Wait]:
    import torch

    torch.compiler.reset()  # or later workloads hit the recompile limit and run eagerly
    torch.backends.cuda.matmul.allow_tf32 = w.tf32
    lib = SimpleNamespace(
        **{n: getattr(torch, n) for n in ELEMENTWISE + ALONG_AXES + ACTIVATIONS},
        **torch_layers(),
        cis=lambda x: torch.complex(x.cos(), x.sin()),
        cross_entropy=torch.nn.functional.cross_entropy,
        eye=lambda n: torch.eye(n, device=device),
        grad=torch.func.grad,
        integers=lambda x: x.long(),
        jacobian=torch.func.jacrev,
        log_softmax=lambda x: torch.log_softmax(x, -1),
        pad=lambda x, width: torch.nn.functional.pad(x, (width, width) * x.ndim),
        repeat=python_loop,
        softplus=torch.nn.functional.softplus,
        solve_lower=lambda a, b: torch.linalg.solve_triangular(a, b, upper=False),
        sort=lambda x: torch.sort(x, stable=True).values,
        vmap=torch.func.vmap,
    )
    params = [torch.from_numpy(a).to(device).requires_grad_() for a in w.params]
    data = [torch.from_numpy(a).to(device) for a in w.data]

    def loss() -> Any:
        return w.loss(lib, params, data)

    forward = torch.compile(loss) if "compile" in peer else loss

    # A training step writes in place, as PyTorch's optimisers do, but to copies: all calls agree.
    moved = [p.detach().clone() for p in params if w.trains]
    at_rest = list(map(torch.zeros_like, moved))

    def launch() -> tuple[Any, Any]:
        value = forward()
        slopes = torch.autograd.grad(value, params)
        if w.trains:
            torch._foreach_add_(slopes, at_rest, alpha=0.9)
            torch._foreach_add_(moved, slopes, alpha=-0.1)
        return value.detach(), slopes

    def wait(_: Any) -> None:
        if device == "cuda":
            torch.cuda.synchronize()

    if "graph" not in peer or w.waits:
        return launch, wait

    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(side):
        for _ in range(3):
            wait(launch())
    with torch.cuda.graph(graph, stream=side):
        captured = launch()

    # The graph holds only the addresses of its inputs, so this keeps them alive.
    def replay(_inputs: tuple = (params, data, moved, at_rest)) -> tuple[Any, Any]:
        graph.replay()
        return captured

    return replay, wait


def jax_step(w: Workload, device: str) -> tuple[Step, Wait]:
    os.environ["JAX_PLATFORMS"] = device
    import jax
    import jax.numpy as jnp

    def cross_entropy(x: Any, y: Any) -> Any:
        return (jax.nn.logsumexp(x, -1) - jnp.take_along_axis(x, y[:, None], -1)[:, 0]).mean()

    def repeat(step: Callable, state: Any, count: int) -> Any:
        return jax.lax.scan(lambda s, _: (step(s), None), state, length=count)[0]

    jax.config.update("jax_default_matmul_precision", "tensorfloat32" if w.tf32 else "highest")
    jax.config.update("jax_enable_x64", any(a.dtype == "float64" for a in w.params))
    lib = SimpleNamespace(
        **{n: getattr(jnp, n) for n in ELEMENTWISE + ALONG_AXES},
        **{n: getattr(jax.nn, n) for n in ACTIVATIONS},
        **jax_layers(),
        cis=lambda x: jax.lax.complex(jnp.cos(x), jnp.sin(x)),
        cross_entropy=cross_entropy,
        eye=jnp.eye,
        grad=jax.grad,
        integers=lambda x: x.astype(jnp.int32),
        jacobian=jax.jacrev,
        log_softmax=jax.nn.log_softmax,
        pad=jnp.pad,
        repeat=repeat,
        scan=jax.lax.scan,
        softplus=jax.nn.softplus,
        solve_lower=lambda a, b: jax.scipy.linalg.solve_triangular(a, b, lower=True),
        sort=jnp.sort,
        stack=jnp.stack,
        vmap=jax.vmap,
    )
    params, data = jax.block_until_ready(jax.device_put((w.params, w.data)))
    both = jax.value_and_grad(lambda p, d: w.loss(lib, p, d))

    @jax.jit
    def train(params: list, data: list, velocities: list) -> tuple:
        value, slopes = both(params, data)
        velocities = [slope + 0.9 * velocity for slope, velocity in zip(slopes, velocities)]
        return value, velocities, [p - 0.1 * v for p, v in zip(params, velocities)]

    if w.trains:
        at_rest = list(map(jnp.zeros_like, params))
        return lambda: train(params, data, at_rest)[:2], jax.block_until_ready
    compiled = jax.jit(both)
    return lambda: compiled(params, data), jax.block_until_ready
