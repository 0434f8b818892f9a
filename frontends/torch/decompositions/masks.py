"""Writes through a mask that stands beside other indices, as in `x[mask, columns] = values`."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from ttc.frontends.torch.decompositions.registry import aten, decomposes


def _true_places(mask: Tensor, length: int) -> Tensor:
    """The first `length` of them, and then the place after the mask's end."""
    slots = torch.where(mask, mask.cumsum(0) - 1, length).clamp(0, length)
    return torch.full((length + 1,), len(mask)).index_put((slots,), torch.arange(len(mask)))[:length]


def _flat_masks(x: Tensor, indices: Sequence[Tensor | None]) -> tuple[Tensor, dict[int, Tensor]]:
    """With one dimension for each mask; the indices by their dimension."""
    given = {}
    for dim, index in enumerate(indices):
        if index is not None and index.dtype in (torch.bool, torch.uint8):
            x, index = x.flatten(dim, dim + index.dim() - 1), index.bool().reshape(-1)
        if index is not None:
            given[dim] = index
    return x, given


@decomposes(aten.index_put.default, aten._unsafe_index_put.default)
def put_through_masks(x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False) -> Tensor:
    """A mask stands for a list of places, whose length is not static. So the list is filled up with a spare place."""
    flat, given = _flat_masks(x, indices)
    masks = {dim: index for dim, index in given.items() if index.dtype == torch.bool}
    is_adjacent = max(given) - min(given) == len(given) - 1
    trailing = flat.dim() - (max(given) + 1 if is_adjacent else len(given))
    rows = values.shape[-1 - trailing] if values.dim() > trailing else 1
    (listed,) = torch.broadcast_shapes((1,), *(index.shape[-1:] for dim, index in given.items() if dim not in masks))
    length = listed if listed != 1 else rows if rows != 1 else max(map(len, masks.values()))

    counts = [mask.sum() for mask in masks.values()]
    total = functools.reduce(lambda a, b: torch.where(a == 1, b, a), counts, torch.tensor(listed))
    fit = [(count == 1) | (count == total) for count in counts] + [total == rows] * (rows != 1)
    aten._assert_async.msg(torch.stack(fit).all(), "shape mismatch: the masks, indices and values differ in length")
    for (dim, mask), count in zip(masks.items(), counts):
        places = _true_places(mask, length)
        given[dim] = torch.where((count == 1) & (torch.arange(length) < total), places[:1], places)
    spare = [edge for dim in reversed(range(flat.dim())) for edge in (0, int(dim in masks))]
    written = aten.index_put(
        aten.constant_pad_nd(flat, spare), [given.get(dim) for dim in range(max(given) + 1)], values, accumulate
    )
    return aten.constant_pad_nd(written, [-edge for edge in spare]).reshape(x.shape)
