"""softmax(q k' * scale + mask) v, for the types and head sizes that the device's attention takes.

einsum and vmap put either operand first, and shuffle the rows of the scores between the two products. So each step
is read as an order of rows, and the query and the mask are brought into the order of the result.
"""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.dialects.ttir.layers import HIDING
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import Shape
from ttc.passes.fuse import masks
from ttc.passes.fuse.formulas import either_order, uncast
from ttc.passes.fuse.masks import Mask
from ttc.passes.native import MAX_HEAD_SIZE
from ttc.passes.views import MAX_CHAIN, Run, View, merged, visited

MAX_MASKS = 3


class _RowOrder(NamedTuple):
    """For each row of one tensor, the row of another that it holds."""

    runs: tuple[Run, ...]

    def numbers(self) -> np.ndarray:
        return visited(self.runs)

    def apply(self, x: Tensor, width: int) -> Tensor:
        runs = merged([*((count, stride * width) for count, stride in self.runs), (width, 1)])
        return View(x, 0, runs).build((-1, width))


@dataclass(frozen=True)
class _Scores:
    query: Tensor
    key: Tensor
    rows: _RowOrder  # of the query
    scale: float
    masks: tuple[Mask, ...] = ()


def _is_plain_product(x: Tensor) -> bool:
    return type(x) is ttir.Matmul and not x.transpose_a and not x.transpose_b


def _scale_of(x: Tensor) -> float | None:
    match x:
        case ttir.Multiply(_, ttir.Full(number)) | ttir.Div(_, ttir.Full(number)) if 0 < number < math.inf:
            return number if isinstance(x, ttir.Multiply) else 1 / number
    return None


def _trace(x: Tensor) -> tuple[View, float] | None:
    """`x` as a multiple of a view of some op's result, where no other op needs a step on the way."""
    chain: list[ttir.Movement] = []
    scale = 1.0
    while len(x.users) == 1:
        if isinstance(x, ttir.Reshape | ttir.Permute) and len(chain) < MAX_CHAIN:
            chain.insert(0, x)
        elif factor := _scale_of(x):
            scale *= factor
        elif uncast(x) is x:
            view = View.through(x, chain)
            return view and (view, scale)
        assert x.producer
        x = x.producer.operands[0]
    return None


def _scores(x: Tensor, depth: int = 0) -> _Scores | None:
    top = uncast(x)

    def masked(inner: Tensor, mask: Mask) -> _Scores | None:
        found = (
            _scores(inner, depth + 1) if inner.shape == x.shape and depth < MAX_MASKS and len(top.users) == 1 else None
        )
        return found and dataclasses.replace(found, masks=(*found.masks, mask))

    match top:
        case ttir.Where(keep, inner, ttir.Full(fill)) if fill <= HIDING:
            return masked(inner, Mask(keep, fill))
        case ttir.Where(hide, ttir.Full(fill), inner) if fill <= HIDING:
            return masked(inner, Mask(hide, fill, keep=False))
        case ttir.Add():
            options = (
                masked(inner, Mask(bias)) for inner, bias in either_order(top) if masks.is_exact_in_bfloat16(bias)
            )
            return next(filter(None, options), None)
    view, scale = _trace(x) or (None, 1.0)
    if not view or not isinstance(product := view.source, ttir.Matmul) or not _is_plain_product(product):
        return None
    keys, (height, width) = x.shape[-1], product.shape[-2:]
    match view.split((x.size // keys, keys)):
        case [rows, [(_, 1)]] if width == keys:
            order = _RowOrder(tuple((count, stride // keys) for count, stride in rows))
            return _Scores(product.a, build.swap_last(product.b), order, scale)
        case [rows, [(_, stride)]] if (height, width) == (keys, stride):  # the product is k q'
            order = _RowOrder(tuple((count, step if step < width else step // keys) for count, step in rows))
            return _Scores(build.swap_last(product.b), product.a, order, scale)
    return None


def _unscaled(x: Tensor) -> tuple[Tensor, float]:
    if isinstance(x, ttir.Movement):
        inner, scale = _unscaled(x.input)
        return (x if inner is x.input else x.clone(input=inner)), scale
    factor = _scale_of(x)
    return (x.lhs, factor) if factor and isinstance(x, ttir.Binary) else (x, 1.0)


def _repeats(x: Tensor) -> dict[int, View]:
    """For each count by which the heads of `x` are repeated, a view of them without the repeats."""
    found = {}
    for view in View.all_of(x):
        for position, (count, stride) in enumerate(view.runs):
            if stride == 0 and math.prod(n for n, _ in view.runs[position + 1 :]) == math.prod(x.shape[2:]):
                single = view._replace(runs=view.runs[:position] + view.runs[position + 1 :])
                if x.shape[1] % count == 0 and single.is_permutation:
                    found[count] = single
    return found


def _without_repeats(key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
    key_repeats, value_repeats, shape = _repeats(key), _repeats(value), (key.shape[0], -1, *key.shape[2:])
    for count in key_repeats.keys() & value_repeats.keys():
        key, value = (repeats[count].build(shape) for repeats in (key_repeats, value_repeats))
    return key, value


def absorb_into_attention(op: ttir.Attention) -> Tensor | None:
    """For one that arrived whole: the device's op scales the scores, and repeats keys and values, itself."""
    (query, query_scale), (key, key_scale) = _unscaled(op.query), _unscaled(op.key)
    key, value = _without_repeats(key, op.value)
    if query is op.query and key is op.key:
        return None
    return op.clone(query=query, key=key, value=value, scale=op.scale * query_scale * key_scale)


def _mask_for(mask: Tensor, scores: Shape, rows: _RowOrder, heads: Shape) -> Tensor:
    """As [batch or 1, heads or 1, queries or 1, keys or 1], for a query of the shape `heads`."""
    own = np.arange(mask.size // mask.shape[-1]).reshape(mask.shape[:-1])
    wanted = np.broadcast_to(own, scores[:-1]).reshape(-1)[rows.numbers()].reshape(heads[:3])
    for d in range(3):
        wanted = wanted.take([0], d) if (wanted == wanted.take([0], d)).all() else wanted
    if np.array_equal(wanted.reshape(-1), own.reshape(-1)):
        return build.reshape(mask, (*wanted.shape, -1))
    return build.reshape(rows.apply(build.broadcast(mask, scores), scores[-1]), (*heads[:3], -1))


def fuse_attention(causal: dict[object, int | None], op: ttir.Matmul) -> Tensor | None:
    """`causal` remembers the window of each mask that is, since every layer has the same and it may be large."""
    if op.dtype != "bfloat16" or not _is_plain_product(op):
        return None
    for is_swapped, weights in (False, op.a), (True, op.b):
        view, scale = _trace(weights) or (None, 1.0)
        if not view or scale != 1 or not isinstance(softmax := view.source, ttir.Softmax):
            continue
        keys = softmax.shape[-1]
        if softmax.dimension != softmax.rank - 1 or softmax.rank < 2 or keys != op.a.shape[-1]:
            continue
        if is_swapped and op.a.rank != op.b.rank:
            continue
        match view.split((weights.size // math.prod(weights.shape[-2:]), *weights.shape[-2:])):
            case [matrices, first, second] if (first if is_swapped else second) == [(keys, 1)]:
                rows = _RowOrder(
                    tuple((count, stride // keys) for count, stride in matrices + (second if is_swapped else first))
                )
                result = _attend(softmax, rows, build.swap_last(op.a) if is_swapped else op.b, causal)
                if result and is_swapped:
                    return build.swap_last(build.reshape(result, (*op.shape[:-2], op.shape[-1], op.shape[-2])))
                return result and build.reshape(result, op.shape)
    return None


def _attend(softmax: ttir.Softmax, rows: _RowOrder, value: Tensor, causal: dict[object, int | None]) -> Tensor | None:
    """`rows` are those of the softmax, in the order of the result."""
    if not (scores := _scores(softmax.input)):
        return None
    (query, query_scale), (key, key_scale) = _unscaled(scores.query), _unscaled(scores.key)
    (*leading, queries, keys), size = softmax.shape, query.shape[-1]
    if any(x.dtype != "bfloat16" for x in (query, key, value)) or size > MAX_HEAD_SIZE:
        return None
    matrices = key.size // (keys * size)
    if value.size != key.size or value.shape[-1] != size:
        return None
    query_rows = scores.rows.numbers()[rows.numbers()].reshape(matrices, -1)
    if (query_rows // query_rows.shape[1] != np.arange(matrices)[:, None]).any():
        return None  # some row meets the keys of one head, and the values of another
    batch = value.shape[0] if value.rank > 3 else leading[0] if len(leading) > 1 and matrices % leading[0] == 0 else 1
    queries = queries if query_rows.shape[1] % queries == 0 else query_rows.shape[1]
    query = build.reshape(rows.apply(scores.rows.apply(query, size), size), (batch, -1, queries, size))
    key, value = (build.reshape(x, (batch, -1, keys, size)) for x in (key, value))
    key, value = _without_repeats(key, value)
    mask = (
        _mask_for(masks.additive(scores.masks, softmax.rank), softmax.shape, rows, query.shape)
        if scores.masks
        else None
    )
    question = (scores.masks, softmax.shape, rows, query.shape)
    if question not in causal:
        causal[question] = masks.causal_window(mask, keys) if mask and queries == keys else None
    scale = scores.scale * query_scale * key_scale
    if window := causal[question]:
        return ttir.Attention(query, key, value, scale, is_causal=True, window=window if window < keys else None)
    replaces_scores = any(each.fill is not None for each in scores.masks) or None
    return ttir.Attention(query, key, value, scale, False, mask, replaces_scores)


def fuse_concatenate_heads(op: ttir.Permute) -> Tensor | None:
    for view in View.all_of(op):
        if isinstance(view.source, ttir.Attention) and view.source.shape[3] % TILE == 0:
            batch, heads, positions, size = view.source.shape
            if view.reads((batch, heads * positions * size), (positions, size), (heads, positions * size), (size, 1)):
                return build.reshape(ttir.ConcatenateHeads(view.source), op.shape)
    return None
