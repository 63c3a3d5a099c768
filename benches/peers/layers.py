"""Each peer's own layers behind the same names, with the channels last."""

from typing import Any, Callable


def torch_layers() -> dict[str, Callable]:
    import torch
    from torch.nn import functional as f

    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True

    # These views give PyTorch its channels-last kernels, and copy nothing.
    def channels_first(layer: Callable) -> Callable:
        return lambda x, *rest: layer(x.permute(0, 3, 1, 2), *rest).permute(0, 2, 3, 1)

    def attend(*qkv: Any) -> Any:
        q, k, v = (x.transpose(1, 2) for x in qkv)
        return f.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2)

    def batch_norm(x: Any, weight: Any, bias: Any) -> Any:
        return f.batch_norm(x, None, None, weight, bias, training=True)

    return {
        "batch_norm": channels_first(batch_norm),
        "causal_attention": attend,
        "conv": channels_first(lambda x, w, stride: f.conv2d(x, w, None, stride, w.shape[2] // 2)),
        "gelu": f.gelu,
        "layer_norm": lambda x, weight, bias: f.layer_norm(x, weight.shape, weight, bias),
        "max_pool": channels_first(lambda x: f.max_pool2d(x, 3, 2, 1)),
    }


def jax_layers() -> dict[str, Callable]:
    import jax
    from jax import lax

    def normalise(axes: Any) -> Callable:
        return lambda x, weight, bias: jax.nn.standardize(x, axes, epsilon=1e-5) * weight + bias

    def conv(x: Any, w: Any, stride: int) -> Any:
        padding, layout = [(w.shape[2] // 2,) * 2] * 2, ("NHWC", "OIHW", "NHWC")
        return lax.conv_general_dilated(x, w, (stride, stride), padding, dimension_numbers=layout)

    def max_pool(x: Any) -> Any:
        padding = ((0, 0), (1, 1), (1, 1), (0, 0))
        return lax.reduce_window(x, float("-inf"), lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)

    return {
        "batch_norm": normalise((0, 1, 2)),
        "causal_attention": lambda *qkv: jax.nn.dot_product_attention(*qkv, is_causal=True),
        "conv": conv,
        "gelu": lambda x: jax.nn.gelu(x, approximate=False),
        "layer_norm": normalise(-1),
        "max_pool": max_pool,
    }
