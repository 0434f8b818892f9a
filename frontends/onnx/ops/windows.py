"""Convolutions and pools, over any number of dimensions, with channels first."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import ml_dtypes
import numpy as np
from jax import lax

from ttc.frontends.onnx.checks import require_positions
from ttc.frontends.onnx.node import Array, Node, along, is_float, translates, widened

_AUTO_PAD = {name: name for name in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")} | {"": "NOTSET"}


def _halves(total: int, mode: str) -> tuple[int, int]:
    return (total // 2, total - total // 2) if mode == "SAME_UPPER" else (total - total // 2, total // 2)


@dataclass(frozen=True)
class Window:
    sizes: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    padding: Sequence[tuple[int, int]]

    @classmethod
    def given(cls, node: Node, sizes: Sequence[int]) -> Window:
        rank = len(sizes)
        pads = node.get("pads") or [0] * 2 * rank
        strides, dilations = (node.get(name) or [1] * rank for name in ("strides", "dilations"))
        return cls(sizes, strides, dilations, list(zip(pads[:rank], pads[rank:], strict=True)))

    @classmethod
    def over(cls, node: Node, image: Sequence[int], sizes: Sequence[int]) -> Window:
        window, mode = cls.given(node, sizes), node.choice("auto_pad", _AUTO_PAD, "NOTSET")
        if mode != "NOTSET":
            totals = [(-(-n // stride) - 1) * stride + span - n for n, stride, span in window.each(image)]
            window = dataclasses.replace(window, padding=[_halves(max(t, 0) * (mode != "VALID"), mode) for t in totals])
        return window

    def each(self, image: Sequence[int]) -> Iterator[tuple[int, int, int]]:
        """For each dimension: the image's size, the stride, and how far a window reaches."""
        spans = [(size - 1) * dilation + 1 for size, dilation in zip(self.sizes, self.dilations, strict=True)]
        return zip(image, self.strides, spans, strict=True)

    def rounded_up(self, image: Sequence[int]) -> Window:
        """With room for a last window that overhangs, unless it would start in the padding."""
        padding = []
        for (size, stride, span), (low, high) in zip(self.each(image), self.padding):
            last = -(-(size + low + high - span) // stride) * stride
            padding.append((low, max(high, last + span - size - low) if last < size + low else high))
        return dataclasses.replace(self, padding=padding)

    def reduce(self, x: Array, start: float, combine: Callable[..., Array]) -> Array:
        sizes, strides, dilations = ((1, 1, *values) for values in (self.sizes, self.strides, self.dilations))
        padding = [(0, 0), (0, 0), *self.padding]
        return lax.reduce_window(x, np.array(start, x.dtype), combine, sizes, strides, padding, None, dilations)

    def slices(self, padded: Sequence[int]) -> Iterator[tuple[slice, ...]]:
        """For each place in the window, what all windows read there."""
        for offsets in itertools.product(*map(range, self.sizes)):
            starts = [offset * dilation for offset, dilation in zip(offsets, self.dilations)]
            yield tuple(slice(s, s + n - span + 1, stride) for s, (n, stride, span) in zip(starts, self.each(padded)))


def convolve(node: Node, x: Array, kernel: Array) -> Array:
    node.ignore("kernel_shape")
    window = Window.over(node, x.shape[2:], kernel.shape[2:])
    return lax.conv_general_dilated(
        x, kernel, window.strides, window.padding, None, window.dilations, None, node.get("group", 1)
    )


def with_bias(x: Array, bias: Array | None) -> Array:
    return x if bias is None else x + along(bias, 1, x.ndim)


@translates("Conv")
def convolution(node: Node, x: Array, kernel: Array, bias: Array | None = None) -> Array:
    return with_bias(convolve(node, x, kernel), bias)


@translates("ConvTranspose")
def transposed_convolution(node: Node, x: Array, kernel: Array, bias: Array | None = None) -> Array:
    node.ignore("kernel_shape")
    image, groups, mode = x.shape[2:], node["group"], node.choice("auto_pad", _AUTO_PAD)
    window, extras = Window.given(node, kernel.shape[2:]), node.get("output_padding") or [0] * len(image)
    wanted = node.get("output_shape") or (mode.startswith("SAME") and np.multiply(image, window.strides).tolist())
    edges = []
    for d, (size, stride, span) in enumerate(window.each(image)):
        low, high = window.padding[d]
        if wanted:
            total = (size - 1) * stride + span + extras[d] - wanted[d - len(image)]
            low, high = _halves(total, mode) if total >= 0 else (0, total)
        edges.append((span - 1 - low, span - 1 - high + extras[d]))
    kernel = (
        kernel.reshape(groups, -1, *kernel.shape[1:]).swapaxes(1, 2).reshape(-1, x.shape[1] // groups, *window.sizes)
    )
    kernel = lax.rev(kernel, range(2, x.ndim))
    result = lax.conv_general_dilated(
        x, kernel, [1] * len(image), edges, window.strides, window.dilations, None, groups
    )
    return with_bias(result, bias)


def _pool_windows(node: Node, x: Array) -> tuple[Window, Window]:
    """As the node pads, and as it slides."""
    window = Window.over(node, x.shape[2:], node["kernel_shape"])
    rounds_up = node.get("ceil_mode") and node.choice("auto_pad", _AUTO_PAD) == "NOTSET"
    return window, window.rounded_up(x.shape[2:]) if rounds_up else window


@translates("MaxPool")
def max_pool(node: Node, x: Array) -> Array | tuple[Array, Array]:
    window, by_columns = _pool_windows(node, x)[1], node.get("storage_order")
    lowest = -np.inf if is_float(x) else ml_dtypes.iinfo(x.dtype).min
    result = window.reduce(x, lowest, lax.max)
    if not node.wants(1):
        return result
    area = math.prod(x.shape[2:])
    places = np.arange(area, dtype=np.int32).reshape(x.shape[2:], order="F" if by_columns else "C")
    places = np.pad(places, window.padding, constant_values=-1)
    padded = jnp.pad(x, [(0, 0), (0, 0), *window.padding])
    found: Any = 0
    for where in reversed(list(window.slices(places.shape))):
        found = jnp.where((padded[:, :, *where] == result) & (places[where] >= 0), places[where], found)
    starts = np.arange(0, x.size, area, dtype=np.int32).reshape(*x.shape[:2], *[1] * places.ndim)
    return result, (found + starts).astype(np.int64)


@translates("AveragePool")
def average_pool(node: Node, x: Array) -> Array:
    padded, window = _pool_windows(node, x)
    counted = np.pad(np.ones(x.shape[2:]), padded.padding, constant_values=node.get("count_include_pad", 0))
    counted = np.pad(counted, np.subtract(window.padding, padded.padding))
    counts = functools.reduce(np.add, (counted[where] for where in window.slices(counted.shape)))
    wide = widened(x) if x.dtype == np.float16 else x  # a window's sum may pass its largest value
    divisor = float(counts.flat[0]) if (counts == counts.flat[0]).all() else counts.astype(wide.dtype)
    return (window.reduce(wide, 0, lax.add) / divisor).astype(x.dtype)


@translates("LpPool")
def norm_pool(node: Node, x: Array) -> Array:
    total = _pool_windows(node, x)[1].reduce(abs(widened(x)) ** node["p"], 0, lax.add)
    return (total ** (1 / node["p"])).astype(x.dtype)


@translates("MaxUnpool")
def max_unpool(node: Node, x: Array, places: Array) -> Array:
    window = Window.given(node, node["kernel_shape"])
    image = [
        (n - 1) * stride + span - sum(edges)
        for (n, stride, span), edges in zip(window.each(x.shape[2:]), window.padding)
    ]
    shape = [*x.shape[:2], *image]
    if node.known(2, default=shape) != shape:  # ONNX's reference and onnxruntime count the places differently then
        raise node.refuse("is not supported with an output shape of its own")
    require_positions(places, math.prod(shape))
    return jnp.zeros(math.prod(shape), x.dtype).at[places.astype(np.int32).ravel()].set(x.ravel()).reshape(shape)


@translates("Col2Im")
def columns_to_image(node: Node, x: Array) -> Array:
    image, window = node.known(1), Window.given(node, node.known(2))
    padded = [size + sum(edges) for size, edges in zip(image, window.padding)]
    counts = [(size - span) // stride + 1 for size, stride, span in window.each(padded)]
    blocks, parts = x.reshape(x.shape[0], -1, math.prod(window.sizes), *counts), []
    for index, where in enumerate(window.slices(padded)):
        edges = [
            (part.start - low, size + low - part.start - (count - 1) * part.step - 1, part.step - 1)
            for part, size, count, (low, _) in zip(where, image, counts, window.padding)
        ]
        parts.append(lax.pad(blocks[:, :, index], jnp.zeros((), x.dtype), [(0, 0, 0), (0, 0, 0), *edges]))
    return functools.reduce(jnp.add, parts)
