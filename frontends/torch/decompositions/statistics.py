"""Random choices, order statistics and distances."""

import torch
from torch import Tensor

from ttc.frontends.torch.decompositions.registry import aten, decomposes


@decomposes(aten.bernoulli.default)
def bernoulli(probability: Tensor, *, generator: None = None) -> Tensor:
    return (torch.rand(probability.shape) < probability).to(probability.dtype)


@decomposes(aten.multinomial.default)
def multinomial(weights: Tensor, count: int, replacement: bool = False, *, generator: None = None) -> Tensor:
    """The winners of a race between exponential clocks, or places in the running sum, as PyTorch draws them."""
    if replacement and count > 1:
        totals, draws = weights.float().cumsum(-1), torch.rand(*weights.shape[:-1], count, dtype=torch.float64).float()
        return (totals[..., None, :] < (draws * totals[..., -1:])[..., None]).sum(-1)
    speeds = weights / aten.exponential(torch.empty_like(weights))
    return speeds.argmax(-1, keepdim=True) if count == 1 else speeds.topk(count).indices


@decomposes(aten.normal.Tensor_Tensor, aten.normal.Tensor_float, aten.normal.float_Tensor)
def normal(mean: Tensor | float, std: Tensor | float = 1, *, generator: None = None) -> Tensor:
    """PyTorch's own decomposition draws float32, and so other numbers for a narrower type."""
    shape = torch.broadcast_shapes(*(x.shape for x in (mean, std) if isinstance(x, Tensor)))
    return torch.randn(shape, dtype=torch.result_type(mean, std)) * std + mean


@decomposes(aten.bucketize.Tensor)
def bucket(x: Tensor, edges: Tensor, *, out_int32: bool = False, right: bool = False) -> Tensor:
    return torch.searchsorted(edges, x, out_int32=out_int32, right=right)


@decomposes(aten.polar.default)
def polar(radius: Tensor, angle: Tensor) -> Tensor:
    return torch.complex(radius * angle.cos(), radius * angle.sin())


@decomposes(aten.histc.default)
def histogram(x: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    values = x.reshape(-1).float()
    low, high = (values.min(), values.max()) if min == max else (torch.tensor(min), torch.tensor(max))
    low, high = torch.where(low == high, low - 1, low), torch.where(low == high, high + 1, high)
    places = ((values - low) * bins / (high - low)).floor().clamp(max=bins - 1)
    hits = (places[:, None] == torch.arange(bins)) & ((values >= low) & (values <= high))[:, None]
    return hits.sum(0).to(x.dtype)


@decomposes(aten._cdist_forward.default)
def distances(x: Tensor, y: Tensor, p: float, compute_mode: int | None) -> Tensor:
    return torch.linalg.vector_norm(x.unsqueeze(-2) - y.unsqueeze(-3), p, -1)


@decomposes(aten._pdist_forward.default)
def distances_within(x: Tensor, p: float = 2) -> Tensor:
    first, second = torch.triu_indices(len(x), len(x), 1)
    return torch.linalg.vector_norm(x.index_select(0, first) - x.index_select(0, second), p, -1)


@decomposes(aten.kthvalue.default)
def kth_value(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> list[Tensor]:
    found = [y.narrow(dim, k - 1, 1) for y in torch.atleast_1d(x).sort(dim=dim, stable=True)]
    return [y if keepdim and x.dim() else y.squeeze(dim) for y in found]


@decomposes(aten.median.dim)
def median_along(x: Tensor, dim: int, keepdim: bool = False) -> list[Tensor]:
    """A NaN sorts last, and is the median of whatever holds one."""
    size = x.shape[dim] if x.dim() else 1
    middle, last = kth_value(x, (size + 1) // 2, dim, keepdim), kth_value(x, size, dim, keepdim)
    return [torch.where(last[0].isnan(), b, a) for a, b in zip(middle, last)]


@decomposes(aten.median.default)
def median(x: Tensor) -> Tensor:
    return median_along(x.reshape(-1), 0)[0]


@decomposes(aten.nanmedian.dim)
def median_of_numbers_along(x: Tensor, dim: int, keepdim: bool = False) -> list[Tensor]:
    values, places = torch.atleast_1d(x).sort(dim=dim, stable=True)
    middle = ((~values.isnan()).sum(dim, keepdim=True) - 1).clamp(min=0) // 2
    return [
        y.gather(dim, middle) if keepdim and x.dim() else y.gather(dim, middle).squeeze(dim) for y in (values, places)
    ]


@decomposes(aten.nanmedian.default)
def median_of_numbers(x: Tensor) -> Tensor:
    return median_of_numbers_along(x.reshape(-1), 0)[0]


@decomposes(aten.mode.default)
def mode(x: Tensor, dim: int = -1, keepdim: bool = False) -> list[Tensor]:
    """The smallest of the commonest values, and its last place."""
    values, places = torch.atleast_1d(x).movedim(dim, -1).sort(stable=True)
    positions = torch.arange(values.shape[-1])
    starts = torch.where(values != values.roll(1, -1), positions, 0).cummax(-1).values
    best = (positions - starts).argmax(-1, keepdim=True)
    found = [y.gather(-1, best).movedim(-1, dim) for y in (values, places)]
    return [y if keepdim and x.dim() else y.squeeze(dim) for y in found]
