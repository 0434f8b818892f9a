"""The definitions, in NumPy, of the TTIR ops that the host never has to run. They keep their operands' precision."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import special

from ttc.runtime.hardware.tensors import Shape
from ttc.runtime.host import reductions

Array = np.ndarray

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": lambda input: np.maximum(input, 0),
    "sigmoid": special.expit,
    "silu": lambda input: input * special.expit(input),
    "gelu": lambda input: input * special.ndtr(input),
    "gelu_tanh": lambda input: input / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (input + 0.044715 * input**3))),
}


def _finish(product: Array, bias: Array | None, activation: str | None) -> Array:
    total = product if bias is None else product + bias
    return _ACTIVATIONS[activation](total) if activation else total


def linear(
    a: Array, b: Array, transpose_a: bool, transpose_b: bool, bias: Array | None = None, activation: str | None = None
) -> Array:
    return _finish(reductions.matmul(a, b, transpose_a, transpose_b), bias, activation)


def _taps(
    image: Array, window: Shape, stride: Shape, padding: Shape, dilation: Shape = (1, 1), fill: float = 0
) -> Iterator[Array]:
    """What each place of a window sees as the window slides, row by row."""
    padded = np.pad(image, [(0, 0), padding[:2], padding[2:], (0, 0)], constant_values=fill)
    extent = [(size - 1) * step + 1 for size, step in zip(window, dilation)]
    windows = np.lib.stride_tricks.sliding_window_view(padded, tuple(extent), (1, 2))[:, :: stride[0], :: stride[1]]
    return (windows[..., row * dilation[0], column * dilation[1]] for row, column in np.ndindex(*window))


def conv2d(input: Array, weight: Array, groups: int, bias: Array | None = None, **geometry: Any) -> Array:
    activation = geometry.pop("activation", None)
    out, channels, *window = weight.shape
    weights = weight.reshape(groups, out // groups, channels, -1).transpose(3, 0, 2, 1).copy()
    total: Any = 0
    for tap, matrices in zip(_taps(input, tuple(window), **geometry), weights):
        total = total + tap.reshape(-1, groups, channels).swapaxes(0, 1) @ matrices
    return _finish(total.swapaxes(0, 1).reshape(-1, out), bias, activation)


def max_pool2d(input: Array, kernel: Shape, stride: Shape, padding: Shape) -> Array:
    lowest = -np.inf if input.dtype.kind == "f" else input.min()
    return np.maximum.reduce(list(_taps(input, kernel, stride, padding, fill=lowest)))


def avg_pool2d(input: Array, kernel: Shape, stride: Shape, padding: Shape, divisor: int) -> Array:
    return np.add.reduce(list(_taps(input, kernel, stride, padding))) / divisor


def rms_norm(input: Array, epsilon: float, weight: Array | float = 1, bias: Array | float = 0) -> Array:
    return input / np.sqrt(np.square(input).mean(-1, keepdims=True) + epsilon) * weight + bias


def layer_norm(input: Array, **others: Any) -> Array:
    return rms_norm(input - input.mean(-1, keepdims=True), **others)


def split_heads(input: Array, num_heads: int, num_kv_heads: int) -> list[Array]:
    heads = input.reshape(*input.shape[:2], num_heads + 2 * num_kv_heads, -1).swapaxes(1, 2)
    return np.split(heads, [num_heads, num_heads + num_kv_heads], axis=1)


def rotary_embedding(input: Array, cos: Array, sin: Array) -> Array:
    first, second = np.split(input, 2, axis=-1)
    return input * cos + np.concatenate([-second, first], -1) * sin


def attention(
    query: Array, key: Array, value: Array, scale: float, is_causal: bool, attention_mask: Array | float = 0
) -> Array:
    key, value = (x.repeat(query.shape[1] // x.shape[1], axis=1) for x in (key, value))
    scores = query @ key.swapaxes(-1, -2) * scale + attention_mask
    if is_causal:
        scores = np.where(np.tri(scores.shape[-2], scores.shape[-1], dtype=np.bool_), scores, -np.inf)
    return special.softmax(scores, -1) @ value


def update_slice(input: Array, patch: Array, start: Array, dim: int) -> Array:
    result, begin = input.copy(), int(start.item())
    result[(slice(None),) * dim + (slice(begin, begin + patch.shape[dim]),)] = patch
    return result


# Each takes an op's operands and attributes by name. Its result may have any shape with the right elements in order.
KERNELS: dict[str, Callable[..., Any]] = {
    **{f"ttir.{name}": _ACTIVATIONS[name] for name in ("silu", "gelu", "gelu_tanh")},
    "ttir.linear": linear,
    "ttir.conv2d": conv2d,
    "ttir.max_pool2d": max_pool2d,
    "ttir.avg_pool2d": avg_pool2d,
    "ttir.softmax": lambda input, dimension, numericStable: special.softmax(input, dimension),
    "ttir.log_softmax": lambda input, dimension: special.log_softmax(input, dimension),
    "ttir.layer_norm": layer_norm,
    "ttir.rms_norm": rms_norm,
    "ttir.split_query_key_value_and_split_heads": split_heads,
    "ttir.concatenate_heads": lambda input: input.swapaxes(1, 2),
    "ttir.rotary_embedding": rotary_embedding,
    "ttir.scaled_dot_product_attention": attention,
    "ttir.update_slice": update_slice,
    "ttir.update_cache": lambda cache, input, update_index: update_slice(cache, input, update_index, 2),
}
