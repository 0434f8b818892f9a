"""Ops that read or write at positions that a tensor holds."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from ttc.frontends.checks import Failure, within
from ttc.frontends.onnx.checks import check, require_lengths, require_positions
from ttc.frontends.onnx.node import Array, Node, along, axis_of, is_float, translates

_REDUCTIONS = {"none": "set", "add": "add", "mul": "multiply", "max": "max", "min": "min"}


def _positions(indices: Array, size: int) -> Array:
    """In 32 bits, which the chip has; negative ones count from the end."""
    require_positions(indices, size, from_end=True)
    indices = indices.astype(np.int32)
    return jnp.where(indices < 0, indices + size, indices)


@translates("Gather")
def gather(node: Node, x: Array) -> Array:
    axis, indices = axis_of(node["axis"], x.ndim), node.input(1)
    size = x.shape[axis]
    if not isinstance(indices, np.ndarray):
        return jnp.take(x, _positions(indices, size), axis, mode="clip")
    if indices.size and not -size <= indices.min() <= indices.max() < size:
        raise IndexError(f"positions from {indices.min()} to {indices.max()} are not all among {size}")
    flat = np.where(indices < 0, indices + size, indices).ravel().astype(np.int32)
    if flat.size and (np.diff(flat) == 1).all():
        taken = lax.slice_in_dim(x, int(flat[0]), int(flat[-1]) + 1, axis=axis)
    else:
        taken = jnp.take(x, flat, axis, mode="clip")
    return taken.reshape(*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])


@translates("GatherElements")
def gather_elements(node: Node, x: Array, indices: Array) -> Array:
    axis = axis_of(node["axis"], x.ndim)
    x = x[tuple(slice(None if d == axis else size) for d, size in enumerate(indices.shape))]
    return jnp.take_along_axis(x, _positions(indices, x.shape[axis]), axis, mode="clip")


def _coordinates(indices: Array, sizes: tuple[int, ...]) -> list[Array]:
    return [_positions(indices[..., d], sizes[d]) for d in range(indices.shape[-1])]


@translates("GatherND")
def gather_nd(node: Node, x: Array, indices: Array) -> Array:
    batches = node.get("batch_dims", 0)
    leading = [lax.broadcasted_iota(np.int32, indices.shape[:-1], d) for d in range(batches)]
    return x.at[(*leading, *_coordinates(indices, x.shape[batches:]))].get(mode="clip")


def _scattered(node: Node, x: Array, where: list[Array], updates: Array) -> Array:
    if node.get("reduction") == "mean":  # of the old value and the new ones
        counts = jnp.ones_like(x).at[tuple(where)].add(1, mode="clip")
        totals = x.at[tuple(where)].add(updates, mode="clip")
        return totals / counts if is_float(x) else totals // counts
    return getattr(x.at[tuple(where)], node.choice("reduction", _REDUCTIONS, "none"))(updates, mode="clip")


@translates("ScatterElements", "Scatter")
def scatter_elements(node: Node, x: Array, indices: Array, updates: Array) -> Array:
    axis = axis_of(node["axis"], x.ndim)
    where = [lax.broadcasted_iota(np.int32, indices.shape, d) for d in range(x.ndim)]
    where[axis] = _positions(indices, x.shape[axis])
    return _scattered(node, x, where, updates)


@translates("ScatterND")
def scatter_nd(node: Node, x: Array, indices: Array, updates: Array) -> Array:
    return _scattered(node, x, _coordinates(indices, x.shape), updates)


@translates("TensorScatter")
def update_cache(node: Node, cache: Array, update: Array, starts: Array | None = None) -> Array:
    axis = axis_of(node["axis"], cache.ndim)
    where = [lax.broadcasted_iota(np.int32, update.shape[: axis + 1], d) for d in range(axis + 1)]
    where[axis] += 0 if starts is None else along(starts.astype(np.int32), 0, axis + 1)
    if node.choice("mode", {"linear": False, "circular": True}):
        where[axis] %= cache.shape[axis]
    elif starts is not None:
        room = cache.shape[axis] - update.shape[axis]
        check(
            within(starts, 0, room),
            Failure("position", f"is not from 0 to {room}, where the update fits in the cache", "index"),
            starts,
        )
    return cache.at[tuple(where)].set(update, mode="clip")


@translates("OneHot")
def one_hot(node: Node, indices: Array) -> Array:
    depth, values = int(node.known(1)[0]), node.operand(2)
    axis = axis_of(node["axis"], indices.ndim + 1)
    classes = along(jnp.arange(depth, dtype=np.int32), axis, indices.ndim + 1)
    indices = jnp.expand_dims(indices.astype(np.int32), axis)  # one that is out of range gives no class
    return jnp.where(jnp.where(indices < 0, indices + depth, indices) == classes, values[1], values[0])


def reversed_within(x: Array, lengths: Array, batch_axis: int, time_axis: int) -> Array:
    require_lengths(lengths, x.shape[time_axis])
    steps = along(jnp.arange(x.shape[time_axis], dtype=np.int32), time_axis, x.ndim)
    limits = along(lengths.astype(np.int32), batch_axis, x.ndim)
    return jnp.take_along_axis(x, jnp.where(steps < limits, limits - 1 - steps, steps), time_axis, mode="clip")


@translates("ReverseSequence")
def reverse_sequence(node: Node, x: Array, lengths: Array) -> Array:
    return reversed_within(x, lengths, node["batch_axis"], node["time_axis"])


@translates("Compress")
def compress(node: Node, x: Array) -> Array:
    chosen, axis = np.flatnonzero(node.known(1)).astype(np.int32), node.get("axis")
    return jnp.take(x, chosen[chosen < (x.size if axis is None else x.shape[axis])], axis, mode="clip")


@translates("NonZero")
def nonzero(node: Node) -> Any:
    return np.array(np.nonzero(np.reshape(node.known(0), node.input(0).shape)), np.int64)
