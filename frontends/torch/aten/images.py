"""Convolution and pooling, over one to three dimensions, and their gradients."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ttc.frontends.arguments import with_defaults
from ttc.frontends.torch.aten.elementwise import roomy
from ttc.frontends.torch.aten.indexing import scatter_along, take
from ttc.frontends.torch.aten.reductions import widened
from ttc.frontends.torch.aten.registry import Array, Ints, Spec, lowers


def _each(values: Ints | int, rank: int) -> tuple[int, ...]:
    values = [values] if isinstance(values, int) else values
    return tuple(values) * (rank // len(values))


def _gradient(forward: Callable[[Array], Array], x: Array | Spec, gradient: Array) -> Array:
    """Of a linear function."""
    return jax.linear_transpose(forward, x)(gradient)[0]


@lowers("convolution")
def convolution(out: Spec | None, x: Array, weight: Array, bias: Array | None, *geometry: Any) -> Array:
    rank = x.ndim - 2
    strides, padding, dilations, transposed, extra, groups = geometry[:6]
    strides, padding, dilations = (_each(values, rank) for values in (strides, padding, dilations))
    if rank == 1:  # as the device will, so that the bias stays next to the product
        planar = (1, *strides), (0, *padding), (1, *dilations), transposed, (0, *extra), groups
        return jnp.squeeze(convolution(None, jnp.expand_dims(x, 2), jnp.expand_dims(weight, 2), bias, *planar), 2)
    if transposed:
        grouped = jnp.swapaxes(weight.reshape(groups, -1, *weight.shape[1:]), 1, 2)
        kernel = jnp.flip(grouped.reshape(-1, *grouped.shape[2:]), range(2, x.ndim))
        reach = [step * (size - 1) - edge for step, size, edge in zip(dilations, weight.shape[2:], padding)]
        edges = [(edge, edge + more) for edge, more in zip(reach, _each(extra, rank))]
        y = lax.conv_general_dilated(x, kernel, (1,) * rank, edges, strides, dilations, feature_group_count=groups)
    else:
        edges = [(edge, edge) for edge in padding]
        y = lax.conv_general_dilated(x, weight, strides, edges, None, dilations, feature_group_count=groups)
    return y if bias is None else jnp.moveaxis(jnp.moveaxis(y, 1, -1) + bias, -1, 1)  # the device has channels last


@lowers("convolution_backward")
def convolution_backward(out: Any, gradient: Array, x: Array, weight: Array, sizes: Any, *rest: Any) -> Sequence[Any]:
    *geometry, wanted = rest
    return [
        _gradient(lambda x: convolution(None, x, weight, None, *geometry), x, gradient) if wanted[0] else None,
        _gradient(lambda w: convolution(None, x, w, None, *geometry), weight, gradient) if wanted[1] else None,
        jnp.sum(gradient, (0, *range(2, gradient.ndim))) if wanted[2] else None,
    ]


@dataclass(frozen=True)
class _Window:
    """Over the last dimensions. `edges` reach as far as the last window does, which `ceil_mode` may move out."""

    sizes: Ints
    strides: Ints
    dilations: Ints
    edges: Sequence[tuple[int, int]]

    @classmethod
    def of(cls, rank: int, x: Ints, y: Ints, *given: Ints | int) -> _Window:
        sizes, strides, padding, dilations = (_each(values or given[0], rank) for values in given)
        edges = [
            (low, max((count - 1) * stride + (size - 1) * dilation + 1 - low - length, 0))
            for length, count, size, stride, low, dilation in zip(
                x[-rank:], y[-rank:], sizes, strides, padding, dilations
            )
        ]
        return cls(sizes, strides, dilations, edges)

    def reduce(self, x: Array, initial: float, combine: Callable[[Array, Array], Array]) -> Array:
        ones = (1,) * (x.ndim - len(self.sizes))
        sizes, strides, dilations = ((*ones, *values) for values in (self.sizes, self.strides, self.dilations))
        edges = [(0, 0)] * len(ones) + list(self.edges)
        return lax.reduce_window(x, np.array(initial, x.dtype), combine, sizes, strides, edges, None, dilations)

    def positions(self, shape: Ints, counts: Ints) -> list[np.ndarray]:
        """For each dimension, [offset in a window, window]: the position read, or the nearest that the window has."""
        lines = []
        for length, count, size, stride, dilation, (low, _) in zip(shape, counts, *vars(self).values()):
            line = np.arange(size)[:, None] * dilation + np.arange(count) * stride - low
            inside = (line >= 0) & (line < length)
            lines.append(np.clip(line, np.where(inside, line, length).min(0), np.where(inside, line, 0).max(0)))
        return lines


def _lowest(dtype: Any) -> float:
    return -math.inf if jnp.issubdtype(dtype, jnp.floating) else jnp.iinfo(dtype).min


def _first_largest(x: Array, lines: Sequence[np.ndarray]) -> tuple[Array, Array]:
    """Each window's maximum and its position in the flattened image, found along one dimension after the other."""
    rank = len(lines)
    places = jnp.broadcast_to(jnp.arange(math.prod(x.shape[-rank:]), dtype=np.int32).reshape(x.shape[-rank:]), x.shape)
    for dim, offsets in reversed(list(enumerate(lines, x.ndim - rank))):
        best, best_places = take(x, dim, offsets[0]), take(places, dim, offsets[0])
        for line in offsets[1:]:
            candidate = take(x, dim, line)
            wins = (candidate > best) | (candidate != candidate)
            best, best_places = jnp.where(wins, candidate, best), jnp.where(wins, take(places, dim, line), best_places)
        x, places = best, best_places
    return x, places


def _max_pool(
    rank: int, out: Sequence[Spec], x: Array, size: Ints, stride: Ints = (), padding: Ints = (0,), *rest: Any
) -> tuple[Array, Array]:
    window = _Window.of(rank, x.shape, out[0].shape, size, stride, padding, rest[0] if rest else 1)
    lines = window.positions(x.shape[-rank:], out[0].shape[-rank:])
    return window.reduce(x, _lowest(x.dtype), lax.max), _first_largest(x, lines)[1]


def _max_pool_backward(rank: int, out: Spec, gradient: Array, x: Array, *rest: Any) -> Array:
    images = math.prod(x.shape[:-rank])
    zeros, places = jnp.zeros(x.shape, x.dtype).reshape(images, -1), rest[-1].reshape(images, -1).astype(np.int32)
    return scatter_along(zeros, 1, places, gradient.reshape(images, -1), lax.scatter_add).reshape(x.shape)


def _average_pool(
    rank: int, out: Spec, x: Array, size: Ints, stride: Ints = (), padding: Ints = (0,), *rest: Any
) -> Array:
    _, count_padding, divisor = with_defaults(rest, (False, True, None))
    window, counts = _Window.of(rank, x.shape, out.shape, size, stride, padding, 1), np.ones((), int)
    for length, count, extent, step, (low, _) in zip(
        x.shape[-rank:], out.shape[-rank:], window.sizes, window.strides, window.edges
    ):
        starts, margin = np.arange(count) * step - low, low if count_padding else 0
        counts = np.multiply.outer(counts, np.minimum(starts + extent, length + margin) - np.maximum(starts, -margin))
    divisors = divisor or (counts.item(0) if (counts == counts.item(0)).all() else counts)
    totals = window.reduce(x.astype(roomy(out.dtype)), 0, lax.add)
    return lax.div(totals, jnp.broadcast_to(jnp.asarray(divisors, totals.dtype), totals.shape)).astype(out.dtype)


def _adaptive_spans(length: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    return np.arange(count) * length // count, -(np.arange(1, count + 1) * -length // count)


def _adaptive_lines(x: Array, counts: Ints) -> list[np.ndarray]:
    spans = itertools.starmap(_adaptive_spans, zip(x.shape[-len(counts) :], counts))
    return [np.minimum(starts + np.arange((ends - starts).max())[:, None], ends - 1) for starts, ends in spans]


def _adaptive_max_pool(rank: int, out: Sequence[Spec], x: Array, size: Ints) -> tuple[Array, Array]:
    return _first_largest(x, _adaptive_lines(x, out[0].shape[-rank:]))


def _adaptive_average_pool(rank: int, out: Spec, x: Array, size: Any = None) -> Array:
    lengths, counts = x.shape[-rank:], out.shape[-rank:]
    if all(length % count == 0 for length, count in zip(lengths, counts)):
        return _average_pool(rank, out, x, [length // count for length, count in zip(lengths, counts)])
    wide = widened(x).dtype
    for dim, length, count in zip(range(-rank, 0), lengths, counts):
        starts, ends = _adaptive_spans(length, count)
        places = np.arange(length)[:, None]
        windows = ((starts <= places) & (places < ends)).astype(x.dtype)
        totals = jnp.matmul(jnp.moveaxis(x, dim, -1), windows, precision="highest", preferred_element_type=wide)
        x = jnp.moveaxis(totals / (ends - starts).astype(wide), -1, dim)
    return x.astype(out.dtype)


def _pool_backward(pool: Callable[..., Array], rank: int, out: Spec, gradient: Array, x: Array, *rest: Any) -> Array:
    return jax.vjp(lambda x: pool(rank, gradient, x, *rest), x)[1](gradient)[0]


_POOLS: dict[str, Callable[..., Any]] = {
    "max_pool{}d_with_indices": _max_pool,
    "max_pool{}d_with_indices_backward": _max_pool_backward,
    "adaptive_max_pool{}d": _adaptive_max_pool,
    "adaptive_max_pool{}d_backward": _max_pool_backward,
    "avg_pool{}d": _average_pool,
    "avg_pool{}d_backward": functools.partial(_pool_backward, _average_pool),
    "_adaptive_avg_pool{}d": _adaptive_average_pool,
    "_adaptive_avg_pool{}d_backward": functools.partial(_pool_backward, _adaptive_average_pool),
}
for _rank in (2, 3):
    for _name, _rule in _POOLS.items():
        lowers(_name.format(_rank))(functools.partial(_rule, _rank))
