"""Mixtures of experts, in the spelling of JAX's `ragged_dot`, from which the compiler reads only the chosen ones."""

from typing import Any

import torch
from torch import Tensor

from ttc.frontends.torch.decompositions.registry import aten, decomposes

# transformers defines these when it is imported, for the types that `_grouped_mm` does not take.
FALLBACK, FALLBACK_BACKWARD = "transformers::grouped_mm_fallback", "transformers::grouped_mm_fallback_backward"


def _members(ends: Tensor, count: int) -> Tensor:
    """[groups, count, 1]: whether each row lies in each group."""
    sizes = ends.int() - torch.cat([ends.new_zeros(1), ends[:-1]]).int()
    ends, rows = sizes.cumsum(0, dtype=torch.int32), torch.arange(count, dtype=torch.int32).view(1, -1, 1)
    return ((ends - sizes).view(-1, 1, 1) <= rows) & (rows < ends.view(-1, 1, 1))


@decomposes(aten._grouped_mm.default, FALLBACK)
def grouped_product(x: Tensor, weights: Tensor, offs: Tensor | None = None, *rest: Any, **named: Any) -> Tensor:
    if offs is None:
        return torch.bmm(x, weights)
    if (x.dim(), weights.dim()) == (2, 2):  # the gradient of the weights
        return torch.where(_members(offs, x.shape[1]).mT, x, 0) @ weights
    if x.dim() != 2:
        return NotImplemented
    return torch.where(_members(offs, len(x)), x, 0).transpose(0, 1).flatten(1) @ weights.flatten(0, 1)


@decomposes(FALLBACK_BACKWARD)
def grouped_gradients(x: Tensor, weights: Tensor, offs: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
    return grouped_product(gradient, weights.mT, offs), grouped_product(x.T, gradient, offs)
