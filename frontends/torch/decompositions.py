"""Ops that have no rule, in terms of other ops. Nearly all are PyTorch's own; those here are missing there."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._subclasses.fake_tensor import DynamicOutputShapeException

aten = torch.ops.aten
Decomposition = Callable[..., Any]
_SUM, _MAX = 0, 2  # modes of an embedding bag; 1 is the mean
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


@_decomposes(aten.diagonal_scatter.default)
def diagonal_scatter(x: Tensor, source: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    positions = torch.arange(x.numel()).reshape(x.shape).diagonal(offset, dim1, dim2).reshape(-1)
    return x.reshape(-1).index_copy(0, positions, source.reshape(-1)).reshape(x.shape)


@_decomposes(aten.unfold.default)
def unfold(x: Tensor, dim: int, size: int, step: int) -> Tensor:
    if not x.dim():
        return x.reshape(1)[:size]
    dim %= x.dim()
    positions = torch.arange(x.shape[dim]).unfold(0, size, step)
    return x.index_select(dim, positions.reshape(-1)).unflatten(dim, positions.shape).movedim(dim + 1, -1)


@_decomposes(aten.repeat_interleave.Tensor)
def repeated_positions(counts: Tensor, *, output_size: int | None = None) -> Tensor:
    if output_size is None:
        raise DynamicOutputShapeException(aten.repeat_interleave.Tensor)
    return (torch.arange(output_size)[:, None] >= counts.cumsum(0)).sum(1).to(counts.dtype)


@_decomposes(aten.multinomial.default)
def multinomial(weights: Tensor, count: int, replacement: bool = False, *, generator: None = None) -> Tensor:
    """The winners of a race between exponential clocks, which is also how PyTorch draws one sample."""
    if replacement and count > 1:
        return torch.cat([multinomial(weights, 1) for _ in range(count)], -1)
    speeds = weights / aten.exponential(torch.empty_like(weights))
    return speeds.argmax(-1, keepdim=True) if count == 1 else speeds.topk(count).indices


@_decomposes(aten.take.default)
def take(x: Tensor, index: Tensor) -> Tensor:
    return aten.index(x.reshape(-1), [index.reshape(-1)]).reshape(index.shape)


@_decomposes(aten.put.default)
def put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    return x.reshape(-1).index_put((index.reshape(-1),), source.reshape(-1), accumulate).reshape(x.shape)


@_decomposes(aten.index_reduce.default)
def index_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    rows, source = (torch.atleast_1d(y).movedim(dim, -1) for y in (x, source))
    reduced = rows.scatter_reduce(-1, index.long().expand_as(source), source, reduce, include_self=include_self)
    return reduced.movedim(-1, dim).reshape(x.shape)


@_decomposes(aten.polar.default)
def polar(radius: Tensor, angle: Tensor) -> Tensor:
    return torch.complex(radius * angle.cos(), radius * angle.sin())


@_decomposes(aten._trilinear.default)
def trilinear(*arguments: Any) -> Tensor:
    """Three tensors, the dimensions that each lacks, and those that their product is summed over."""
    factors, lacking, summed = list(arguments[:3]), arguments[3:6], arguments[6]
    rank = factors[0].dim() + len(lacking[0])
    kept = [[d for d in range(rank) if d not in dims] for dims in (*lacking, summed)]
    return torch.einsum(*(part for pair in zip(factors, kept) for part in pair), kept[3])


@_decomposes(aten.addbmm.default)
def addbmm(x: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    return torch.addmm(x, a.transpose(0, 1).flatten(1), b.flatten(0, 1), beta=beta, alpha=alpha)


@_decomposes(aten._grouped_mm.default)
def grouped_product(x: Tensor, weights: Tensor, offs: Tensor | None = None, *rest: Any, **named: Any) -> Tensor:
    """A mixture of experts. Shapes are static, so each expert sees every row, and the others' rows are dropped."""
    if offs is None:
        return torch.bmm(x, weights)
    rows = torch.arange(x.shape[0 if weights.dim() == 3 else 1])
    starts = torch.cat([offs.new_zeros(1), offs[:-1]])
    chosen = (rows >= starts[:, None]) & (rows < offs[:, None])
    if (x.dim(), weights.dim()) == (2, 2):  # the gradient of the weights
        return torch.where(chosen[:, None], x, 0) @ weights
    if x.dim() != 2:
        return NotImplemented
    return functools.reduce(torch.add, (torch.where(own[:, None], x @ w, 0) for own, w in zip(chosen, weights)))


def _bags(indices: Tensor, offsets: Tensor, count: int, padding: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each index's bag, whether it counts, and each bag's size."""
    bags = (torch.arange(len(indices))[:, None] >= offsets[1:count]).sum(1)
    counts = indices != padding
    return bags, counts, ((bags == torch.arange(count)[:, None]) & counts).sum(1)


@_decomposes(aten._embedding_bag.default, aten._embedding_bag_forward_only.default)
def embedding_bag(table: Tensor, indices: Tensor, offsets: Tensor, *rest: Any) -> Sequence[Tensor]:
    _, mode, _, factors, has_end, padding = *rest, *(False, _SUM, False, None, False, -1)[len(rest) :]
    bags, counts, sizes = _bags(indices, offsets, len(offsets) - has_end, padding)
    rows, zeros = aten.embedding(table, indices), table.new_zeros(len(sizes), table.shape[1])
    rows = torch.where(
        counts[:, None], rows if factors is None else rows * factors[:, None], -math.inf if mode == _MAX else 0
    )
    if mode == _MAX:
        result = torch.where(sizes[:, None] > 0, zeros.index_reduce(0, bags, rows, "amax", include_self=False), 0)
    else:
        result = zeros.index_add(0, bags, rows) / (1 if mode == _SUM else sizes.clamp(min=1)[:, None])
    return result, bags, sizes, sizes


@_decomposes(aten._embedding_bag_backward.default)
def embedding_bag_backward(gradient: Tensor, indices: Tensor, offsets: Tensor, *rest: Any) -> Tensor:
    count, by_frequency, mode, sparse, factors, padding = (*rest, -1)[3:9]
    if by_frequency or sparse or mode == _MAX:
        return NotImplemented
    bags, _, sizes = _bags(indices, offsets, len(gradient), padding)
    rows = (gradient / (1 if mode == _SUM else sizes.clamp(min=1)[:, None])).index_select(0, bags)
    return aten.embedding_dense_backward(
        rows if factors is None else rows * factors[:, None], indices, count, padding, False
    )


@_decomposes(aten.histc.default)
def histogram(x: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    values = x.reshape(-1).float()
    low, high = (values.min(), values.max()) if min == max else (torch.tensor(min), torch.tensor(max))
    low, high = torch.where(low == high, low - 1, low), torch.where(low == high, high + 1, high)
    places = ((values - low) * bins / (high - low)).floor().clamp(max=bins - 1)
    hits = (places[:, None] == torch.arange(bins)) & ((values >= low) & (values <= high))[:, None]
    return hits.sum(0).to(x.dtype)


@_decomposes(aten._cdist_forward.default)
def distances(x: Tensor, y: Tensor, p: float, compute_mode: int | None) -> Tensor:
    return torch.linalg.vector_norm(x.unsqueeze(-2) - y.unsqueeze(-3), p, -1)


@_decomposes(aten.kthvalue.default)
def kth_value(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> list[Tensor]:
    found = [y.narrow(dim, k - 1, 1) for y in torch.atleast_1d(x).sort(dim=dim, stable=True)]
    return [y if keepdim and x.dim() else y.squeeze(dim) for y in found]


@_decomposes(aten.median.dim)
def median_along(x: Tensor, dim: int, keepdim: bool = False) -> list[Tensor]:
    """A NaN sorts last, and is the median of whatever holds one."""
    size = x.shape[dim] if x.dim() else 1
    middle, last = kth_value(x, (size + 1) // 2, dim, keepdim), kth_value(x, size, dim, keepdim)
    return [torch.where(last[0].isnan(), b, a) for a, b in zip(middle, last)]


@_decomposes(aten.median.default)
def median(x: Tensor) -> Tensor:
    return median_along(x.reshape(-1), 0)[0]


def _resampling_matrix(
    op: Any, lengths: Sequence[int], counts: Sequence[int], axis: int, rest: Sequence[Any]
) -> Tensor:
    """[length, count]: what the op does along one axis, found by giving it an identity matrix."""
    rank, length = len(lengths), lengths[axis]
    flags = [x for x in rest if isinstance(x, bool)]
    scales = [scale if d == axis else None for d, scale in enumerate([*rest[len(flags) :], *[None] * rank][:rank])]
    # The other axes have two elements, since some of PyTorch's kernels treat one specially.
    identity = torch.eye(length).reshape(length, 1, length, *[1] * (rank - 1)).expand(-1, -1, -1, *[2] * (rank - 1))
    size = [counts[axis] if d == axis else 2 for d in range(rank)]
    resampled = op(identity.movedim(2, 2 + axis).contiguous(), size, *flags, *scales)
    return resampled.movedim(2 + axis, 1).reshape(length, counts[axis], -1)[..., 0]


def _resample(op: Any, x: Tensor, counts: Sequence[int], *rest: Any) -> Tensor:
    for axis in range(len(counts)):
        matrix = _resampling_matrix(op, x.shape[2:], counts, axis, rest)
        x = (x.movedim(2 + axis, -1) @ matrix.to(x.dtype)).movedim(-1, 2 + axis)
    return x


def _resample_backward(op: Any, gradient: Tensor, counts: Sequence[int], shape: Sequence[int], *rest: Any) -> Tensor:
    for axis in range(len(counts)):
        matrix = _resampling_matrix(op, shape[2:], counts, axis, rest)
        gradient = (gradient.movedim(2 + axis, -1) @ matrix.T.to(gradient.dtype)).movedim(-1, 2 + axis)
    return gradient


for _name in ("_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"):
    _OWN[getattr(aten, _name).default] = functools.partial(_resample, getattr(aten, _name).default)
for _name in (
    *("_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa", "upsample_bicubic2d"),
    *("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"),
    *(f"{kind}{rank}d" for kind in ("upsample_nearest", "_upsample_nearest_exact") for rank in (1, 2, 3)),
):
    _OWN[getattr(aten, f"{_name}_backward").default] = functools.partial(
        _resample_backward, getattr(aten, _name).default
    )
