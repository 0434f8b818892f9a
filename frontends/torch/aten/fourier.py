"""Fourier transforms, which run on the host."""

import math

import jax.numpy as jnp

from ttc.frontends.torch.aten.registry import Array, Ints, Spec, lowers


def _normalised(y: Array, signal: Ints, dims: Ints, normalization: int) -> Array:
    """0 leaves it, 1 divides by the root of the signal's size, and 2 by the size."""
    return y / math.prod(signal[dim] for dim in dims) ** (normalization / 2) if normalization else y


@lowers("_fft_r2c")
def real_transform(out: Spec, x: Array, dims: Ints, normalization: int, onesided: bool) -> Array:
    return _normalised((jnp.fft.rfftn if onesided else jnp.fft.fftn)(x, axes=dims), x.shape, dims, normalization)


@lowers("_fft_c2c")
def complex_transform(out: Spec, x: Array, dims: Ints, normalization: int, forward: bool) -> Array:
    y = jnp.fft.fftn(x, axes=dims) if forward else jnp.fft.ifftn(x, axes=dims, norm="forward")
    return _normalised(y, x.shape, dims, normalization)


@lowers("_fft_c2r")
def inverse_real_transform(out: Spec, x: Array, dims: Ints, normalization: int, size: int) -> Array:
    y = jnp.fft.irfftn(x, [out.shape[dim] for dim in dims], dims, norm="forward")
    return _normalised(y, out.shape, dims, normalization)
