"""Matrix products and normalisations."""

import functools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax

from ttc.frontends.torch.aten.elementwise import as_type, roomy, scaled
from ttc.frontends.torch.aten.reductions import widened
from ttc.frontends.torch.aten.registry import Array, Ints, Spec, lowers


@lowers("bmm", when=lambda a, b: a.shape[1] != 1 or b.shape[0] < 2 or b.stride(0) != 0)
@lowers("mm", "mv", "dot", "_int_mm")
def matmul(out: Spec, a: Array, b: Array) -> Array:
    return _product(out, a, b, None)


def _product(out: Spec, a: Array, b: Array, sums: Any) -> Array:
    batch = tuple(range(a.ndim - 2))
    numbers = ((a.ndim - 1,), (len(batch),)), (batch, batch)
    return lax.dot_general(as_type(a, out.dtype), as_type(b, out.dtype), numbers, preferred_element_type=sums)


@lowers("addmm", "baddbmm")
def add_product(out: Spec, bias: Array, a: Array, b: Array, beta: float = 1, alpha: float = 1) -> Array:
    dtype = out.dtype if alpha == beta == 1 else roomy(out.dtype)
    product = scaled(_product(out, a, b, None if dtype == out.dtype else dtype), alpha, dtype)
    return product + scaled(bias, beta, dtype) if beta else product


def _affine(x: Array, scales: Sequence[Array]) -> Array:
    for combine, scale in zip((jnp.multiply, jnp.add), scales):
        x = combine(x, scale.astype(x.dtype))
    return x


def _moments(x: Array, axes: Ints) -> tuple[Array, Array]:
    mean = jnp.mean(x, axes, keepdims=True)
    return mean, jnp.mean(jnp.square(x - mean), axes, keepdims=True)


def _last(x: Array, shape: Ints) -> Ints:
    return tuple(range(x.ndim - len(shape), x.ndim))


@functools.partial(lax.composite, name="tenstorrent.layer_norm")
def _layer_norm(x: Array, *scales: Array, normalized_shape: Ints, epsilon: float) -> Array:
    mean, variance = _moments(widened(x), _last(x, normalized_shape))
    return _affine((widened(x) - mean) * lax.rsqrt(variance + epsilon), scales).astype(x.dtype)


@functools.partial(lax.composite, name="tenstorrent.rms_norm")
def _rms_norm(x: Array, *scales: Array, normalized_shape: Ints, epsilon: float) -> Array:
    squares = jnp.mean(jnp.square(widened(x)), _last(x, normalized_shape), keepdims=True)
    return _affine(widened(x) * lax.rsqrt(squares + epsilon), scales).astype(x.dtype)


@lowers("native_layer_norm")
def layer_norm(
    out: Sequence[Spec], x: Array, shape: Ints, weight: Array | None, bias: Array | None, eps: float
) -> tuple[Array, ...]:
    weight = jnp.ones_like(bias) if weight is None and bias is not None else weight
    scales = [scale for scale in (weight, bias) if scale is not None]
    mean, variance = _moments(widened(x), _last(x, shape))
    return _layer_norm(x, *scales, normalized_shape=tuple(shape), epsilon=float(eps)), mean, lax.rsqrt(variance + eps)


@lowers("rms_norm")
def rms_norm(out: Spec, x: Array, shape: Ints, weight: Array | None = None, eps: float | None = None) -> Array:
    epsilon = float(jnp.finfo(widened(x).dtype).eps if eps is None else eps)
    return _rms_norm(x, *([] if weight is None else [weight]), normalized_shape=tuple(shape), epsilon=epsilon)


@lowers("_native_batch_norm_legit_no_training")
def batch_norm(
    out: Sequence[Spec], x: Array, weight: Array | None, bias: Array | None, mean: Array, variance: Array, *rest: Any
) -> tuple[Array, ...]:
    """As one scale and one shift for each channel, which a convolution can take in."""
    _, epsilon = rest
    scale = lax.rsqrt(widened(variance) + epsilon) * (1 if weight is None else widened(weight))
    shift = (0 if bias is None else widened(bias)) - widened(mean) * scale
    scale, shift = (vector.reshape(-1, *[1] * (x.ndim - 2)) for vector in (scale, shift))
    return widened(x) * scale + shift, *(jnp.zeros(spec.shape, spec.dtype) for spec in out[1:])
