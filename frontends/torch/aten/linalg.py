"""Fourier transforms and the commonest factorisations, which run on the host."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax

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


def _failures(result: Array) -> Array:
    return ~jnp.isfinite(result).all((-2, -1))


@lowers("linalg_cholesky_ex")
def cholesky(out: Sequence[Spec], x: Array, upper: bool = False, check_errors: bool = False) -> Sequence[Array]:
    factor = jnp.linalg.cholesky(x, upper=upper, symmetrize_input=False)
    return factor, _failures(factor)


@lowers("linalg_inv_ex")
def inverse(out: Sequence[Spec], x: Array, check_errors: bool = False) -> Sequence[Array]:
    result = jnp.linalg.inv(x)
    return result, _failures(result)


@lowers("linalg_solve_triangular")
def solve_triangular(
    out: Spec, a: Array, b: Array, upper: bool, left: bool = True, unitriangular: bool = False
) -> Array:
    a, b = (jnp.broadcast_to(x, (*out.shape[:-2], *x.shape[-2:])) for x in (a, b))
    return lax.linalg.triangular_solve(a, b, left_side=left, lower=not upper, unit_diagonal=unitriangular)


def _factors(x: Array) -> tuple[Array, Array]:
    lu, pivots, _ = lax.linalg.lu(x)
    return lu, pivots + np.int32(1)


@lowers("_linalg_solve_ex")
def solve(out: Sequence[Spec], a: Array, b: Array, left: bool = True, check_errors: bool = False) -> Sequence[Array]:
    is_vector = b.ndim == 1 or b.shape == a.shape[:-1]
    columns = b[..., None] if is_vector else b
    result = jnp.linalg.solve(a, columns) if left else jnp.linalg.solve(a.mT, columns.mT).mT
    lu, pivots = _factors(a)
    return result[..., 0] if is_vector else result, lu, pivots, (jnp.diagonal(lu, 0, -2, -1) == 0).any(-1)


@lowers("_linalg_det")
def determinant(out: Sequence[Spec], x: Array) -> Sequence[Array]:
    return jnp.linalg.det(x), *_factors(x)


@lowers("_linalg_slogdet")
def log_determinant(out: Sequence[Spec], x: Array) -> Sequence[Array]:
    return *jnp.linalg.slogdet(x), *_factors(x)
