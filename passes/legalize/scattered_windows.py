"""Scatters that write one window, or one for each user, as `cache.at[arange(users), :, positions].set(rows)` does."""

import functools

import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware import dtypes, shapes
from ttc.passes.legalize.addressing import Addressing
from ttc.passes.legalize.movement import clamp_index
from ttc.passes.legalize.updates import Write, may_be_cache
from ttc.passes.statics import evaluate
from ttc.passes.views import MAX_CHAIN, dimension_before


def _component(x: Tensor, dimension: int, number: int, depth: int = 0) -> Tensor:
    """One slice of the indices, made from what it depends on alone."""
    shape = shapes.resized(x.shape, dimension, 1)
    if x.shape == shape:
        return x
    if depth < MAX_CHAIN:
        inner = functools.partial(_component, number=number, depth=depth + 1)
        match x:
            case ttir.Concat(parts, dim) if dim == dimension and len(parts) == x.shape[dim]:
                return parts[number]
            case ttir.Broadcast(source):
                return build.broadcast(inner(source, dimension), shape)
            case ttir.Reshape(source) if (before := dimension_before(x, dimension)) is not None:
                return build.reshape(inner(source, before), shape)
            case ttir.Elementwise() if all(operand.rank == x.rank for operand in x.operands):
                fields = {"dtype": x.dtype} if isinstance(x, ttir.Conversion) else {}
                return build.elementwise(type(x), *(inner(operand, dimension) for operand in x.operands), **fields)
    return build.slice_along(x, dimension, number, number + 1)


def _counted(start: Tensor, grid: tuple[int, ...], room: int) -> tuple[int, int] | None:
    """The dimension of the indices along which constant starts count up within `room`, and the first of them."""
    if start.size == 1 or (values := evaluate(start)) is None:
        return None
    first = int(values.flat[0])
    for dimension, count in enumerate(grid):
        line = first + np.arange(count).reshape(build.along(count, dimension, len(grid)))
        if count > 1 and 0 <= first <= room - count and (values == line).all():
            return dimension, first
    return None


def _moved(x: Tensor, places: dict[int, int], rank: int) -> Tensor:
    """With each dimension at its place. One that has none has size 1."""
    sizes = {place: x.shape[d] for d, place in places.items()}
    ordered = build.permute(x, sorted(range(x.rank), key=lambda d: places.get(d, -1)))
    return build.reshape(ordered, [sizes.get(d, 1) for d in range(rank)])


def _inside(start: Tensor, limit: int) -> Tensor:
    is_above = build.greater_equal(start, 0)
    return build.and_(is_above, build.less_equal(start, min(limit, dtypes.integer_range(start.dtype)[1])))


def as_write(at: Addressing, operand: Tensor, updates: Tensor) -> Write | None:
    indices, vector, rank = at.indices, at.vector_dimension, operand.rank
    grid = tuple(1 if d == vector else size for d, size in enumerate(indices.shape))
    places = dict(zip(at.indices_batch, at.operand_batch))  # for dimensions of the indices, those of the operand
    starts: dict[int, Tensor] = {}
    given: dict[int, Tensor] = {}
    for number, d in enumerate(at.addressed):
        start = build.compact(_component(indices, vector, number) if vector < indices.rank else indices)
        counted = _counted(start, grid, operand.shape[d]) if at.window[d] == 1 else None
        if counted and counted[0] not in places:
            places[counted[0]], starts[d] = d, build.full(counted[1], (), "int32")
        else:
            given[d] = start
    varying = [d for d, start in given.items() if start.size > 1 and d in at.moving]
    unplaced = [d for d, size in enumerate(grid) if size > 1 and d not in places]
    if len(varying) > 1 or len(unplaced) > len(varying):
        return None
    for d in varying:
        if (unplaced or at.window[d] > 1) and not (may_be_cache(operand) and d > 0):
            return None
        if unplaced:  # each row has a position of its own
            if at.window[d] > 1 or not given[d].shape[unplaced[0]] > 1 or grid[unplaced[0]] >= operand.shape[d]:
                return None
            places[unplaced[0]] = d
    enabled = build.full(True, (1,) * rank, "bool")
    for d, start in given.items():
        start, limit = _moved(start, places, rank), operand.shape[d] - at.window[d]
        starts[d], enabled = clamp_index(start, limit), build.and_(enabled, _inside(start, limit))
    kept = [d for d in at.operand_order if d not in (*at.dropped, *at.operand_batch)]
    targets = [places.get(d) for d in at.index_order] + kept
    patch_places = {
        d: place for d, place in zip(at.values_order, targets) if place is not None and updates.shape[d] > 1
    }
    return Write.at(operand, _moved(updates, patch_places, rank), starts, enabled)
