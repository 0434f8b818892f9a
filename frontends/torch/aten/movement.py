"""Ops that copy, view, cut and join tensors."""

import itertools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
import torch
from jax import lax

from ttc.frontends.torch.aten.elementwise import as_type
from ttc.frontends.torch.aten.registry import Array, Ints, Spec, lowers


@lowers("clone", "alias", "detach", "_to_copy", "lift_fresh_copy", "prims.convert_element_type", "prims.view_of")
def same(out: Spec, x: Array, *ignored: Any) -> Array:
    return x


@lowers("copy", "fill.Tensor")
def copy(out: Spec, x: Array, source: Array, non_blocking: bool = False) -> Array:
    return jnp.broadcast_to(as_type(source, out.dtype), out.shape)


@lowers("view.default", "_unsafe_view", "_reshape_alias", "squeeze", "unsqueeze", "prims.split_dim")
@lowers("prims.collapse_view", "prims.squeeze")
def reshape(out: Spec, x: Array, *ignored: Any) -> Array:
    return lax.reshape(x, out.shape)


@lowers("view.dtype", when=lambda x, dtype: x.dtype != torch.int64)
def reinterpret(out: Spec, x: Array, dtype: Any) -> Array:
    return x.view(out.dtype)


@lowers("expand")
def expand(out: Spec, x: Array, size: Ints, implicit: bool = False) -> Array:
    return jnp.broadcast_to(x, out.shape)


@lowers("prims.broadcast_in_dim")
def broadcast_in_dim(out: Spec, x: Array, shape: Ints, dimensions: Ints) -> Array:
    return lax.broadcast_in_dim(x, out.shape, tuple(dimensions))


@lowers("permute")
def permute(out: Spec, x: Array, dims: Ints) -> Array:
    return lax.transpose(x, [dim % x.ndim for dim in dims])


@lowers("transpose.int", "t")
def transpose(out: Spec, x: Array, first: int = 0, second: int = -1) -> Array:
    return jnp.swapaxes(x, first, second) if x.ndim else x


@lowers("flip")
def flip(out: Spec, x: Array, dims: Ints) -> Array:
    return lax.rev(x, [dim % x.ndim for dim in dims]) if x.ndim else x


@lowers("slice.Tensor")
def slice_(out: Spec, x: Array, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> Array:
    span = range(x.shape[dim])[start:end:step]
    return lax.slice_in_dim(x, span.start, max(span.start, span.stop), step, dim % x.ndim)


@lowers("select.int")
def select(out: Spec, x: Array, dim: int, index: int) -> Array:
    return lax.index_in_dim(x, index, dim % x.ndim, keepdims=False)


@lowers("split.Tensor", "split_with_sizes", "unsafe_split.Tensor", "unsafe_split_with_sizes")
def split(out: Spec | Sequence[Spec], x: Array, sizes: int | Ints, dim: int = 0) -> list[Array]:
    edges = [0, *itertools.accumulate(part.shape[dim] for part in (out if isinstance(out, Sequence) else [out]))]
    return [lax.slice_in_dim(x, start, end, 1, dim % x.ndim) for start, end in itertools.pairwise(edges)]


@lowers("cat")
def concatenate(out: Spec, parts: Sequence[Array], dim: int = 0) -> Array:
    filled = [as_type(part, out.dtype) for part in parts if part.size]
    return lax.concatenate(filled, dim % out.ndim) if filled else jnp.zeros(out.shape, out.dtype)


@lowers("repeat")
def repeat(out: Spec, x: Array, repeats: Ints) -> Array:
    return jnp.tile(x, tuple(repeats))


@lowers("constant_pad_nd")
def pad(out: Spec, x: Array, edges: Ints, value: float = 0) -> Array:
    last_first = [(low, high, 0) for low, high in zip(edges[::2], edges[1::2])]
    config = [(0, 0, 0)] * (x.ndim - len(last_first)) + last_first[::-1]
    return lax.pad(as_type(x, out.dtype), as_type(value, out.dtype), config)


def _spread(x: Array, dim: int, span: range, size: int) -> Array:
    """Zeros of `size` along `dim`, with `x` at the positions in `span`."""
    config = [(0, 0, 0)] * x.ndim
    config[dim] = (span.start, size - 1 - span[-1], span.step - 1) if span else (0, size, 0)
    return lax.pad(x, as_type(0, x.dtype), config)


@lowers("slice_backward")
def slice_backward(out: Spec, gradient: Array, sizes: Ints, dim: int, start: int, end: int, step: int) -> Array:
    return _spread(gradient, dim, range(sizes[dim])[start:end:step], sizes[dim])


@lowers("slice_scatter")
def slice_scatter(
    out: Spec, x: Array, source: Array, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Array:
    size, dim = x.shape[dim], dim % x.ndim
    x, source, span = as_type(x, out.dtype), as_type(source, out.dtype), range(size)[start:end:step]
    if step == 1 and span:
        before, after = lax.slice_in_dim(x, 0, span.start, 1, dim), lax.slice_in_dim(x, span.stop, size, 1, dim)
        return concatenate(out, [before, source, after], dim)
    chosen = np.isin(np.arange(size), span).reshape(-1, *[1] * (x.ndim - 1 - dim))
    return jnp.where(chosen, _spread(source, dim, span, size), x)


@lowers("select_scatter")
def select_scatter(out: Spec, x: Array, source: Array, dim: int, index: int) -> Array:
    index %= x.shape[dim]
    return slice_scatter(out, x, jnp.expand_dims(source, dim), dim, index, index + 1)
