"""Reductions, running sums and sorting."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
from jax import lax

from ttc.frontends.onnx.node import Array, Node, axis_of, is_float, translates, widened
from ttc.frontends.onnx.ops.elementwise import divide


def _extreme(x: Array, highest: bool) -> float:
    if x.dtype == bool:
        return highest
    if is_float(x):
        return np.inf if highest else -np.inf
    return ml_dtypes.iinfo(x.dtype).max if highest else ml_dtypes.iinfo(x.dtype).min


def _sum(x: Array, axes: tuple[int, ...]) -> Array:
    return jnp.sum(x, axes, x.dtype, keepdims=True)


def _mean(x: Array, axes: tuple[int, ...]) -> Array:
    total = _sum(x, axes)
    return divide(total, jnp.asarray(x.size // max(total.size, 1), x.dtype))


_REDUCTIONS: dict[str, Callable[[Array, tuple[int, ...]], Array]] = {
    "ReduceSum": _sum,
    "ReduceMean": _mean,
    "ReduceProd": lambda x, axes: jnp.prod(x, axes, x.dtype, keepdims=True),
    "ReduceMax": lambda x, axes: jnp.max(x, axes, keepdims=True, initial=_extreme(x, False)),
    "ReduceMin": lambda x, axes: jnp.min(x, axes, keepdims=True, initial=_extreme(x, True)),
    "ReduceL1": lambda x, axes: _sum(abs(x), axes),
    "ReduceL2": lambda x, axes: jnp.sqrt(_sum(x * x, axes)),
    "ReduceSumSquare": lambda x, axes: _sum(x * x, axes),
    "ReduceLogSum": lambda x, axes: jnp.log(_sum(x, axes)),
    "ReduceLogSumExp": lambda x, axes: jax.nn.logsumexp(x, axes, keepdims=True),
}


@translates(*_REDUCTIONS)
def reduce(node: Node, x: Array) -> Array:
    every = () if node.get("noop_with_empty_axes") else range(x.ndim)
    axes = tuple({axis_of(axis, x.ndim) for axis in node.known(1, "axes") or every})
    result = _REDUCTIONS[node.op](widened(x), axes).astype(x.dtype)
    return result if node["keepdims"] else jnp.squeeze(result, axes)


@translates("GlobalAveragePool", "GlobalMaxPool")
def global_pool(node: Node, x: Array) -> Array:
    kind = "ReduceMax" if node.op == "GlobalMaxPool" else "ReduceMean"
    return _REDUCTIONS[kind](widened(x), tuple(range(2, x.ndim))).astype(x.dtype)


@translates("GlobalLpPool")
def global_norm(node: Node, x: Array) -> Array:
    return (_sum(abs(widened(x)) ** node["p"], tuple(range(2, x.ndim))) ** (1 / node["p"])).astype(x.dtype)


@translates("ArgMax", "ArgMin")
def position_of_extreme(node: Node, x: Array) -> Array:
    axis, find = axis_of(node["axis"], x.ndim), lax.argmax if node.op == "ArgMax" else lax.argmin
    if node.get("select_last_index"):
        position = x.shape[axis] - 1 - find(jnp.flip(x, axis), axis, np.int32)
    else:
        position = find(x, axis, np.int32)
    return (jnp.expand_dims(position, axis) if node["keepdims"] else position).astype(np.int64)


@translates("CumSum", "CumProd")
def accumulate(node: Node, x: Array) -> Array:
    axis, backwards = axis_of(node.known(1)[0], x.ndim), bool(node["reverse"])
    function, start = (lax.cumsum, 0) if node.op == "CumSum" else (lax.cumprod, 1)
    if node["exclusive"]:
        shift = (-1, 1, 0) if backwards else (1, -1, 0)
        x = lax.pad(x, jnp.asarray(start, x.dtype), [shift if d == axis else (0, 0, 0) for d in range(x.ndim)])
    return function(x, axis, reverse=backwards)


@translates("TopK")
def top_k(node: Node, x: Array) -> tuple[Array, Array]:
    node.ignore("sorted")
    (count,), axis = node.known(1, "k"), axis_of(node["axis"], x.ndim)
    turned = (lambda x: x) if node.get("largest", 1) else jnp.negative if is_float(x) else jnp.invert
    values, positions = lax.top_k(turned(jnp.moveaxis(x, axis, -1)), count)
    return turned(jnp.moveaxis(values, -1, axis)), jnp.moveaxis(positions, -1, axis).astype(np.int64)
