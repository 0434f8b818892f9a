"""StableHLO's FFT, Cholesky factorisation and triangular solve, as custom calls."""

from typing import Any

import numpy as np

from ttc.hardware.program import Operation


def _widened(array: np.ndarray) -> np.ndarray:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def fft(op: Operation, inputs: list[np.ndarray]) -> list[np.ndarray]:
    config = op.attributes["config"]
    transform: dict[str, Any] = {"FFT": np.fft.fftn, "IFFT": np.fft.ifftn, "RFFT": np.fft.rfftn, "IRFFT": np.fft.irfftn}
    return [transform[config["type"]](_widened(inputs[0]), config["length"], range(-len(config["length"]), 0))]


def cholesky(op: Operation, inputs: list[np.ndarray]) -> list[np.ndarray]:
    matrices = _widened(inputs[0])
    factors = np.full_like(matrices, np.nan)  # for a matrix that is not positive definite
    for index in np.ndindex(matrices.shape[:-2]):
        try:
            factors[index] = np.linalg.cholesky(matrices[index], upper=not op.attributes["config"]["lower"])
        except np.linalg.LinAlgError:
            continue
    return [factors]


def triangular_solve(op: Operation, inputs: list[np.ndarray]) -> list[np.ndarray]:
    from scipy.linalg import get_blas_funcs

    config, (a, b) = op.attributes["config"], map(_widened, inputs)
    solve = get_blas_funcs("trsm", (a, b))
    transpose = ("NO_TRANSPOSE", "TRANSPOSE", "ADJOINT").index(config["transpose_a"])
    flags = {"side": not config["left_side"], "lower": config["lower"], "diag": config["unit_diagonal"]}
    for index in np.ndindex(b.shape[:-2]):
        b[index] = solve(1.0, a[index], b[index], trans_a=transpose, **flags)
    return [b]


CUSTOM_CALLS = {"fft": fft, "cholesky": cholesky, "triangular_solve": triangular_solve}
