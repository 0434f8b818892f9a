"""Arithmetic, comparisons, activations and casts."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
from jax import lax

from ttc.frontends.onnx.checks import require_divisor
from ttc.frontends.onnx.node import Array, Node, is_float, translates, widened
from ttc.frontends.onnx.tensors import element_type
from ttc.hardware import dtypes

MAX_MULTIPLIED_POWER = 16


def gelu(x: Array, approximate: bool = False) -> Array:
    wide = widened(x)
    result = jax.nn.gelu(wide, approximate=True) if approximate else wide * 0.5 * (1 + lax.erf(wide * math.sqrt(0.5)))
    return result.astype(x.dtype)


def divide(a: Array, b: Array) -> Array:
    require_divisor(b)
    return a / b if is_float(a) else lax.div(*jnp.broadcast_arrays(a, b))


_UNARY: dict[str, Callable[[Array], Array]] = {
    "Abs": jnp.abs,
    "Acos": jnp.arccos,
    "Acosh": jnp.arccosh,
    "Asin": jnp.arcsin,
    "Asinh": jnp.arcsinh,
    "Atan": jnp.arctan,
    "Atanh": jnp.arctanh,
    "BitwiseNot": jnp.invert,
    "Ceil": jnp.ceil,
    "Cos": jnp.cos,
    "Cosh": jnp.cosh,
    "Erf": lax.erf,
    "Exp": jnp.exp,
    "Expm1": jnp.expm1,
    "Floor": jnp.floor,
    "IsNaN": jnp.isnan,
    "Log": jnp.log,
    "Log1p": jnp.log1p,
    "Neg": jnp.negative,
    "Not": jnp.logical_not,
    "Reciprocal": jnp.reciprocal,
    "Round": jnp.rint,
    "Sign": jnp.sign,
    "Sin": jnp.sin,
    "Sinh": jnp.sinh,
    "Sqrt": jnp.sqrt,
    "Tan": jnp.tan,
    "Tanh": jnp.tanh,
}
_BINARY: dict[str, Callable[[Array, Array], Array]] = {
    "Add": jnp.add,
    "And": jnp.logical_and,
    "BitwiseAnd": jnp.bitwise_and,
    "BitwiseOr": jnp.bitwise_or,
    "BitwiseXor": jnp.bitwise_xor,
    "Div": divide,
    "Equal": jnp.equal,
    "Greater": jnp.greater,
    "GreaterOrEqual": jnp.greater_equal,
    "Less": jnp.less,
    "LessOrEqual": jnp.less_equal,
    "Max": jnp.maximum,
    "Min": jnp.minimum,
    "Mul": jnp.multiply,
    "Or": jnp.logical_or,
    "Sub": jnp.subtract,
    "Sum": jnp.add,
    "Xor": jnp.logical_xor,
}
# Each takes x, then the attributes that are listed, which have these defaults.
ACTIVATIONS: dict[str, tuple[Callable[..., Array], dict[str, float]]] = {
    "Relu": (lambda x: jnp.maximum(x, 0), {}),
    "Sigmoid": (lax.logistic, {}),
    "Tanh": (jnp.tanh, {}),
    "Softplus": (jax.nn.softplus, {}),
    "Softsign": (jax.nn.soft_sign, {}),
    "HardSwish": (lambda x: x * jnp.clip(x * (1 / 6) + 0.5, 0, 1), {}),
    "HardSigmoid": (lambda x, alpha, beta: jnp.clip(x * alpha + beta, 0, 1), {"alpha": 0.2, "beta": 0.5}),
    "LeakyRelu": (jax.nn.leaky_relu, {"alpha": 0.01}),
    "Elu": (jax.nn.elu, {"alpha": 1.0}),
    "Celu": (jax.nn.celu, {"alpha": 1.0}),
    "Selu": (lambda x, alpha, gamma: gamma * jax.nn.elu(x, alpha), {"alpha": 1.67326, "gamma": 1.0507}),
    "ThresholdedRelu": (lambda x, alpha: jnp.where(x > alpha, x, 0), {"alpha": 1.0}),
    "Affine": (lambda x, alpha, beta: x * alpha + beta, {"alpha": 1.0, "beta": 0.0}),
    "ScaledTanh": (lambda x, alpha, beta: alpha * jnp.tanh(x * beta), {"alpha": 1.0, "beta": 1.0}),
}


@translates(*_UNARY)
def unary(node: Node, x: Array) -> Array:
    return _UNARY[node.op](x)


@translates(*ACTIVATIONS)
def activation(node: Node, x: Array) -> Array:
    function, defaults = ACTIVATIONS[node.op]
    return function(x, *(node.get(name, default) for name, default in defaults.items()))


def _aligned(node: Node, a: Array, b: Array) -> Array:
    """Before opset 7, the second operand may start at any axis of the first."""
    axis = node.get("axis")
    if not node.get("broadcast") or axis is None:
        return b
    return b.reshape(*b.shape, *[1] * (a.ndim - b.ndim - axis % a.ndim))


@translates(*_BINARY)
def binary(node: Node, first: Array, *others: Array) -> Array:
    return functools.reduce(_BINARY[node.op], [_aligned(node, first, x) for x in others], first)


@translates("Mean")
def mean(node: Node, *inputs: Array) -> Array:
    return functools.reduce(jnp.add, inputs) / len(inputs)


@translates("Pow")
def power(node: Node, x: Array, exponent: Array) -> Array:
    known, exponent = node.input(1), _aligned(node, x, exponent)
    if isinstance(known, np.ndarray) and known.size == 1 and known.item() in range(MAX_MULTIPLIED_POWER):
        return jnp.broadcast_to(x ** int(known.item()), jnp.broadcast_shapes(x.shape, exponent.shape))
    return jnp.power(x, exponent.astype(x.dtype) if is_float(x) else exponent).astype(x.dtype)


@translates("Mod")
def modulo(node: Node, a: Array, b: Array) -> Array:
    require_divisor(b)
    return jnp.fmod(a, b) if node["fmod"] else jnp.mod(a, b)


@translates("BitShift")
def shift(node: Node, x: Array, count: Array) -> Array:
    return node.choice("direction", {"LEFT": jnp.left_shift, "RIGHT": jnp.right_shift})(x, count)


@translates("IsInf")
def is_infinite(node: Node, x: Array) -> Array:
    return ((x == np.inf) & bool(node["detect_positive"])) | ((x == -np.inf) & bool(node["detect_negative"]))


@translates("Where")
def where(node: Node, condition: Array, a: Array, b: Array) -> Array:
    return lax.select(*jnp.broadcast_arrays(condition, a, b))


@translates("Clip")
def clip(node: Node, x: Array, low: Any = None, high: Any = None) -> Array:
    if node.opset < 11:
        low, high = node.get("min"), node.get("max")
    x = x if low is None else jnp.maximum(x, low)
    return x if high is None else jnp.minimum(x, high)


@translates("PRelu")
def prelu(node: Node, x: Array, slope: Array) -> Array:
    if node.opset < 7 and slope.ndim == 1 and x.ndim > 2:  # one for each channel
        slope = slope.reshape(-1, *[1] * (x.ndim - 2))
    return jnp.where(x < 0, x * slope, x)


@translates("Gelu")
def onnx_gelu(node: Node, x: Array) -> Array:
    return gelu(x, node.choice("approximate", {"none": False, "tanh": True}, "none"))


def converted(x: Array, dtype: np.dtype[Any], saturate: bool) -> Array:
    if dtypes.is_float(dtype.name) and dtype.itemsize == 1 and saturate:
        limit = float(ml_dtypes.finfo(dtype).max)
        x = jnp.clip(widened(x), -limit, limit)
    if dtype.kind in "iu" and dtype.itemsize < 4:  # onnxruntime wraps what is out of range
        x = x.astype(np.int32)
    return x.astype(dtype)


@translates("BitCast")
def reinterpret(node: Node) -> Array:
    return jnp.asarray(node.input(0)).view(element_type(node["to"]))


@translates("Cast", "CastLike")
def cast(node: Node, x: Array) -> Array:
    dtype = node.dtype(node["to"]) if node.op == "Cast" else node.operand(1).dtype
    if dtype == ml_dtypes.float8_e8m0fnu:
        raise node.refuse(f"to {dtype} is not supported")
    return converted(x, dtype, node.get("saturate", 1))
