"""Random choices, order statistics and distances."""

import torch
from torch import Tensor

from ttc.frontends.torch.decompositions.registry import aten, decomposes


@decomposes(aten.bernoulli.default)
def bernoulli(probability: Tensor, *, generator: None = None) -> Tensor:
    return (torch.rand(probability.shape) < probability).to(probability.dtype)


@decomposes(aten.multinomial.default)
def multinomial(weights: Tensor, count: int, replacement: bool = False, *, generator: None = None) -> Tensor:
    """The winners of a race between exponential clocks, which is also how PyTorch draws one sample."""
    if replacement and count > 1:
        return torch.cat([multinomial(weights, 1) for _ in range(count)], -1)
    speeds = weights / aten.exponential(torch.empty_like(weights))
    return speeds.argmax(-1, keepdim=True) if count == 1 else speeds.topk(count).indices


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
