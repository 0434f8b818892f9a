"""Triangular factorisations, solves and determinants, which run on the host."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ttc.frontends.torch.aten.registry import Array, Spec, lowers

_LAPACK_PREFIXES = {"float32": "s", "float64": "d", "complex64": "c", "complex128": "z"}


def _first_on_diagonal(is_bad: Array) -> Array:
    """LAPACK's `info`: counted from 1, and 0 where there is none."""
    size = is_bad.shape[-1]
    places = jnp.where(jnp.diagonal(is_bad, 0, -2, -1), jnp.arange(1, size + 1, dtype=np.int32), size + 1)
    return places.min(-1, initial=size + 1) % (size + 1)


@lowers("linalg_cholesky_ex")
def cholesky(out: Sequence[Spec], x: Array, upper: bool = False, check_errors: bool = False) -> Sequence[Array]:
    """LAPACK's own routine, since JAX's hides which minor was not positive-definite."""
    results = jax.ShapeDtypeStruct(x.shape, x.dtype), jax.ShapeDtypeStruct(x.shape[:-2], np.int32)
    routine = jax.ffi.ffi_call(f"lapack_{_LAPACK_PREFIXES[x.dtype.name]}potrf_ffi", results)
    factor, info = routine(x, uplo=np.uint8(ord("U" if upper else "L")))
    info = jnp.where(info == 0, _first_on_diagonal(jnp.isnan(factor)), info)  # OpenBLAS lets a NaN pass
    return jnp.triu(factor) if upper else jnp.tril(factor), info


@lowers("linalg_inv_ex")
def inverse(out: Sequence[Spec], x: Array, check_errors: bool = False) -> Sequence[Array]:
    return jnp.linalg.inv(x), _first_on_diagonal(_factors(x)[0] == 0)


@lowers("linalg_solve_triangular")
def solve_triangular(
    out: Spec, a: Array, b: Array, upper: bool, left: bool = True, unitriangular: bool = False
) -> Array:
    a, b = (jnp.broadcast_to(x, (*out.shape[:-2], *x.shape[-2:])) for x in (a, b))
    return lax.linalg.triangular_solve(a, b, left_side=left, lower=not upper, unit_diagonal=unitriangular)


def _factors(x: Array) -> tuple[Array, Array]:
    lu, pivots, _ = lax.linalg.lu(x)
    return lu, pivots + np.int32(1)


@lowers("linalg_lu_factor_ex")
def factorise(out: Sequence[Spec], x: Array, pivot: bool = True, check_errors: bool = False) -> Sequence[Array]:
    if not pivot:
        raise NotImplementedError("LU without pivoting")
    lu, pivots = _factors(x)
    return lu, pivots, _first_on_diagonal(lu[..., : pivots.shape[-1], : pivots.shape[-1]] == 0)


@lowers("lu_unpack")
def unpack(
    out: Sequence[Spec], lu: Array, pivots: Array, unpack_data: bool = True, unpack_pivots: bool = True
) -> Sequence[Array]:
    rows, rank, nothing = lu.shape[-2], min(lu.shape[-2:]), jnp.zeros(0)
    order = lax.linalg.lu_pivots_to_permutation(pivots - 1, rows) if unpack_pivots else None
    permutation = nothing if order is None else order[..., None, :] == jnp.arange(rows, dtype=np.int32)[:, None]
    lower = jnp.tril(lu[..., :rank], -1) + jnp.eye(rows, rank, dtype=lu.dtype)
    return (permutation, lower, jnp.triu(lu[..., :rank, :])) if unpack_data else (permutation, nothing, nothing)


@lowers("_linalg_solve_ex")
def solve(out: Sequence[Spec], a: Array, b: Array, left: bool = True, check_errors: bool = False) -> Sequence[Array]:
    is_vector = b.ndim == 1 or b.shape == a.shape[:-1]
    columns = b[..., None] if is_vector else b
    result = jnp.linalg.solve(a, columns) if left else jnp.linalg.solve(a.mT, columns.mT).mT
    lu, pivots = _factors(a)
    return result[..., 0] if is_vector else result, lu, pivots, _first_on_diagonal(lu == 0)


@lowers("linalg_lu_solve")
def solve_factored(out: Spec, lu: Array, pivots: Array, b: Array, left: bool = True, adjoint: bool = False) -> Array:
    """The gradients of `solve` and `det` call it."""
    lu, b = (jnp.broadcast_to(x, (*out.shape[:-2], *x.shape[-2:])) for x in (lu, b))
    factors = lu, jnp.broadcast_to(pivots - 1, lu.shape[:-1])
    if left:
        return jax.scipy.linalg.lu_solve(factors, b, 2 * adjoint)
    return jnp.conj(jax.scipy.linalg.lu_solve(factors, jnp.conj(b.mT), 2 * (not adjoint)).mT)


def _is_factorised_as_given(x: Any) -> bool:
    """The gradient of a determinant expects the factors of the transpose, where the rows lie one after the other."""
    return bool(x.is_complex() or not x.is_contiguous() or x.mT.is_contiguous())


@lowers("_linalg_det", when=_is_factorised_as_given)
def determinant(out: Sequence[Spec], x: Array) -> Sequence[Array]:
    return jnp.linalg.det(x), *_factors(x)


@lowers("_linalg_slogdet", when=_is_factorised_as_given)
def log_determinant(out: Sequence[Spec], x: Array) -> Sequence[Array]:
    return *jnp.linalg.slogdet(x), *_factors(x)
