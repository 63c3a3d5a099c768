"""Prints reference.txt: what PyTorch gives in f64 for the motivating programs and the toolkit.

Inputs come from the hash in common.rs, so only results are stored. A row is a name, the position
of a leaf, and that leaf's digest: see reference.rs.
"""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

Shape = tuple[int, ...]
WHOLE, SAMPLES, PROBE_SEED = 8, 4, 999


def noise(seed: int, shape: Shape) -> Tensor:
    """Values in [-1, 1), by SplitMix64."""
    u = np.uint64
    bits = (np.arange(1, math.prod(shape) + 1, dtype=u) + u(seed << 32)) * u(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> u(30)) * u(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> u(27)) * u(0x94D049BB133111EB)
    return torch.from_numpy(((bits ^ bits >> u(31)) >> u(11)) / 2.0**52 - 1.0).reshape(shape)


def leaves(seed: int, *shapes: Shape) -> list[Tensor]:
    """Leaf n has the seed `seed + n`. A matrix is scaled by √(3 / rows)."""
    scales = [math.sqrt(3 / shape[0]) if len(shape) == 2 else 1.0 for shape in shapes]
    return [(noise(seed + n, shape) * scales[n]).requires_grad_() for n, shape in enumerate(shapes)]


def show(name: str, tensors: Iterable[Tensor]) -> None:
    for position, tensor in enumerate(tensors):
        flat = (torch.view_as_real(tensor) if tensor.is_complex() else tensor).detach().flatten()
        size = len(flat)
        if size > WHOLE:
            totals = torch.stack([flat.norm(), flat @ noise(PROBE_SEED, (size,))]) / math.sqrt(size)
            samples = flat[[n * (size - 1) // (SAMPLES - 1) for n in range(SAMPLES)]]
            flat = torch.cat([totals, samples])
        print(name, position, *(f"{value:.14e}" for value in flat.tolist()))


def show_gradient(name: str, loss: Tensor, inputs: Sequence[Tensor]) -> None:
    show(name, [loss, *torch.autograd.grad(loss, inputs)])


def dense_shapes(inputs: int, outputs: int) -> list[Shape]:
    return [(inputs, outputs), (outputs,)]


def lstm_shapes(inputs: int, width: int) -> list[Shape]:
    return [(inputs, 4 * width), (width, 4 * width), (4 * width,)]


def dense(layer: Sequence[Tensor], x: Tensor) -> Tensor:
    return F.linear(x, layer[0].T, layer[1])


def lstm(layer: Sequence[Tensor], x: Tensor, state: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    state = [part.expand(len(x), -1) for part in state]
    return torch.lstm_cell(x, state, layer[0].T, layer[1].T, layer[2], torch.zeros_like(layer[2]))


def one_hot(classes: Iterable[int], count: int) -> Tensor:
    return F.one_hot(torch.tensor(list(classes)), count).double()


def transfer() -> None:
    model = leaves(10, *lstm_shapes(5, 4), *dense_shapes(4, 5))
    text = [0, 3, 1, 4, 4, 2, 0]
    inputs, targets = ([one_hot([c], 5).requires_grad_() for c in t] for t in (text[:-1], text[1:]))
    state, loss = (torch.zeros(1, 4), torch.zeros(1, 4)), torch.tensor(0.0)
    for x, y in zip(inputs, targets, strict=True):
        state = lstm(model[:3], x, state)
        loss = loss + F.cross_entropy(dense(model[3:], state[0]), y)
    show_gradient("transfer", loss, model + inputs + targets)


def pullbacks() -> None:
    activations: dict[str, Callable[[Tensor], Tensor]] = {
        "swish": F.silu,
        "tanh": torch.tanh,
        "closure": lambda x: torch.where(x > 0, x * torch.cos(x), 0.7 * torch.expm1(x)),
    }
    for name, activation in activations.items():
        *layer, x = inputs = leaves(20, *dense_shapes(3, 4), (2, 3))
        y = activation(dense(layer, x))
        for order in (2, 3):
            (y,) = torch.autograd.grad(y, x, y, create_graph=True)
            slopes = torch.autograd.grad(y, inputs, noise(29, (2, 3)), retain_graph=True)
            show(f"{name}/{order}", [y, *slopes])


def chain() -> None:
    shapes = dense_shapes(728, 128) + lstm_shapes(128, 256) + lstm_shapes(256, 128)
    model = leaves(30, *shapes, *dense_shapes(128, 10), (256,), (256,), (128,), (128,))
    x, y = noise(50, (100, 728)), one_hot((7 * n % 10 for n in range(100)), 10)
    weight = noise(51, (10,)) + 1.5

    def logits() -> Tensor:
        hidden, _ = lstm(model[2:5], torch.sigmoid(dense(model[:2], x)), model[10:12])
        hidden, _ = lstm(model[5:8], hidden, model[12:])
        return dense(model[8:10], hidden)

    show_gradient("chain/weighted", F.cross_entropy(logits(), y, weight), model)
    show_gradient("chain/logits", F.cross_entropy(logits(), y.argmax(1)), model)
    adam, losses = torch.optim.Adam(model, lr=1e-3), []
    for _ in range(4):
        adam.zero_grad()
        losses.append(F.cross_entropy(logits(), y, weight))
        losses[-1].backward()
        adam.step()
    show("chain/adam", [torch.stack(losses), *model])


def spectra() -> None:
    cases: list[tuple[Shape, Shape]] = [
        ((3,), (0,)),
        ((4,), (0,)),
        ((16,), (0,)),
        ((3, 4), (0,)),
        ((4, 5), (0, 1)),
        ((2, 3, 4), (0, 1, 2)),
    ]
    for name, transform in (("fft", torch.fft.fftn), ("rfft", torch.fft.rfftn)):
        for n, (shape, axes) in enumerate(cases):
            x = noise(60, shape).float().double().requires_grad_()
            show_gradient(f"{name}/{n}", transform(x, dim=axes).abs().sum(), [x])


def sequence() -> None:
    model = leaves(70, (6, 3), *lstm_shapes(3, 4))
    layer = torch.nn.LSTM(3, 4)
    weights = (model[1].T, model[2].T, model[3], torch.zeros(16))
    names = (name for name, _ in layer.named_parameters())
    embedded = F.embedding(torch.tensor([[0, 5], [2, 2], [5, 1]]), model[0])
    parameters = dict(zip(names, weights, strict=True))
    outputs, (_, cell) = torch.func.functional_call(layer, parameters, embedded)
    show_gradient("sequence", F.mse_loss(outputs, noise(79, (3, 2, 4))) + cell.sum(), model)


def optimizers() -> None:
    makers: dict[str, Callable[[list[Tensor]], torch.optim.Optimizer]] = {
        "sgd": torch.optim.SGD,
        "momentum": lambda model: torch.optim.SGD(model, momentum=0.8),
        "adam": torch.optim.Adam,
        "tuned": lambda model: torch.optim.Adam(model, betas=(0.0, 0.9), eps=0.01),
    }
    for name, make in makers.items():
        x = noise(80, (3,)).requires_grad_()
        z = torch.view_as_complex(noise(81, (3, 2))).requires_grad_()
        optimizer = make([x, z])
        for step in range(1, 6):
            optimizer.zero_grad()
            optimizer.param_groups[0]["lr"] = 0.1 / step
            (x * z * z - 1).abs().square().sum().backward()
            optimizer.step()
        show(name, [x, z])


if __name__ == "__main__":
    torch.set_default_dtype(torch.float64)
    for program in (transfer, pullbacks, chain, spectra, sequence, optimizers):
        program()
