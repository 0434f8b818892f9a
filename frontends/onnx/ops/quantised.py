"""Linear quantisation. Products of integers are summed in int32, as ONNX defines them."""

from typing import Any

import jax.numpy as jnp
import ml_dtypes
import numpy as np

from ttc.frontends.arguments import with_defaults
from ttc.frontends.onnx.node import Array, Node, along, axis_of, is_float, translates, widened
from ttc.frontends.onnx.ops.elementwise import converted
from ttc.frontends.onnx.ops.windows import convolve, with_bias
from ttc.hardware import dtypes


def _spread(node: Node, parameter: Array | None, x: Array) -> Any:
    """A scale or zero point of the whole tensor, of each slice along an axis, or of each block along it."""
    axis, block = node.get("axis", 1), node.get("block_size")
    if parameter is None or parameter.size == 1:
        return 0 if parameter is None else parameter.reshape(())
    if not block:
        return along(parameter, axis, x.ndim)
    return jnp.repeat(parameter, block, axis_of(axis, x.ndim))[tuple(map(slice, x.shape))]


def _number(x: Any) -> Any:
    return x if isinstance(x, int) else widened(x) if is_float(x) else x.astype(np.int32)


def quantised(x: Array, zero: Any, dtype: np.dtype[Any], saturate: bool = True) -> Array:
    if dtypes.is_float(dtype.name):
        return converted(x + _number(zero), dtype, saturate)
    limits = ml_dtypes.iinfo(dtype)
    return jnp.clip(jnp.rint(x) + _number(zero), limits.min, limits.max).astype(dtype)


def scale_of(node: Node, index: int) -> Array:
    """As the model has it, since a rounded scale would shift every value."""
    return widened(jnp.asarray(node.input(index)))


@translates("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantise(node: Node, x: Array, _: Array, zero: Array | None = None) -> Array:
    code = node.get("output_dtype")
    dtype = zero.dtype if zero is not None else node.dtype(code) if code else np.dtype(np.uint8)
    ratio = (x / _spread(node, scale_of(node, 1), x)).astype(
        np.result_type(widened(x).dtype if is_float(x) else np.float32)
    )
    return quantised(ratio, _spread(node, zero, x), dtype, node.get("saturate", 1))


@translates("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantise(node: Node, x: Array, scale: Array, zero: Array | None = None) -> Array:
    code, factor = node.get("output_dtype"), _spread(node, scale_of(node, 1), x)
    result = (_number(x) - _number(_spread(node, zero, x))).astype(factor.dtype) * factor
    return result.astype(node.dtype(code) if code else scale.dtype)


def centred(x: Array, zero: Array | None, axis: int) -> Array:
    return _number(x) if zero is None else _number(x) - _per(_number(zero), axis, x.ndim)


def _per(parameter: Array, axis: int, rank: int) -> Array:
    return along(parameter, axis, rank) if parameter.ndim == 1 and parameter.size > 1 else parameter


@translates("MatMulInteger")
def integer_matmul(node: Node, a: Array, b: Array, a_zero: Array | None = None, b_zero: Array | None = None) -> Array:
    return centred(a, a_zero, -2) @ centred(b, b_zero, -1)


@translates("ConvInteger")
def integer_convolution(
    node: Node, x: Array, kernel: Array, x_zero: Array | None = None, kernel_zero: Array | None = None
) -> Array:
    return convolve(node, centred(x, x_zero, 1), centred(kernel, kernel_zero, 0))


@translates("QLinearMatMul")
def quantised_matmul(node: Node, *inputs: Array) -> Array:
    a, _, a_zero, b, _, b_zero, _, zero = inputs
    product = integer_matmul(node, a, b, a_zero, b_zero)
    factor = _per(scale_of(node, 1), -2, product.ndim) * scale_of(node, 4) / scale_of(node, 6)
    return quantised(product.astype(np.float32) * factor, zero, zero.dtype)


@translates("QLinearConv")
def quantised_convolution(node: Node, *inputs: Any) -> Array:
    x, _, x_zero, kernel, _, kernel_zero, _, zero, bias = with_defaults(inputs, [None] * 9)
    product = with_bias(integer_convolution(node, x, kernel, x_zero, kernel_zero), bias)
    factor = scale_of(node, 1) * _per(scale_of(node, 4), 1, product.ndim) / scale_of(node, 6)
    return quantised(product.astype(np.float32) * factor, zero, zero.dtype)
