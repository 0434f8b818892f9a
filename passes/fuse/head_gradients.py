"""Heads that are split or joined one tensor at a time, as around attention's gradients and trained projections.

[batch, positions, heads, size] is the shape to avoid, since tiles pad its heads to 32.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from ttc.dialects import ttir
from ttc.dialects.kit import Block, Op, Tensor, sort_by_use
from ttc.dialects.ttir import build
from ttc.hardware.dtypes import NATIVE_FLOATS
from ttc.hardware.targets import TILE
from ttc.passes.views import View

_SWAP = (0, 2, 1, 3)


def _swaps_heads(x: Tensor) -> bool:
    return isinstance(x, ttir.Permute) and x.permutation == _SWAP and x.dtype in NATIVE_FLOATS and not x.shape[3] % TILE


def _joins_heads(x: Tensor) -> bool:
    return _swaps_heads(x) and x.shape[2] % TILE > 0 and isinstance(x, ttir.Permute) and _is_product(x.input)


def _is_product(x: Tensor) -> bool:
    match x:
        case ttir.Multiply(inner, ttir.Full()) | ttir.Div(inner, ttir.Full()) | ttir.Reshape(inner):
            return _is_product(inner)
    return isinstance(x, ttir.Matmul)


def restore_batch(op: ttir.Permute) -> Tensor | None:
    """A batch of one has lost its dimension."""
    if op.permutation != (1, 0, 2) or op.shape[2] % TILE or op.shape[1] % TILE == 0 or not _is_product(op.input):
        return None
    return build.reshape(build.permute(build.with_rank(op.input, 4), _SWAP), op.shape)


def scale_before_joining(op: ttir.Multiply | ttir.Div) -> Tensor | None:
    match op.lhs, op.rhs:
        case ttir.Permute(heads) as joined, ttir.Full() as factor if _joins_heads(joined) and factor.size == 1:
            if isinstance(heads, ttir.Reshape):  # the normal form would move the factor back, for ever
                return None
            return build.permute(type(op)(heads, factor), _SWAP) if len(joined.users) == 1 else None
    return None


def sum_joined_heads(op: ttir.Sum) -> Tensor | None:
    """The gradient of a bias of [heads, size] is summed over the rows that the other gradients use."""
    if op.dim_arg != (0, 1) or not _joins_heads(op.input):
        return None
    return build.reshape(ttir.Sum(build.reshape(op.input, (*op.input.shape[:2], -1)), (0, 1)), op.shape)


def _rows_of(heads: Tensor) -> Tensor | None:
    """The matrices [batch, positions, heads * size] that these heads are all the columns of."""
    if not _swaps_heads(heads) or not isinstance(heads, ttir.Permute) or not isinstance(heads.input, ttir.Reshape):
        return None
    (_, count, positions, size), view = heads.shape, next(View.all_of(heads.input))
    is_whole = view.reads((heads.size, 1)) and view.source.size == heads.size
    return view.source if is_whole and view.source.shape[-1] == count * size and positions > 1 else None


def _are_independent(group: Sequence[ttir.Permute], positions: Mapping[Op, int]) -> bool:
    """Whether what the later ones need can be made before the first."""
    pending, seen = [heads.input for heads in group], set()
    while pending:
        op = pending.pop().producer
        if op and op not in seen and positions.get(op, math.inf) >= positions[group[0]]:
            if op in group or op.blocks or op.has_effects:
                return False
            seen.add(op)
            pending += op.operands
    return True


def _split_together(group: list[ttir.Permute], rows: dict[ttir.Permute, Tensor]) -> bool:
    query, key, value = sorted(group, key=lambda heads: -heads.size)
    (batch, count, positions, size), kv_count = query.shape, key.shape[1]
    if not key.shape == value.shape == (batch, kv_count, positions, size) or count % kv_count:
        return False
    with query.before():
        joined = build.concat([build.reshape(rows[x], (batch, positions, -1)) for x in (query, key, value)], 2)
        for old, new in zip((query, key, value), ttir.SplitHeads(joined, count, kv_count).results):
            old.replace(new)
    return True


def _split_alone(heads: ttir.Permute, rows: Tensor) -> None:
    """ttnn splits heads only into a query, a key and a value, which are then joined again."""
    batch, count, positions, _ = heads.shape
    with heads.before():
        parts = ttir.SplitHeads(build.reshape(rows, (batch, positions, -1)), count - 2, 1).results
        heads.replace(build.concat(parts, 1))


def split_remaining_heads(block: Block) -> None:
    """Three projections of one input share a split, whether or not their weights could be joined."""
    rows = {op: found for op in block.walk() if isinstance(op, ttir.Permute) and op.users and (found := _rows_of(op))}
    groups: dict[tuple[Tensor, Block, str], list[ttir.Permute]] = defaultdict(list)
    for heads, source in rows.items():
        if isinstance(source, ttir.Matmul):
            groups[source.a, heads.block, heads.dtype].append(heads)
    positions = {op: position for position, op in enumerate(block.walk())} if groups else {}
    unsorted = set()
    for (_, owner, _), group in groups.items():
        if len(group) == 3 and _are_independent(group, positions) and _split_together(group, rows):
            unsorted.add(owner)
            continue
        for heads in group:
            if heads.shape[1] > 2 and heads.shape[1] % TILE:
                _split_alone(heads, rows[heads])
    for owner in unsorted:
        sort_by_use(owner)


PATTERNS = (restore_batch, scale_before_joining, sum_joined_heads)
