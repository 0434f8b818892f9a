"""The ops that onnxruntime's quantisers write. Most are a float op between a dequantisation and a quantisation."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ttc.frontends.arguments import with_defaults
from ttc.frontends.onnx.node import Array, Node, axis_of, translates, widened
from ttc.frontends.onnx.ops.microsoft import attend_packed
from ttc.frontends.onnx.ops.quantised import centred, integer_matmul, quantised, scale_of
from ttc.frontends.onnx.ops.windows import average_pool


def _real(node: Node, first: int) -> Array:
    """Of three inputs in a row: the levels, their scale and their zero point."""
    return centred(node.operand(first), node.operand(first + 2), 0).astype(np.float32) * scale_of(node, first + 1)


def _levels(node: Node, x: Array, first: int, like: int = 0) -> Array:
    """On the grid of two inputs in a row. Without a zero point, the type is that of the input `like`."""
    zero = node.operand(first + 1)
    dtype = (node.input(like) if zero is None else zero).dtype
    return quantised(x / scale_of(node, first), 0 if zero is None else zero, dtype)


@translates("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul")
def binary(node: Node) -> Array:
    return _levels(node, (jnp.add if node.op == "QLinearAdd" else jnp.multiply)(_real(node, 0), _real(node, 3)), 6)


@translates("com.microsoft.QLinearSigmoid")
def sigmoid(node: Node) -> Array:
    return _levels(node, lax.logistic(_real(node, 0)), 3)


@translates("com.microsoft.QLinearLeakyRelu")
def leaky_relu(node: Node) -> Array:
    return _levels(node, jax.nn.leaky_relu(_real(node, 0), node.get("alpha", 0.01)), 3)


@translates("com.microsoft.QLinearSoftmax")
def softmax(node: Node) -> Array:
    x = _real(node, 0)
    axis = axis_of(node.get("axis", -1), x.ndim)
    return _levels(node, jax.nn.softmax(x, tuple(range(axis, x.ndim)) if node["opset"] < 13 else axis), 3)


def _pooled(node: Node, pool: Callable[[Array], Array]) -> Array:
    channels = -1 if node.get("channels_last") else 1
    return _levels(node, jnp.moveaxis(pool(jnp.moveaxis(_real(node, 0), channels, 1)), 1, channels), 3)


@translates("com.microsoft.QLinearGlobalAveragePool")
def global_pool(node: Node) -> Array:
    return _pooled(node, lambda x: x.mean(tuple(range(2, x.ndim)), keepdims=True))


@translates("com.microsoft.QLinearAveragePool")
def pool(node: Node) -> Array:
    node.attributes = {"auto_pad": "NOTSET", **node.attributes}
    return _pooled(node, lambda x: average_pool(node, x))


@translates("com.microsoft.QLinearConcat")
def concat(node: Node) -> Array:
    parts = [_real(node, first) for first in range(2, len(node.inputs), 3)]
    return _levels(node, jnp.concatenate(parts, node["axis"]), 0, like=2)


@translates("com.microsoft.QLinearWhere")
def where(node: Node, condition: Array) -> Array:
    return _levels(node, jnp.where(condition, _real(node, 1), _real(node, 4)), 7, like=1)


@translates("com.microsoft.QGemm")
def gemm(node: Node, *inputs: Any) -> Array:
    a, _, a_zero, b, _, b_zero, bias, scale = with_defaults(inputs, [None] * 8)[:8]
    sums = integer_matmul(node, a.T if node.get("transA") else a, b.T if node.get("transB") else b, a_zero, b_zero)
    factor = scale_of(node, 1) * scale_of(node, 4) * node.get("alpha", 1.0)
    result = (sums if bias is None else sums + bias).astype(np.float32) * factor
    return result if scale is None else _levels(node, result, 7)


def _biased(sums: Array, factor: Array, bias: Array | None, dtype: Any) -> Array:
    product = sums.astype(np.float32) * factor
    return (product if bias is None else product + bias).astype(dtype)


@translates("com.microsoft.MatMulIntegerToFloat")
def product_to_float(node: Node, *inputs: Any) -> Array:
    a, b, scale, _, a_zero, b_zero, bias = with_defaults(inputs, [None] * 7)
    return _biased(integer_matmul(node, a, b, a_zero, b_zero), scale_of(node, 2) * scale_of(node, 3), bias, scale.dtype)


@translates("com.microsoft.DynamicQuantizeMatMul")
def dynamic_product(node: Node, x: Array, weight: Array, _: Array, zero: Any = None, bias: Any = None) -> Array:
    """The input becomes bytes on a grid that spans its values and 0, as by DynamicQuantizeLinear."""
    wide, top = widened(x), np.iinfo(np.uint8).max
    low, high = jnp.minimum(wide.min(), 0), jnp.maximum(wide.max(), 0)
    step = jnp.where(high > low, (high - low) / top, 1)
    origin = quantised(-low / step, 0, np.dtype(np.uint8))
    sums = integer_matmul(node, quantised(wide / step, origin, origin.dtype), weight, origin, zero)
    return _biased(sums, step * scale_of(node, 2), bias, x.dtype)


@translates("com.microsoft.QAttention")
def attention(node: Node, x: Array, weight: Array, bias: Array) -> Array:
    sums = integer_matmul(node, x, weight, node.operand(6), node.operand(7))
    return attend_packed(node, _biased(sums, scale_of(node, 3) * scale_of(node, 4), bias, bias.dtype), node.operand(5))
