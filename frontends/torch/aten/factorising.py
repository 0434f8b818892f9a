"""Orthogonal and spectral factorisations, which run on the host."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from ttc.frontends.torch.aten.registry import Array, Spec, lowers


def _absent(spec: Spec) -> Array:
    """A result that was not asked for."""
    return jnp.zeros(spec.shape, spec.dtype)


@lowers("_linalg_svd")
def singular_values(
    out: Sequence[Spec], x: Array, full_matrices: bool = False, compute_uv: bool = True, driver: Any = None
) -> Sequence[Array]:
    if compute_uv:
        return tuple(jnp.linalg.svd(x, full_matrices)) if x.size else _of_nothing(out)
    return _absent(out[0]), jnp.linalg.svdvals(x), _absent(out[2])


def _of_nothing(out: Sequence[Spec]) -> Sequence[Array]:
    """The square factors of a matrix without elements are identities."""
    return _identities(out[0]), _absent(out[1]), _identities(out[2])


def _identities(like: Spec | Array) -> Array:
    return jnp.broadcast_to(jnp.eye(like.shape[-2], like.shape[-1], dtype=like.dtype), like.shape)


@lowers("_linalg_eigh")
def hermitian_eigenvalues(out: Sequence[Spec], x: Array, side: str = "L", compute_v: bool = True) -> Sequence[Array]:
    vectors, values = lax.linalg.eigh(x, lower=side.upper() == "L", symmetrize_input=False)
    return values, vectors if compute_v else _absent(out[1])


@lowers("linalg_eig")
def eigenvectors(out: Sequence[Spec], x: Array) -> Sequence[Array]:
    return tuple(jnp.linalg.eig(x))


@lowers("_linalg_eigvals")
def eigenvalues(out: Spec, x: Array) -> Array:
    return jnp.linalg.eigvals(x)


@lowers("linalg_qr")
def orthogonal_and_triangular(out: Sequence[Spec], x: Array, mode: str = "reduced") -> Sequence[Array]:
    q, r = lax.linalg.qr(x, full_matrices=mode == "complete")
    return _absent(out[0]) if mode == "r" else q, r


@lowers("geqrf")
def reflectors(out: Sequence[Spec], x: Array) -> Sequence[Array]:
    transposed, factors = jnp.linalg.qr(x, "raw")
    return transposed.mT, factors


@lowers("linalg_householder_product")
def reflected(out: Spec | None, x: Array, factors: Array) -> Array:
    if not factors.size:
        return _identities(x)
    return lax.linalg.householder_product(x, factors)


@lowers("ormqr")
def reflect(out: Spec, x: Array, factors: Array, other: Array, left: bool = True, transpose: bool = False) -> Array:
    side = x.shape[-2]
    q = reflected(None, jnp.pad(x[..., :side], [(0, 0)] * (x.ndim - 1) + [(0, max(side - x.shape[-1], 0))]), factors)
    q = q.mT.conj() if transpose else q
    return q @ other if left else other @ q


@lowers("linalg_matrix_exp")
def exponential(out: Spec, x: Array) -> Array:
    """Taylor's series of x / 2^n, squared n times. Unlike JAX's, it takes any norm, and needs no solve."""
    norm = jnp.abs(x).sum(-2, keepdims=True).max(-1, keepdims=True)
    halvings = jnp.where(jnp.isfinite(norm), jnp.ceil(jnp.log2(jnp.maximum(norm, 1))), 0)
    small, identity = x * jnp.exp2(-halvings), jnp.eye(x.shape[-1], dtype=x.dtype)
    with jax.default_matmul_precision("highest"):
        total = identity
        for order in range(18 if jnp.finfo(x.dtype).bits > 32 else 10, 0, -1):
            total = identity + small @ total / order
        most = halvings.max().astype("int32")
        return lax.fori_loop(0, most, lambda turn, y: jnp.where(turn < halvings, y @ y, y), total)
