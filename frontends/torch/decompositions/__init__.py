"""Ops that have no rule, in terms of other ops. Nearly all are PyTorch's own; those here are missing there."""

from ttc.frontends.torch.decompositions import (  # noqa: F401  (each registers its ops)
    experts,
    gradients,
    indexing,
    layers,
    lists,
    masks,
    matrices,
    products,
    quantised,
    recurrent,
    resampling,
    statistics,
)
from ttc.frontends.torch.decompositions.registry import decomposition_for, is_composite

__all__ = ["decomposition_for", "is_composite"]
