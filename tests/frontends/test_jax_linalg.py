"""Every LAPACK call that JAX can emit, against the CPU."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.lax import linalg
from jaxlib.cpu import _lapack

import ttc
from ttc.runtime.host.lapack import CUSTOM_CALLS


def of_any_matrix(a):
    reflectors, taus = jnp.linalg.qr(a, mode="raw")
    return (
        linalg.lu(a),
        linalg.qr(a, pivoting=True),
        linalg.svd(a),
        linalg.svd(a, full_matrices=False, algorithm=linalg.SvdAlgorithm.QR),
        linalg.svd(a, compute_uv=False),
        linalg.ormqr(reflectors.mT, taus, a, transpose=True),
        linalg.ormqr(reflectors.mT, taus, a.mT, left=False),
    )


def without_phases(values, *vectors):
    """An eigenvector's sign or phase is LAPACK's choice, and its projector is not."""
    return values, [v[..., :, None, :] * v[..., None, :, :].conj() for v in vectors]


def schur_without_phases(form, vectors):
    row = vectors[..., :1, :]
    return without_phases(row.mT * form * row.conj(), vectors)


def of_a_square_matrix(a):
    diagonals = a[..., 0], a[..., 0, :] + 4, a[..., -1]
    return (
        without_phases(*linalg.eig(a)),
        jnp.linalg.eigvals(a),
        without_phases(*linalg.eigh(a, symmetrize_input=False)[::-1]),
        without_phases(*linalg.eigh(a, symmetrize_input=False, lower=False)[::-1]),
        schur_without_phases(*linalg.schur(a)),
        linalg.hessenberg(a),
        linalg.tridiagonal(a),
        linalg.tridiagonal(a, lower=False),
        linalg.tridiagonal_solve(*diagonals, a),
        linalg.tridiagonal_solve(*diagonals, a, perturb_singular=True),
    )


def of_a_triangle(a):
    return (
        linalg.cholesky(a, symmetrize_input=False),
        linalg.triangular_solve(a, a),
        linalg.triangular_solve(a, a, left_side=True, lower=True, transpose_a=True, conjugate_a=True),
        linalg.triangular_solve(a, a, transpose_a=True, unit_diagonal=True),
    )


def matrices(shape, dtype):
    real, imaginary = np.random.default_rng(0).normal(size=(2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def assert_close(got, wanted):
    for index, pair in enumerate(zip(jax.tree.leaves(got), jax.tree.leaves(wanted), strict=True)):
        tolerance = 1e-9 if pair[1].dtype in ("float64", "complex128") else 1e-3
        np.testing.assert_allclose(*pair, rtol=tolerance, atol=tolerance, strict=True, err_msg=f"result {index}")


@pytest.fixture(autouse=True)
def with_64_bits():
    with jax.enable_x64(True):
        yield


@pytest.mark.parametrize(
    ("function", "shape", "dtype"),
    [
        (of_any_matrix, (2, 5, 3), "float32"),
        (of_any_matrix, (3, 5), "float64"),
        (of_any_matrix, (2, 1, 3, 4), "complex64"),
        (of_any_matrix, (4, 2), "complex128"),
        (of_a_square_matrix, (2, 5, 5), "float32"),
        (of_a_square_matrix, (2, 2), "float64"),
        (of_a_square_matrix, (2, 1, 1), "complex64"),
        (of_a_square_matrix, (2, 4, 4), "complex128"),
    ],
)
def test_factorisations(put, function, shape, dtype):
    a = matrices(shape, dtype)
    assert_close(jax.jit(function)(put(a)), jax.jit(function)(a))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_a_program_that_was_lowered_for_the_cpu(dtype):
    a = matrices((2, 4, 4), dtype) + 5 * np.eye(4, dtype=dtype)
    text = jax.jit(of_a_triangle).lower(a).as_text()
    assert set(re.findall(r"@lapack_.(\w+)_ffi", text)) == {"potrf", "trsm"}
    assert_close(ttc.compile(text)(a), jax.jit(of_a_triangle)(a))


def test_a_matrix_with_nan_spoils_only_itself(put):
    a = matrices((2, 3, 3), "float32")
    a[0, 1, 1] = np.nan
    for values in jnp.linalg.eigvals(put(a)), jnp.linalg.svdvals(put(a)):
        assert np.isnan(values)[0].all() and np.isfinite(values)[1].all()


def test_a_perturbed_solve_of_a_singular_matrix_finds_its_null_space(put):
    below, diagonal, above = np.float32([[0, 1, 1], [1, 2, 1], [1, 1, 0]])
    b = np.float32([[1], [0], [0]])
    x = np.asarray(linalg.tridiagonal_solve(*put((below, diagonal, above, b)), perturb_singular=True))[:, 0]
    np.testing.assert_allclose(x / x[0], [1, -1, 1], atol=1e-4)


def test_no_target_of_jaxlib_is_missing():
    assert set(_lapack.registrations()) <= set(CUSTOM_CALLS)
