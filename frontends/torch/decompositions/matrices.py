"""Solves and inverses in terms of the factorisations that have rules."""

import torch
from torch import Tensor

from ttc.frontends.torch.decompositions.registry import aten, decomposes


@decomposes(aten.cholesky.default)
def cholesky(x: Tensor, upper: bool = False) -> Tensor:
    return torch.linalg.cholesky_ex(x, upper=upper, check_errors=True)[0]


@decomposes(aten.cholesky_solve.default)
def solve_by_cholesky(b: Tensor, factor: Tensor, upper: bool = False) -> Tensor:
    lower = factor.mH if upper else factor
    return torch.linalg.solve_triangular(lower.mH, torch.linalg.solve_triangular(lower, b, upper=False), upper=True)


@decomposes(aten.cholesky_inverse.default)
def invert_by_cholesky(factor: Tensor, upper: bool = False) -> Tensor:
    return solve_by_cholesky(torch.eye(factor.shape[-1], dtype=factor.dtype).expand(factor.shape), factor, upper)


@decomposes(aten.triangular_solve.default)
def solve_triangular(
    b: Tensor, a: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> tuple[Tensor, Tensor]:
    x = torch.linalg.solve_triangular(
        a.mT if transpose else a, b, upper=upper != transpose, unitriangular=unitriangular
    )
    return x, a.expand(*x.shape[:-2], -1, -1).clone()


@decomposes(aten.linalg_lu.default)
def lower_and_upper(x: Tensor, *, pivot: bool = True) -> tuple[Tensor, ...]:
    return tuple(torch.lu_unpack(*torch.linalg.lu_factor_ex(x, pivot=pivot)[:2]))


@decomposes(aten.linalg_pinv.atol_rtol_tensor)
def pseudoinverse(
    x: Tensor, *, atol: Tensor | None = None, rtol: Tensor | None = None, hermitian: bool = False
) -> Tensor:
    if not x.numel():
        return torch.zeros(x.mT.shape, dtype=x.dtype)
    if hermitian:
        values, left = torch.linalg.eigh(x)
        right = left.mH
    else:
        left, values, right = torch.linalg.svd(x, full_matrices=False)
    absolute = torch.zeros(()) if atol is None else atol.to(values.dtype)
    usual = torch.finfo(x.dtype).eps * max(x.shape[-2:])
    relative = torch.where(absolute > 0, 0, usual) if rtol is None else rtol.to(values.dtype)
    least = torch.maximum(absolute, relative * values.abs().amax(-1))[..., None]
    return (right.mH * torch.where(values.abs() > least, 1 / values, 0)[..., None, :]) @ left.mH
