"""Ops that move elements to places that are known now."""

import itertools
import math

import jax.numpy as jnp
import numpy as np
from jax import lax

from ttc.frontends.checks import Failure, within
from ttc.frontends.onnx.checks import check
from ttc.frontends.onnx.node import Array, Node, axis_of, translates


@translates("Reshape")
def reshape(node: Node, x: Array) -> Array:
    keeps_zero = node.get("allowzero")
    return x.reshape([size if size or keeps_zero else x.shape[d] for d, size in enumerate(node.known(1, "shape"))])


@translates("Flatten")
def flatten(node: Node, x: Array) -> Array:
    return x.reshape(math.prod(x.shape[: node["axis"]]), math.prod(x.shape[node["axis"] :]))


@translates("Squeeze")
def squeeze(node: Node, x: Array) -> Array:
    return jnp.squeeze(x, node.known(1, "axes"))


@translates("Unsqueeze")
def unsqueeze(node: Node, x: Array) -> Array:
    return jnp.expand_dims(x, node.known(1, "axes"))


@translates("Transpose")
def transpose(node: Node, x: Array) -> Array:
    return jnp.transpose(x, node.get("perm"))


@translates("Expand")
def expand(node: Node, x: Array) -> Array:
    return jnp.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(node.known(1))))


@translates("Tile")
def tile(node: Node, x: Array) -> Array:
    return jnp.tile(x, node.known(1))


@translates("Concat")
def concat(node: Node, *parts: Array) -> Array:
    return jnp.concatenate([x for x in parts if x.size] or parts, node.get("axis", 1))


def pieces(x: Array, sizes: list[int], axis: int) -> tuple[Array, ...]:
    if sum(sizes) != x.shape[axis]:
        raise ValueError(f"the parts {sizes} do not add up to {x.shape[axis]}")
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return tuple(lax.slice_in_dim(x, begin, end, axis=axis) for begin, end in edges)


@translates("Split")
def split(node: Node, x: Array) -> tuple[Array, ...]:
    axis, count = axis_of(node.get("axis", 0), x.ndim), node.get("num_outputs", len(node.proto.output))
    step = -(-x.shape[axis] // count)
    even = [max(min(step, x.shape[axis] - index * step), 0) for index in range(count)]
    return pieces(x, node.known(1, "split") or even, axis)


def _window(x: Array, axis: int, start: Array, length: int) -> Array:
    """ONNX would cut short one that overhangs, which a static shape cannot follow."""
    size = x.shape[axis]
    failure = Failure("position", f"leaves no room for a slice of {length} in a size of {size}", "start")
    check(within(start, 0, size - length) | within(start, -size, -length - 1), failure, start)
    return lax.dynamic_slice_in_dim(x, start.astype(np.int32), length, axis)


@translates("Slice")
def strided_slice(node: Node, x: Array) -> Array:
    moves = any(isinstance(node.input(n), Array) for n in (1, 2))
    starts, ends = (
        node.offsets.known(node.input(n)) if moves else node.known(n, name) for n, name in ((1, "starts"), (2, "ends"))
    )
    axes, steps = node.known(3, "axes", range(len(starts))), node.known(4, default=[1] * len(starts))
    for n, (start, end, axis, step) in enumerate(zip(starts, ends, axes, steps, strict=True)):
        axis = axis_of(axis, x.ndim)
        if start is None or end is None:
            length = node.offsets.known(node.input(2), node.input(1))[n]
            if length is None or not 0 < length <= x.shape[axis] or step < 0:
                raise node.refuse_unknown(1 if start is None else 2)
            x, start, end = _window(x, axis, node.operand(1)[n], length), 0, length
        size = x.shape[axis]
        taken = range(size)[max(start, -size) : end : step]
        if step < 0:
            x, taken = lax.rev(x, [axis]), range(size - 1 - taken.start, size - 1 - taken.stop, -step)
        first, last = (taken[0], taken[-1] + 1) if taken else (0, 0)
        x = lax.slice_in_dim(x, first, last, min(taken.step, max(size, 1)), axis)
    return x


@translates("Pad")
def pad(node: Node, x: Array) -> Array:
    amounts = node.known(1, "paddings" if node.opset < 2 else "pads")
    axes, edges = node.known(3, default=range(x.ndim)), [(0, 0)] * x.ndim
    for axis, low, high in zip(axes, amounts[: len(axes)], amounts[len(axes) :], strict=True):
        edges[axis] = low, high
    fill = node.get("value", 0) if node.input(2) is None else node.operand(2).reshape(())
    mode = node.choice("mode", {name: name for name in ("constant", "reflect", "edge", "wrap")})
    if mode == "constant":
        return lax.pad(x, jnp.asarray(fill, x.dtype), [(low, high, 0) for low, high in edges])
    x = x[tuple(slice(max(-low, 0), size + min(high, 0)) for size, (low, high) in zip(x.shape, edges))]
    return jnp.pad(x, np.maximum(edges, 0), mode)


@translates("DepthToSpace")
def depth_to_space(node: Node, x: Array) -> Array:
    (batch, channels, height, width), block = x.shape, node["blocksize"]
    if node.choice("mode", {"DCR": True, "CRD": False}, "DCR"):
        x = x.reshape(batch, block, block, -1, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        x = x.reshape(batch, -1, block, block, height, width).transpose(0, 1, 4, 2, 5, 3)
    return x.reshape(batch, channels // block**2, height * block, width * block)


@translates("SpaceToDepth")
def space_to_depth(node: Node, x: Array) -> Array:
    (batch, channels, height, width), block = x.shape, node["blocksize"]
    order = node.choice("mode", {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)}, "DCR")
    x = x.reshape(batch, channels, height // block, block, width // block, block).transpose(order)
    return x.reshape(batch, -1, height // block, width // block)


@translates("Trilu")
def triangle(node: Node, x: Array, offset: Array | None = None) -> Array:
    rows, columns = (lax.broadcasted_iota(np.int32, x.shape[-2:], d) for d in range(2))
    diagonal = 0 if offset is None else offset.reshape(())
    return jnp.where(columns - rows >= diagonal if node["upper"] else columns - rows <= diagonal, x, jnp.zeros_like(x))
