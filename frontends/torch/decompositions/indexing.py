"""Strided views, and reads and writes at positions."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import DynamicOutputShapeException

from ttc.frontends.torch.decompositions.registry import aten, decomposes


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


@decomposes(aten.as_strided.default)
def as_strided(x: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None) -> Tensor:
    return x.reshape(-1).index_select(0, _positions_read(x, size, stride, storage_offset)).reshape(size)


@decomposes(aten.as_strided_scatter.default)
def as_strided_scatter(
    x: Tensor, source: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    positions = _positions_read(x, size, stride, storage_offset)
    return x.reshape(-1).index_copy(0, positions, source.reshape(-1)).reshape(x.shape)


@decomposes(aten.masked_scatter.default)
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    x, mask = torch.broadcast_tensors(x, mask)
    positions = (mask.reshape(-1).cumsum(0) - 1).clamp(min=0)
    return torch.where(mask, source.reshape(-1).index_select(0, positions).reshape(x.shape), x) if source.numel() else x


@decomposes(aten.diagonal_scatter.default)
def diagonal_scatter(x: Tensor, source: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    positions = torch.arange(x.numel()).reshape(x.shape).diagonal(offset, dim1, dim2).reshape(-1)
    return x.reshape(-1).index_copy(0, positions, source.reshape(-1)).reshape(x.shape)


@decomposes(aten.unfold.default)
def unfold(x: Tensor, dim: int, size: int, step: int) -> Tensor:
    if not x.dim():
        return x.reshape(1)[:size]
    dim %= x.dim()
    positions = torch.arange(x.shape[dim]).unfold(0, size, step)
    return x.index_select(dim, positions.reshape(-1)).unflatten(dim, positions.shape).movedim(dim + 1, -1)


@decomposes(aten.repeat_interleave.Tensor)
def repeated_positions(counts: Tensor, *, output_size: int | None = None) -> Tensor:
    if output_size is None:
        raise DynamicOutputShapeException(aten.repeat_interleave.Tensor)
    return (torch.arange(output_size)[:, None] >= counts.cumsum(0)).sum(1).to(counts.dtype)


@decomposes(aten.take.default)
def take(x: Tensor, index: Tensor) -> Tensor:
    return aten.index(x.reshape(-1), [index.reshape(-1)]).reshape(index.shape)


@decomposes(aten.put.default)
def put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    return x.reshape(-1).index_put((index.reshape(-1),), source.reshape(-1), accumulate).reshape(x.shape)


@decomposes(aten.index_reduce.default)
def index_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    rows, source = (torch.atleast_1d(y).movedim(dim, -1) for y in (x, source))
    reduced = rows.scatter_reduce(-1, index.long().expand_as(source), source, reduce, include_self=include_self)
    return reduced.movedim(-1, dim).reshape(x.shape)


@decomposes(aten.index_fill.int_Scalar, aten.index_fill.int_Tensor)
def index_fill(x: Tensor, dim: int, index: Tensor, value: Tensor | complex) -> Tensor:
    """PyTorch's own goes through index_copy, which takes no positions from the end."""
    rows = torch.atleast_1d(x).movedim(dim, 0)
    filling = value.to(x.dtype) if isinstance(value, Tensor) else torch.tensor(value, dtype=x.dtype)
    return rows.index_put((index.reshape(-1),), filling).movedim(0, dim).reshape(x.shape)


@decomposes(aten.view.dtype)
def bits_of_int64(x: Tensor, dtype: torch.dtype) -> Tensor:
    """From its two words, since the device may hold only the lower one."""
    if dtype == x.dtype:
        return x
    words = torch.stack([x.int(), (x >> 31 >> 1).int()], -1).flatten(-min(x.dim() + 1, 2))
    bits = words if dtype == words.dtype else words.view(dtype)
    return bits if x.dim() else bits.reshape(())


@decomposes(aten.nonzero_static.default)
def places_of_nonzeros(x: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    if not x.numel() or not x.dim():
        return torch.full((size, x.dim()), fill_value)
    flat = torch.searchsorted((x != 0).reshape(-1).cumsum(0), torch.arange(1, size + 1))[:, None]
    strides = torch.tensor(torch.empty(x.shape, device="meta").stride())
    return torch.where(flat < x.numel(), flat // strides % torch.tensor(x.shape), fill_value)


@decomposes(aten.embedding_renorm.default)
def shorten_rows(table: Tensor, index: Tensor, max_norm: float, norm_type: float) -> Tensor:
    is_used = torch.zeros(len(table), 1, dtype=torch.bool).index_put([index.reshape(-1)], torch.tensor(True))
    norms = torch.linalg.vector_norm(table, norm_type, 1, keepdim=True)
    return torch.where(is_used & (norms > max_norm), table * (max_norm / (norms + 1e-7)), table)
