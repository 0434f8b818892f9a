"""Brings attention to the forms that the device's calls take, and that let them read the least."""

import math

import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Function, Tensor
from ttc.dialects.ttir import build
from ttc.dialects.ttir.layers import HIDING
from ttc.hardware.targets import TILE
from ttc.passes.context import PassContext
from ttc.passes.decompose.hidden_keys import scaled
from ttc.passes.decompose.types import replace_each
from ttc.passes.fuse.steps import steps_of
from ttc.passes.simplify import NORMAL_FORM
from ttc.passes.simplify.ranges import range_of


def _take_slots(op: ttir.Attention) -> ttir.Attention:
    """The call finds each user's part of a larger cache itself."""
    match op.key, op.value:
        case ttir.Gather(key, slots, 0), ttir.Gather(value, same, 0) if slots is same and slots.size == op.shape[0]:
            pass
        case ttir.Slice(key, begins, _, steps), ttir.Slice(value) if op.key.properties == op.value.properties:
            slots = build.iota(op.shape[0], 0, 1, start=begins[0], step=steps[0])
        case _:
            return op
    length = key.input.shape[2] if isinstance(key, ttir.Restore) else key.shape[2]
    if key.shape != value.shape or key.shape[1:] != op.key.shape[1:] or length % TILE:
        return op
    return op.clone(key=key, value=value, slots=build.reshape(slots, (-1,)))


def _padded_cache(heads: Tensor) -> Tensor | None:
    is_trimmed = isinstance(heads, ttir.Restore) and (heads.split, heads.order) == (heads.shape, (0, 1, 2, 3))
    return heads.input if is_trimmed else None  # type: ignore[attr-defined]


def _up_to_position(op: ttir.Attention, context: PassContext) -> ttir.Attention:
    """A mask that shows each user the keys up to some position, or the last few of those."""
    mask, length = op.attention_mask, op.key.shape[2]
    if not mask or build.compact(mask).shape[1] > 1 or not (steps := steps_of(mask, 3)):
        return op
    values = steps.values.astype(np.float32)
    first, last = steps.span(values == 0) or (None, None)
    if last is None or not ((values == 0) | (values <= HIDING)).all():
        return op
    position = steps.position(last)
    window = None if first is None else last - first + 1
    if window and not context.precision.assumes_positions_in_cache and range_of(position)[1] >= length:
        return op  # beyond the cache, the call cannot move the window's start without its end
    # Where all keys are hidden, they all have the same score, as they have for a query of zeros.
    sees_any = build.greater_equal(position, 0)
    query = scaled(op.query, build.reshape(build.cast(sees_any, op.dtype), (-1, 1, 1, 1)))
    position = build.where(sees_any, build.minimum(position, length - 1), length - 1)
    return op.clone(query=query, attention_mask=None, last=position, window=window)


def _with_whole_tiles(op: ttir.Attention, key: Tensor, value: Tensor) -> Tensor:
    """`key` and `value` are the op's, with zeros after their size, and for decoding perhaps after their positions."""
    (length, size), mask, last = op.key.shape[2:], op.attention_mask, op.last
    if (extra := key.shape[2] - length) and mask:
        mask = build.pad(build.broadcast(mask, (*mask.shape[:3], length)), -math.inf, [(0, 0)] * 3 + [(0, extra)])
    elif extra:
        last = last or build.full(length - 1, (1,), "int32")
    query, key, value = (build.pad(x, 0, [(0, 0)] * 3 + [(0, -x.shape[3] % TILE)]) for x in (op.query, key, value))
    return build.slice_along(op.clone(query=query, key=key, value=value, attention_mask=mask, last=last), 3, 0, size)


def _fitted(op: ttir.Attention, context: PassContext) -> Tensor:
    if op.shape[2] > 1 or op.is_causal:
        return _with_whole_tiles(op, op.key, op.value)
    masked, op = op, _take_slots(op)
    key, value = _padded_cache(op.key), _padded_cache(op.value)
    key, value = (key, value) if key and value else (op.key, op.value)
    if key.shape[2] % TILE == 0:
        op = _up_to_position(op, context)
    if op.slots and op.attention_mask and op.replaces_scores and not context.assumes_finite:
        return _with_whole_tiles(masked, masked.key, masked.value)  # `hide_keys` rewrites these users' keys anyway
    return _with_whole_tiles(op, key, value)


def fit_attention(function: Function, context: PassContext) -> None:
    found = (op for op in function.block.walk() if isinstance(op, ttir.Attention))
    unfit = (op for op in found if op.shape[2] == 1 or op.shape[3] % TILE)
    replace_each(function.block, unfit, lambda op: _fitted(op, context), NORMAL_FORM)
