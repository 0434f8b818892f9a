"""The LAPACK custom calls that JAX emits for the CPU, computed with SciPy.

Each routine takes one problem of a batch and gives the call's results in order, with None for one that was not asked
for. Options are LAPACK's own letters, as character codes, and pivots count from 1.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ttc.hardware import dtypes
from ttc.hardware.errors import InputError
from ttc.hardware.program import Operation

Config = Mapping[str, Any]
Results = Sequence[Any]

_NOT_FINITE = -4  # the `info` for a matrix with NaN or infinity, on which an iteration might never end
_BLOCK_SIZE = 64  # workspace for each row or column, which lets LAPACK use its blocked algorithms


def _lapack(name: str, like: np.ndarray) -> Any:
    from scipy.linalg import get_lapack_funcs

    return get_lapack_funcs(name, dtype=like.dtype)


def _is(config: Config, option: str, letter: str) -> bool:
    return bool(config[option] == ord(letter))


def _workspace(matrix: np.ndarray) -> int:
    return _BLOCK_SIZE * (max(matrix.shape) + 1)


def _getrf(config: Config, a: np.ndarray) -> Results:
    lu, pivots, info = _lapack("getrf", a)(a)
    return lu, pivots + 1, info


def _potrf(config: Config, a: np.ndarray) -> Results:
    return _lapack("potrf", a)(a, lower=_is(config, "uplo", "L"), clean=False)


def _geqrf(config: Config, a: np.ndarray) -> Results:
    return _lapack("geqrf", a)(a, lwork=_workspace(a))[:2]


def _geqp3(config: Config, a: np.ndarray, fixed_columns: np.ndarray) -> Results:
    if fixed_columns.any():
        raise InputError("pivoted QR with fixed columns is not supported", remedy="Pass zeros as `jpvt`.")
    return _lapack("geqp3", a)(a, lwork=_workspace(a))[:3]


def _orgqr(config: Config, a: np.ndarray, taus: np.ndarray) -> Results:
    if not taus.size:
        return [np.eye(*a.shape)]
    return _lapack("orgqr", a)(a, taus, lwork=_workspace(a))[:1]


def _ormqr(config: Config, a: np.ndarray, taus: np.ndarray, c: np.ndarray) -> Results:
    if not taus.size or not c.size:
        return [c]
    side = "L" if config["left"] else "R"
    transpose = ("C" if np.iscomplexobj(a) else "T") if config["transpose"] else "N"
    return _lapack("ormqr", a)(side, transpose, a[:, : taus.size], taus, c, _workspace(c))[:1]


def _syevd(config: Config, a: np.ndarray) -> Results:
    solve = _lapack("heevd" if np.iscomplexobj(a) else "syevd", a)
    values, vectors, info = solve(a, compute_v=_is(config, "mode", "V"), lower=_is(config, "uplo", "L"))
    return vectors, values, info


def _geev(config: Config, a: np.ndarray) -> Results:
    wanted = _is(config, "compute_left", "V"), _is(config, "compute_right", "V")
    *values, left, right, info = _lapack("geev", a)(a, *wanted, lwork=_workspace(a))
    vectors = [found if asked else None for found, asked in zip((left, right), wanted)]
    if not np.iscomplexobj(a):
        vectors = [None if found is None else _join_conjugate_pairs(found, values[1]) for found in vectors]
    return *values, *vectors, info


def _join_conjugate_pairs(columns: np.ndarray, imaginary_parts: np.ndarray) -> np.ndarray:
    """A real matrix's pair of conjugate eigenvectors comes as two columns: the real and the imaginary part."""
    vectors, first = columns.astype(np.complex128), np.flatnonzero(imaginary_parts > 0)
    vectors[:, first] += 1j * columns[:, first + 1]
    vectors[:, first + 1] = vectors[:, first].conj()
    return vectors


def _svd(name: str, config: Config, a: np.ndarray) -> Results:
    vectors = not _is(config, "mode", "N")
    u, values, vt, info = _lapack(name, a)(a, compute_uv=vectors, full_matrices=_is(config, "mode", "A"))
    return (None, values, u, vt, info) if vectors else (None, values, None, None, info)


def _trsm(config: Config, a: np.ndarray, b: np.ndarray) -> Results:
    from scipy.linalg import get_blas_funcs

    solve = get_blas_funcs("trsm", dtype=a.dtype)
    right, lower, unit = _is(config, "side", "R"), _is(config, "uplo", "L"), _is(config, "diag", "U")
    return [solve(1, a, b, side=right, lower=lower, trans_a="NTC".index(chr(config["trans_x"])), diag=unit)]


def _gees(config: Config, a: np.ndarray) -> Results:
    if not _is(config, "sort", "N"):
        raise InputError("a Schur form with sorted eigenvalues is not supported", remedy="Leave sorting off.")
    wanted = _is(config, "mode", "V")
    form, selected, *values, vectors, _, info = _lapack("gees", a)(lambda *_: 0, a, wanted, lwork=_workspace(a))
    return form, vectors if wanted else None, *values, selected, info


def _gehrd(config: Config, a: np.ndarray) -> Results:
    if len(a) == 1:
        return a, None, 0
    return _lapack("gehrd", a)(a, lo=config["low"] - 1, hi=config["high"] - 1, lwork=_workspace(a))


def _sytrd(config: Config, a: np.ndarray) -> Results:
    if len(a) == 1:
        return a.real, a[0].real, None, None, 0
    reduce = _lapack("hetrd" if np.iscomplexobj(a) else "sytrd", a)
    return reduce(a, lower=_is(config, "uplo", "L"), lwork=_workspace(a))


def _gtsv(config: Config, below: np.ndarray, diagonal: np.ndarray, above: np.ndarray, b: np.ndarray) -> Results:
    """JAX pads the outer diagonals to the length of the main one."""
    if diagonal.size == 1:
        return below, diagonal, above, b / diagonal, int(diagonal[0] == 0)
    second, main, first, solution, info = _lapack("gtsv", b)(below[1:], diagonal, above[:-1], b)
    return np.append(below[0], second), main, np.append(first, above[-1]), solution, info


def _perturbed_solve(
    config: Config, below: np.ndarray, diagonal: np.ndarray, above: np.ndarray, b: np.ndarray
) -> Results:
    """A tridiagonal solve that stays finite on a singular matrix, by moving tiny pivots away from zero."""
    bands = np.stack([np.zeros_like(diagonal), np.append(0, above[:-1]), diagonal, np.append(below[1:], 0)])
    factors, pivots, _ = _lapack("gbtrf", b)(bands.astype(b.dtype), 1, 1)
    limits, (_, _, main, _) = np.finfo(b.dtype), factors
    smallest = max(limits.eps * np.abs(factors[:-1]).max(), np.sqrt(limits.tiny))
    tiny = np.abs(main) < smallest
    main[tiny] = np.copysign(smallest, main[tiny].real)
    return _lapack("gbtrs", b)(factors, 1, 1, b, pivots)[:1]


def _batched(routine: Callable[..., Results], op: Operation, inputs: list[np.ndarray]) -> list[np.ndarray]:
    results = [np.zeros(value.spec.shape, dtypes.numpy_dtype(value.spec.dtype)) for value in op.results]
    matrices = max(inputs, key=np.ndim)
    if not matrices.size and routine is not _ormqr:  # no reflectors at all leave ormqr's last operand as it is
        return results
    for index in np.ndindex(matrices.shape[:-2]):
        if routine in _ITERATIVE and not np.isfinite(matrices[index]).all():
            results[-1][index] = _NOT_FINITE
            continue
        found = routine(op.attributes.get("config") or {}, *(operand[index] for operand in inputs))
        for result, value in zip(results, found, strict=True):
            if value is not None:
                result[index] = value
    return results


_gesdd, _gesvd = functools.partial(_svd, "gesdd"), functools.partial(_svd, "gesvd")
_ITERATIVE = (_geev, _gees, _gesdd, _gesvd)
_REAL, _COMPLEX = "sd", "cz"
_ROUTINES: list[tuple[str, str, Callable[..., Results]]] = [
    (_REAL + _COMPLEX, "getrf", _getrf),
    (_REAL + _COMPLEX, "potrf", _potrf),
    (_REAL + _COMPLEX, "geqrf", _geqrf),
    (_REAL + _COMPLEX, "geqp3", _geqp3),
    (_REAL + _COMPLEX, "geev", _geev),
    (_REAL + _COMPLEX, "gesdd", _gesdd),
    (_REAL + _COMPLEX, "gesvd", _gesvd),
    (_REAL + _COMPLEX, "trsm", _trsm),
    (_REAL + _COMPLEX, "gees", _gees),
    (_REAL + _COMPLEX, "gehrd", _gehrd),
    (_REAL + _COMPLEX, "gtsv", _gtsv),
    (_REAL, "orgqr", _orgqr),
    (_COMPLEX, "ungqr", _orgqr),
    (_REAL, "ormqr", _ormqr),
    (_COMPLEX, "unmqr", _ormqr),
    (_REAL, "syevd", _syevd),
    (_COMPLEX, "heevd", _syevd),
    (_REAL, "sytrd", _sytrd),
    (_COMPLEX, "hetrd", _sytrd),
]

CUSTOM_CALLS: dict[str, Callable[[Operation, list[np.ndarray]], list[np.ndarray]]] = {
    f"lapack_{prefix}{name}_ffi": functools.partial(_batched, routine)
    for prefixes, name, routine in _ROUTINES
    for prefix in prefixes
}
CUSTOM_CALLS["tridiagonal_solve_perturbed_ffi"] = functools.partial(_batched, _perturbed_solve)
