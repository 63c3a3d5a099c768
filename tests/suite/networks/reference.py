"""Prints reference.txt: each case's name, shape and elements, by PyTorch in double precision."""

import numpy as np
import torch
from torch.nn import functional as f


def real(seed, *shape):
    return torch.sin(seed + 0.75 * torch.arange(np.prod(shape), dtype=torch.float64) ** 2).view(
        shape
    )


def show(name, y):
    print(name, " ".join(map(str, y.shape)), " ".join(map(repr, y.flatten().tolist())), sep="|")


def last(name, layer, x, *rest, **options):
    """Applies a layer to an array whose channels are last."""
    show(name, layer(x.movedim(-1, 1), *rest, **options).movedim(1, -1))


line, image, volume = real(0, 2, 40, 2), real(1, 2, 6, 7, 4), real(2, 1, 4, 3, 5, 2)
last("long", f.conv1d, line, real(3, 1, 2, 18), stride=3, dilation=2, padding=1)
last("plain", f.conv2d, image, real(4, 2, 4, 3, 3), padding=1)
last("strided", f.conv2d, image, real(5, 2, 2, 2, 3), None, (2, 3), (0, 2), (2, 1), 2)
last("depthwise", f.conv2d, image, real(6, 8, 1, 3, 2), stride=3, groups=4)
last("same", f.conv3d, volume, real(7, 1, 2, 2, 3, 4), padding="same")
last(
    "transposed", f.conv_transpose2d, image[:1, :2, :3], real(8, 4, 1, 3, 2), None, 2, 1, (1, 0), 2
)
last("max", f.max_pool2d, image, 3, 2, 1, ceil_mode=True)
last("dilated max", f.max_pool3d, volume, 2, 1, 0, (2, 1, 3))
last("mean", f.avg_pool2d, image, (3, 2), 2, 1, ceil_mode=True, count_include_pad=False)
last("linear", f.interpolate, image[:1], (9, 3), mode="bilinear")
last("nearest", f.interpolate, volume, (3, 4, 2), mode="nearest-exact")

x, weight, bias = real(0, 2, 3, 4), real(1, 4), real(2, 4)
show("layer norm", f.layer_norm(x, [4], weight, bias))
show("rms norm", f.rms_norm(x, [4], weight, 1e-6))
mean, variance = torch.zeros_like(bias), torch.ones_like(bias)
last("batch norm", f.batch_norm, x, mean, variance, weight, bias, True)
last("batch norm later", f.batch_norm, x, mean, variance, weight, bias)

heads = torch.nn.MultiheadAttention(4, 2, batch_first=True, dtype=torch.float64)
heads.in_proj_weight.data = torch.cat([real(seed, 4, 4).T for seed in (3, 4, 5)])
heads.out_proj.weight.data = real(6, 4, 4).T
context, hidden = real(7, 2, 5, 4), real(8, 2, 3, 5) > 0.3
show("heads", heads(x, context, context, attn_mask=hidden.repeat_interleave(2, 0))[0])
show("biased", f.scaled_dot_product_attention(x, context, context.cos(), real(8, 3, 5)))

classes = torch.tensor([1, -100, 3, 0, -100, 3])
show("smoothed", f.cross_entropy(3 * x.view(6, 4), classes, label_smoothing=0.2))
show("binary", f.binary_cross_entropy_with_logits(30 * x, real(3, 2, 3, 4).abs()))

point = x.clone().requires_grad_()
adamw = torch.optim.AdamW([point], lr=0.1, weight_decay=0.3)
for _ in range(3):
    adamw.zero_grad()
    point.pow(3).sum().backward()
    adamw.step()
show("adamw", point)
