"""Ops that have no rule, in terms of other ops. Nearly all are PyTorch's own; those here are missing there."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table

aten = torch.ops.aten
Decomposition = Callable[..., Any]
_OWN: dict[Any, Decomposition] = {}


def decomposition_for(op: Any) -> Decomposition | None:
    if op in _OWN:
        return _OWN[op]
    if op._can_decompose():
        return op.decompose
    return decomposition_table.get(op) or getattr(op, "impl_aten", None)


def _decomposes(*ops: Any) -> Callable[[Decomposition], Decomposition]:
    def register(function: Decomposition) -> Decomposition:
        _OWN.update(dict.fromkeys(ops, function))
        return function

    return register


def _positions_read(x: Tensor, size: Sequence[int], stride: Sequence[int], offset: int | None) -> Tensor:
    """For each element of a strided view of the memory of `x`, which element of the flattened `x` it is."""
    offset = x.storage_offset() if offset is None else offset
    layouts = (x.shape, x.stride(), x.storage_offset()), (size, stride, offset)
    extent = max(start + sum((n - 1) * step for n, step in zip(*layout)) for *layout, start in layouts) + 1
    places, wanted = (torch.arange(max(extent, 1)).as_strided(*layout).reshape(-1) for layout in layouts)
    positions = torch.full((max(extent, 1),), -1).scatter(0, places, torch.arange(x.numel()))[wanted]
    if (positions < 0).any():
        raise NotImplementedError("it reads memory outside its operand")
    return positions


@_decomposes(aten.as_strided.default)
def as_strided(x: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None) -> Tensor:
    return x.reshape(-1).index_select(0, _positions_read(x, size, stride, storage_offset)).reshape(size)


@_decomposes(aten.as_strided_scatter.default)
def as_strided_scatter(
    x: Tensor, source: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    positions = _positions_read(x, size, stride, storage_offset)
    return x.reshape(-1).index_copy(0, positions, source.reshape(-1)).reshape(x.shape)


@_decomposes(aten.native_dropout.default)
def dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    if train is False:
        return x, torch.ones_like(x, dtype=torch.bool)
    kept = aten.bernoulli.p(torch.empty_like(x, dtype=torch.bool), 1 - p)
    return x * kept * (1 / (1 - p) if p < 1 else 0), kept


@_decomposes(aten.bernoulli.default)
def bernoulli(probability: Tensor, *, generator: None = None) -> Tensor:
    return (torch.rand(probability.shape) < probability).to(probability.dtype)


@_decomposes(aten.masked_scatter.default)
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    x, mask = torch.broadcast_tensors(x, mask)
    positions = (mask.reshape(-1).cumsum(0) - 1).clamp(min=0)
    return torch.where(mask, source.reshape(-1).index_select(0, positions).reshape(x.shape), x) if source.numel() else x
