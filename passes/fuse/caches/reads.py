"""Lets attention read a cache as the device keeps it, whichever view of the program's array it was given."""

import math

import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.passes.fuse.caches.writes import numbers
from ttc.passes.views import View, merged, visited


def _from_cache(heads: Tensor) -> Tensor | None:
    """`heads` as some slots of a cache that has lost only its padding."""
    view = next(View.all_of(heads))
    source, layer = view.source, None
    if isinstance(source, ttir.Gather) and source.dim == 0 and source.index.size == 1:
        layer, source = source.index, source.input
    if not isinstance(source, ttir.Restore) or not (dimensions := view.split(heads.shape)):
        return None
    split, (*leading, along, last), (slots, count, *_) = source.split, source.order, source.input.shape
    strides = [math.prod(split[d + 1 :]) for d in range(len(split))]
    rows = [[*merged([(heads.shape[2], strides[along])])], [*merged([(split[last], strides[last])])]]
    if dimensions[2:] != rows or heads.shape[2] > split[along]:
        return None
    if layer and (leading[0] != 0 or split[0] != source.shape[0]):
        return None
    places = np.unravel_index(view.offset + visited(dimensions[0] + dimensions[1]), split)
    if places[along].any() or places[last].any():
        return None
    matrices = np.ravel_multi_index([places[d] for d in leading], [split[d] for d in leading])
    shape = (slots, count, split[along], split[last])
    cache: Tensor = ttir.Restore(source.input, shape, (0, 1, 2, 3), shape)
    if layer or not np.array_equal(matrices, np.arange(slots * count)):
        chosen = matrices[::count] // count
        if not np.array_equal(matrices, np.add.outer(chosen * count, np.arange(count)).reshape(-1)):
            return None
        first = build.multiply(build.reshape(layer, (1,)), slots // split[0]) if layer else 0
        cache = build.take(cache, 0, build.add(numbers(chosen), first))
    return build.reshape(build.slice_along(cache, 2, 0, heads.shape[2]), heads.shape)


def read_caches(op: ttir.Attention) -> None:
    with op.before():
        for heads in dict.fromkeys((op.key, op.value)):
            if cached := _from_cache(heads):
                op.swap_operand(heads, cached)
