"""Ops that work along dimensions: sums, extremes, scans, sorting and softmax."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from ttc.frontends.torch.aten.elementwise import as_type
from ttc.frontends.torch.aten.registry import Array, Ints, Spec, lowers

Dims = Ints | int | None


def widened(x: Array) -> Array:
    """PyTorch sums narrow floats in float32."""
    return x.astype(np.float32) if jnp.issubdtype(x.dtype, jnp.floating) and x.dtype.itemsize < 4 else x


def _axes(x: Array, dim: Dims) -> tuple[int, ...]:
    """No dimensions means all."""
    dims = [dim] if isinstance(dim, int) else dim
    return tuple(sorted(d % x.ndim for d in dims)) if dims and x.ndim else tuple(range(x.ndim))


def _reduce(function: Callable[..., Array], out: Spec, x: Array, dim: Dims = None, keepdim: bool = False) -> Array:
    return function(x, _axes(x, dim), keepdims=True).reshape(out.shape)


for _names, _function in (("amax", "max.default"), jnp.max), (("amin", "min.default"), jnp.min):
    lowers(*_names)(functools.partial(_reduce, _function))


def _test(function: Callable[..., Array], out: Spec, x: Array, dim: Dims = None, keepdim: bool = False) -> Array:
    return as_type(x, bool) if dim in ([], ()) else _reduce(function, out, as_type(x, bool), dim)


lowers("any")(functools.partial(_test, jnp.any))
lowers("all")(functools.partial(_test, jnp.all))


@lowers("sum")
def sum_(out: Spec, x: Array, dim: Dims = None, keepdim: bool = False) -> Array:
    return _reduce(functools.partial(jnp.sum, promote_integers=False), out, widened(as_type(x, out.dtype)), dim)


@lowers("prod")
def product(out: Spec, x: Array, dim: Dims = None, keepdim: bool = False) -> Array:
    return _reduce(functools.partial(jnp.prod, promote_integers=False), out, widened(as_type(x, out.dtype)), dim)


@lowers("mean")
def mean(out: Spec, x: Array, dim: Dims = None, keepdim: bool = False) -> Array:
    return _reduce(jnp.mean, out, widened(as_type(x, out.dtype)), dim)


@lowers("var.correction")
def variance(out: Spec, x: Array, dim: Dims = None, correction: float | None = None, keepdim: bool = False) -> Array:
    x, axes = widened(x), _axes(x, dim)
    centred = x - jnp.mean(x, axes, keepdims=True)
    count = max(math.prod(x.shape[axis] for axis in axes) - (1 if correction is None else correction), 0)
    return (jnp.sum((centred * jnp.conj(centred)).real, axes, keepdims=True) / count).reshape(out.shape)


@lowers("prims.var")
def prims_variance(out: Spec, x: Array, dims: Dims, correction: float | None = 1, output_dtype: Any = None) -> Array:
    return variance(out, x, dims, correction)


def _position(find: Callable[..., Array], out: Spec, x: Array, dim: int | None = None, keepdim: bool = False) -> Array:
    x = x.reshape(-1) if dim is None or not x.ndim else x
    return find(x.astype(np.int32) if x.dtype == bool else x, (dim or 0) % x.ndim, np.int32).reshape(out.shape)


lowers("argmax")(functools.partial(_position, lax.argmax))
lowers("argmin")(functools.partial(_position, lax.argmin))


@lowers("max.dim")
def largest(out: Sequence[Spec], x: Array, dim: int, keepdim: bool = False) -> tuple[Array, Array]:
    return _reduce(jnp.max, out[0], x, dim), _position(lax.argmax, out[1], x, dim)


@lowers("min.dim")
def smallest(out: Sequence[Spec], x: Array, dim: int, keepdim: bool = False) -> tuple[Array, Array]:
    return _reduce(jnp.min, out[0], x, dim), _position(lax.argmin, out[1], x, dim)


def _scan(function: Callable[..., Array], out: Spec, x: Array, dim: int) -> Array:
    return function(widened(as_type(x, out.dtype)), dim % x.ndim) if x.ndim else x


for _name, _scanner in ("cumsum", lax.cumsum), ("cumprod", lax.cumprod), ("logcumsumexp", lax.cumlogsumexp):
    lowers(_name)(functools.partial(_scan, _scanner))


def _running(extreme: Callable[..., Array], out: Sequence[Spec], x: Array, dim: int) -> tuple[Array, Array]:
    if not x.ndim:
        return x, jnp.zeros((), np.int32)
    values, places = extreme(x, dim % x.ndim), lax.broadcasted_iota(np.int32, x.shape, dim % x.ndim)
    return values, lax.cummax(jnp.where((x == values) | (x != x), places, 0), dim % x.ndim)


lowers("cummax")(functools.partial(_running, lax.cummax))
lowers("cummin")(functools.partial(_running, lax.cummin))


@lowers("sort")
def sort(out: Any, x: Array, dim: int = -1, descending: bool = False, stable: bool | None = None) -> Sequence[Array]:
    if not x.ndim:
        return x, jnp.zeros((), np.int32)
    dim %= x.ndim
    operands = x, lax.broadcasted_iota(np.int32, x.shape, dim)
    if not descending:
        return lax.sort(operands, dim)
    return [jnp.flip(y, dim) for y in lax.sort([jnp.flip(y, dim) for y in operands], dim)]


@lowers("topk")
def top_k(out: Any, x: Array, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Sequence[Array]:
    if not x.ndim:
        return sort(out, x)
    if not largest:
        return [lax.slice_in_dim(y, 0, k, axis=dim % x.ndim) for y in sort(out, x, dim)]
    return [jnp.moveaxis(y, -1, dim) for y in lax.top_k(jnp.moveaxis(x, dim, -1), k)]


def _shifted(x: Array, dim: int) -> Array:
    return x - jnp.max(x, _axes(x, dim), keepdims=True) if x.size else x


@lowers("_softmax")
def softmax(out: Spec | None, x: Array, dim: int, half_to_float: bool = False) -> Array:
    powers = jnp.exp(_shifted(widened(x), dim))
    return (powers / jnp.sum(powers, _axes(x, dim), keepdims=True)).astype((x if out is None else out).dtype)


@lowers("_log_softmax")
def log_softmax(out: Spec, x: Array, dim: int, half_to_float: bool = False) -> Array:
    shifted = _shifted(x, dim)
    return shifted - jnp.log(jnp.sum(jnp.exp(shifted), _axes(x, dim), keepdims=True))
