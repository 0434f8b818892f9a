"""Ops that read and write at positions which a tensor holds. That they are in range is checked by `conditions.py`."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
import torch
from jax import lax

from ttc.frontends.torch.aten.elementwise import Operand, as_type
from ttc.frontends.torch.aten.registry import Array, Spec, lowers
from ttc.frontends.torch.steps import is_constant

Index = Array | np.ndarray
_MAX_SLICES = 4


def _positions(index: Index) -> Any:
    return index if index.dtype in (bool, np.int32) else index.astype(np.int32)


def _along(dim: int, rank: int, index: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * (dim % rank), index)


def take(x: Array, dim: int, index: Index) -> Array:
    """Known positions become slices or a broadcast where they can, which the device does faster than a gather."""
    x, dim = jnp.asarray(x), dim % x.ndim
    if isinstance(index, np.ndarray) and index.size:
        if index.max() >= x.shape[dim] or index.min() < -x.shape[dim]:
            raise IndexError(f"positions {index.min()} to {index.max()} are out of range for a size of {x.shape[dim]}")
        line, shape = index.reshape(-1) % x.shape[dim], (*x.shape[:dim], *index.shape, *x.shape[dim + 1 :])
        step = int(line[1] - line[0]) if line.size > 1 else 1
        if step > 0 and (np.diff(line) == step).all():
            return lax.slice_in_dim(x, int(line[0]), int(line[-1]) + 1, step, dim).reshape(shape)
        if np.array_equal(line, np.arange(x.shape[dim]).repeat(line.size // x.shape[dim])):
            return jnp.repeat(x, line.size // x.shape[dim], dim).reshape(shape)
        if len(runs := np.split(line, np.flatnonzero(np.diff(line) != 1) + 1)) <= _MAX_SLICES:
            return lax.concatenate([take(x, dim, run) for run in runs], dim).reshape(shape)
        index = line.reshape(index.shape)
    return x.at[_along(dim, x.ndim, _positions(index))].get(mode="promise_in_bounds", wrap_negative_indices=False)


@lowers("embedding", reads_constants=True)
def embedding(out: Spec, table: Array, index: Index, *for_gradients: Any) -> Array:
    return take(table, 0, index)


@lowers("embedding_dense_backward", when=lambda *args: not args[4])
def embedding_backward(out: Spec, gradient: Array, index: Array, rows: int, padding: int, by_frequency: bool) -> Array:
    gradient = jnp.where((index == padding)[..., None], 0, gradient) if padding >= 0 else gradient
    return jnp.zeros(out.shape, out.dtype).at[_positions(index)].add(gradient, wrap_negative_indices=False)


@lowers("index_select", reads_constants=True)
def index_select(out: Spec, x: Array, dim: int, index: Index) -> Array:
    return take(jnp.atleast_1d(x), dim, index.reshape(-1)).reshape(out.shape)


def _subscript(indices: Sequence[Index | None]) -> tuple[Any, ...]:
    return tuple(slice(None) if index is None else _positions(index) for index in indices)


def _lines(indices: Sequence[Index | None]) -> dict[int, np.ndarray] | None:
    """The positions in each dimension, where neighbouring constant indices choose every combination of them."""
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    if any(not isinstance(index, np.ndarray) or index.dtype == bool or not index.size for index in given.values()):
        return None
    rank = max(index.ndim for index in given.values())
    varying = [
        [rank - index.ndim + axis for axis, size in enumerate(index.shape) if size > 1] for index in given.values()
    ]
    axes = [axis for own in varying for axis in own]
    is_grid = max(given) - min(given) == len(given) - 1 and axes == sorted(set(axes))
    return {dim: np.reshape(index, -1) for dim, index in given.items()} if is_grid else None


@lowers("index.Tensor", "_unsafe_index.Tensor", reads_constants=True)
def index(out: Spec, x: Array, indices: Sequence[Index | None]) -> Array:
    if not (lines := _lines(indices)):
        return jnp.asarray(x).at[_subscript(indices)].get(mode="promise_in_bounds")
    for dim, line in lines.items():
        x = take(x, dim, line)
    return x.reshape(out.shape)


@lowers("index_copy", reads_constants=True)
def index_copy(out: Spec, x: Array, dim: int, index: Index, source: Array) -> Array:
    x, source = (jnp.atleast_1d(as_type(jnp.asarray(operand), out.dtype)) for operand in (x, source))
    index = _positions(index).reshape(-1)
    if index.size == 1 or (isinstance(index, np.ndarray) and index.size and (np.diff(index) == 1).all()):
        updated = lax.dynamic_update_slice_in_dim(x, source, index[0], dim % x.ndim, allow_negative_indices=False)
    else:
        updated = x.at[_along(dim, x.ndim, index)].set(source, wrap_negative_indices=False)
    return updated.reshape(out.shape)


def _has_plain_indices(x: torch.Tensor, indices: Sequence[torch.Tensor | None], *rest: Any) -> bool:
    """A mask may stand alone, or be a constant."""
    given = [index for index in indices if index is not None]
    return not any(
        index.dtype == torch.uint8 or (index.dtype == torch.bool and len(given) > 1 and not is_constant(index))
        for index in given
    )


@lowers("index_put", "_unsafe_index_put", reads_constants=True, when=_has_plain_indices)
def index_put(out: Spec, x: Array, indices: Sequence[Index | None], values: Array, accumulate: bool = False) -> Array:
    x, values = (as_type(jnp.asarray(operand), out.dtype) for operand in (x, values))
    given = [(dim, index) for dim, index in enumerate(indices) if index is not None]
    dim, first = given[0]
    if len(given) == 1 and first.dtype == bool and not isinstance(first, np.ndarray):
        return _put_where(x, dim, first, values, accumulate)
    if len(given) == 1 and first.dtype != bool and first.ndim == 1 and not accumulate:
        source = jnp.broadcast_to(
            _without_leading_ones(values, x.ndim), (*x.shape[:dim], first.size, *x.shape[dim + 1 :])
        )
        return index_copy(out, x, dim, first + (first < 0) * np.int32(x.shape[dim]), source)
    place = x.at[_subscript(indices)]
    return place.add(values) if accumulate else place.set(values)


def _without_leading_ones(x: Array, rank: int) -> Array:
    return x.reshape(x.shape[max(x.ndim - rank, 0) :])


def _put_where(x: Array, dim: int, mask: Array, values: Array, accumulate: bool) -> Array:
    """x[..., mask] = values, where the chosen places take the rows of `values` in turn."""
    flat = x.reshape(*x.shape[:dim], mask.size, *x.shape[dim + mask.ndim :])
    values = _without_leading_ones(values, flat.ndim)
    values = values.reshape((1,) * (flat.ndim - values.ndim) + values.shape)
    if values.shape[dim] == 0:
        return x
    if values.shape[dim] > 1:
        values = take(values, dim, jnp.cumsum(mask.reshape(-1), dtype=np.int32) - 1)
    chosen = mask.reshape(-1, *[1] * (flat.ndim - 1 - dim))
    return jnp.where(chosen, flat + values if accumulate else values, flat).reshape(x.shape)


def _corner(x: Array, shape: Sequence[int], whole: int | None = None) -> Array:
    return lax.slice(x, [0] * x.ndim, [x.shape[d] if d == whole else size for d, size in enumerate(shape)])


@lowers("gather")
def gather(out: Spec, x: Array, dim: int, index: Array, sparse_grad: bool = False) -> Array:
    if not index.size:
        return jnp.zeros(out.shape, out.dtype)
    x, index = jnp.atleast_1d(x, _positions(index))
    dim %= x.ndim
    others = tuple(d for d in range(x.ndim) if d != dim)
    numbers = lax.GatherDimensionNumbers((), (dim,), (dim,), others, others)
    picked = lax.gather(_corner(x, index.shape, dim), index[..., None], numbers, [1] * x.ndim, mode="promise_in_bounds")
    return picked.reshape(out.shape)


def scatter_along(x: Array, dim: int, index: Array, source: Array, combine: Any = lax.scatter) -> Array:
    others = tuple(d for d in range(x.ndim) if d != dim)
    numbers = lax.ScatterDimensionNumbers((), (dim,), (dim,), others, others)
    corner = combine(_corner(x, index.shape, dim), index[..., None], source, numbers, mode="promise_in_bounds")
    return lax.dynamic_update_slice(x, corner, [np.int32(0)] * x.ndim) if corner.shape != x.shape else corner


_COMBINERS: dict[str | None, Callable[..., Array]] = {
    None: lax.scatter,
    **dict.fromkeys(("add", "sum", "mean"), lax.scatter_add),
    **dict.fromkeys(("multiply", "prod"), lax.scatter_mul),
    "amax": lax.scatter_max,
    "amin": lax.scatter_min,
}


@lowers("scatter", "scatter_reduce")
def scatter(
    out: Spec, x: Array, dim: int, index: Array, source: Operand, reduce: str | None = None, include_self: bool = True
) -> Array:
    if not index.size:
        return x
    x, index, source = jnp.atleast_1d(as_type(x, out.dtype), _positions(index), as_type(source, out.dtype))
    dim %= x.ndim
    source = jnp.broadcast_to(source, index.shape) if source.size == 1 else _corner(source, index.shape)
    if not include_self:
        start = source if reduce in ("amax", "amin") else jnp.full_like(source, reduce == "prod")
        x = scatter_along(x, dim, index, start)
    total = scatter_along(x, dim, index, source, _COMBINERS[reduce])
    if reduce == "mean":
        counts = scatter_along(jnp.full_like(x, include_self), dim, index, jnp.ones_like(source), lax.scatter_add)
        divide = jnp.divide if jnp.issubdtype(x.dtype, jnp.inexact) else jnp.floor_divide
        total = divide(total, jnp.maximum(counts, 1))
    return total.reshape(out.shape)


@lowers("scatter_add")
def scatter_add(out: Spec, x: Array, dim: int, index: Array, source: Array) -> Array:
    return scatter(out, x, dim, index, source, "add")


@lowers("searchsorted.Tensor")
def search_sorted(
    out: Spec, edges: Array, x: Array, out_int32: bool = False, right: bool = False, side: str | None = None, **_: Any
) -> Array:
    """It counts the edges below, so a `sorter` changes nothing."""
    x = jnp.asarray(x)
    edges = edges[..., None, :] if edges.ndim > 1 else edges
    beyond = edges > x[..., None] if right or side == "right" else edges >= x[..., None]
    return jnp.sum(~beyond, -1, np.int32)
