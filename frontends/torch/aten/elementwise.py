"""Elementwise ops, with PyTorch's promotion of types."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ttc.frontends.torch.aten.registry import Array, Spec, lowers
from ttc.hardware import dtypes

Operand = Array | complex

_AS_IN_NUMPY = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "hypot", "floor", "ceil", "trunc", "copysign"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "asinh", "acosh", "atanh", "atan2"),
    *("maximum", "minimum", "fmax", "fmin", "fmod", "remainder", "nextafter"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not", "bitwise_left_shift", "bitwise_right_shift"),
)
# They compute in the type of their result.
_PLAIN: dict[str, Callable[..., Array]] = {
    **{name: getattr(jnp, name) for name in _AS_IN_NUMPY},
    **{name: getattr(lax, name) for name in ("neg", "rsqrt", "erf", "erfc", "lgamma", "digamma")},
    "max.other": jnp.maximum,
    "min.other": jnp.minimum,
    "clamp_min": jnp.maximum,
    "clamp_max": jnp.minimum,
    "__lshift__": jnp.left_shift,
    "__rshift__": jnp.right_shift,
    "erfinv": lax.erf_inv,
    "round.default": jnp.round,
    "reciprocal": lambda x: 1 / x,
    "sigmoid": lax.logistic,
    "silu": lambda x: x * lax.logistic(x),
    "relu": lambda x: jnp.maximum(x, 0),
    "sign": lambda x: x if x.dtype == bool else (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype),
    "tanh_backward": lambda gradient, y: gradient * (1 - y * y),
    "sigmoid_backward": lambda gradient, y: gradient * y * (1 - y),
    "threshold_backward": lambda gradient, x, threshold: jnp.where(x <= threshold, 0, gradient),
}
# They compute in the type that their operands are promoted to.
_OF_OPERANDS: dict[str, Callable[..., Array]] = {
    **{name: getattr(jnp, name) for name in ("abs", "isnan", "isinf", "signbit", "real", "imag", "angle")},
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "_conj": jnp.conj,
    "_conj_physical": jnp.conj,
    "complex": lambda *parts: lax.complex(*jnp.broadcast_arrays(*parts)),
}


def as_type(x: Operand, dtype: Any) -> Array:
    if isinstance(x, jax.Array):
        return x if x.dtype == dtype else x.astype(dtype)
    return jnp.asarray(dtypes.cast(np.asarray(x), np.dtype(dtype)))


def roomy(dtype: Any) -> Any:
    """The type for steps on the way to a result: float16 ends at 65,504, and PyTorch takes them in float32."""
    return np.dtype(np.float32) if dtype == np.float16 else dtype


def _kind(dtype: Any) -> int:
    return next(
        n for n, kind in enumerate((bool, jnp.integer, jnp.floating, jnp.generic)) if jnp.issubdtype(dtype, kind)
    )


def _common_type(*operands: Operand) -> Any:
    """Numbers, and then tensors of rank 0, count only where they are of a higher kind than the others."""

    def priority(x: Operand) -> tuple[int, int]:
        kind = _kind(jnp.result_type(x))
        is_integer = kind == 1  # the widest counts, since int32 may stand for int64
        return kind, 0 if not isinstance(x, jax.Array) else 2 if x.ndim or is_integer else 1

    top = max(map(priority, operands))
    if top[1] == 0:
        dtype: Any = (bool, np.int32, np.float32, np.complex64)[top[0]]
    else:
        dtype = jnp.result_type(*(jnp.result_type(x) for x in operands if priority(x) == top))
    is_wide = any(isinstance(x, int) and abs(x) > np.iinfo(np.int32).max for x in operands)
    return np.int64 if top[0] == 1 and is_wide else dtype


def _plain(function: Callable[..., Array], out: Spec, *operands: Operand) -> Array:
    return function(*(as_type(x, out.dtype) for x in operands))


def _of_operands(function: Callable[..., Array], out: Spec, *operands: Operand) -> Array:
    return function(*(as_type(x, _common_type(*operands)) for x in operands))


for _name, _function in _PLAIN.items():
    lowers(_name)(functools.partial(_plain, _function))
for _name, _function in _OF_OPERANDS.items():
    lowers(_name)(functools.partial(_of_operands, _function))
for _name in ("logical_and", "logical_or", "logical_xor", "logical_not"):
    lowers(_name)(functools.partial(_plain, getattr(jnp, _name)))


def _for_numbers(out: Spec, *operands: Operand) -> Any:
    """A number, or a wider tensor of rank 0, is not rounded to the result's type first."""
    return out.dtype if all(getattr(x, "dtype", None) == out.dtype for x in operands) else roomy(out.dtype)


def scaled(x: Operand, factor: complex, dtype: Any) -> Array:
    return as_type(x, dtype) if factor == 1 else as_type(x, dtype) * as_type(factor, dtype)


@lowers("mul")
def multiply(out: Spec, x: Operand, y: Operand) -> Array:
    dtype = _for_numbers(out, x, y)
    return jnp.multiply(as_type(x, dtype), as_type(y, dtype))


@lowers("add")
def add(out: Spec, x: Operand, y: Operand, alpha: complex = 1) -> Array:
    dtype = _for_numbers(out, x, y, *[alpha] * (alpha != 1))
    return as_type(x, dtype) + scaled(y, alpha, dtype)


@lowers("sub")
def subtract(out: Spec, x: Operand, y: Operand, alpha: complex = 1) -> Array:
    dtype = _for_numbers(out, x, y, *[alpha] * (alpha != 1))
    return as_type(x, dtype) - scaled(y, alpha, dtype)


@lowers("rsub")
def subtract_from(out: Spec, x: Operand, y: Operand, alpha: complex = 1) -> Array:
    return subtract(out, y, x, alpha)


@lowers("div")
def divide(out: Spec, x: Operand, y: Operand, rounding_mode: str | None = None) -> Array:
    a, b = (jnp.broadcast_to(as_type(operand, _for_numbers(out, x, y)), out.shape) for operand in (x, y))
    if rounding_mode == "floor":
        return jnp.floor_divide(a, b)
    return jnp.trunc(lax.div(a, b)) if rounding_mode == "trunc" else lax.div(a, b)


lowers("floor_divide")(functools.partial(divide, rounding_mode="floor"))


@lowers("pow")
def power(out: Spec, base: Operand, exponent: Operand) -> Array:
    x = as_type(base, out.dtype)
    if isinstance(exponent, int | float):
        if abs(exponent) == 0.5:
            return lax.sqrt(x) if exponent > 0 else lax.rsqrt(x)
        if exponent % 1 == 0 and abs(exponent) <= 64:
            return lax.integer_pow(x, int(exponent))
    return jnp.power(x, as_type(exponent, out.dtype))


@lowers("where.self")
def where(out: Spec, condition: Array, x: Operand, y: Operand) -> Array:
    operands = as_type(condition, bool), as_type(x, out.dtype), as_type(y, out.dtype)
    return lax.select(*(jnp.broadcast_to(operand, out.shape) for operand in operands))


@lowers("masked_fill")
def masked_fill(out: Spec, x: Array, mask: Array, value: Operand) -> Array:
    return where(out, mask, value, x)


@lowers("clamp")
def clamp(out: Spec, x: Array, min: Operand | None = None, max: Operand | None = None) -> Array:
    x = as_type(x, out.dtype)
    x = x if min is None else jnp.maximum(x, as_type(min, out.dtype))
    return x if max is None else jnp.minimum(x, as_type(max, out.dtype))


@lowers("hardtanh")
def hardtanh(out: Spec, x: Array, min_val: float = -1, max_val: float = 1) -> Array:
    return clamp(out, x, min_val, max_val)


@functools.partial(lax.composite, name="tenstorrent.gelu")
def _gelu(x: Array, *, approximate: str) -> Array:
    wide = x.astype(jnp.promote_types(x.dtype, np.float32))
    if approximate == "tanh":
        step = jnp.tanh(math.sqrt(2 / math.pi) * (wide + 0.044715 * wide**3))
    else:
        step = lax.erf(wide * math.sqrt(0.5))
    return (0.5 * wide * (1 + step)).astype(x.dtype)


@lowers("gelu")
def gelu(out: Spec, x: Array, approximate: str = "none") -> Array:
    return _gelu(x, approximate=approximate)


@lowers("view_as_real")
def view_as_real(out: Spec, x: Array) -> Array:
    return jnp.stack([x.real, x.imag], -1)


@lowers("view_as_complex")
def view_as_complex(out: Spec, x: Array) -> Array:
    return lax.complex(x[..., 0], x[..., 1])
