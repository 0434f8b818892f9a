"""The calls for decoding take 32 users, so more take turns."""

from collections.abc import Callable, Sequence

from ttc.dialects import ttir
from ttc.dialects.kit import Op, Tensor
from ttc.dialects.ttir import build
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import Shape
from ttc.passes.native import is_decoding


def _groups(heads: Shape) -> list[range]:
    users, _, positions, _ = heads
    return [range(users)[at : at + TILE] for at in range(0, users, TILE) if users > TILE and positions == 1]


def has_many_users(op: Op) -> bool:
    is_on_heads = isinstance(op, ttir.SplitHeads | ttir.RotaryEmbedding | ttir.Attention)
    return bool(
        _groups(op.input.shape) if isinstance(op, ttir.UpdateCache) else is_on_heads and _groups(op.results[0].shape)
    )


def _part(x: Tensor, group: range) -> Tensor:
    return x if x.size == 1 or x.shape[0] == 1 else build.slice_along(x, 0, group.start, group.stop)


def _for(group: range) -> Callable[[Tensor], Tensor]:
    return lambda x: _part(x, group)


def _slots(given: Tensor | None, group: range) -> Tensor:
    return _part(given, group) if given else build.iota(len(group), 0, 1, start=group.start)


def split_heads(op: ttir.SplitHeads) -> Sequence[Tensor] | None:
    heads = op.results[0].shape
    if not _groups(heads) or not is_decoding((TILE, *heads[1:])):
        return None
    rows = build.reshape(op.input, (heads[0], -1))
    parts = [op.clone(input=build.reshape(_part(rows, group), (len(group), 1, -1))) for group in _groups(heads)]
    return [build.concat(each, 0) for each in zip(*(part.results for part in parts))]


def rotate(op: ttir.RotaryEmbedding) -> Tensor | None:
    groups = _groups(op.shape) if is_decoding((TILE, *op.shape[1:])) else []
    return build.concat([op.clone(_for(group)) for group in groups], 0) if groups else None


def update_cache(op: ttir.UpdateCache) -> Tensor | None:
    cache = None
    for group in _groups(op.input.shape):
        rows, index = _part(op.input, group), _part(op.update_index, group)
        cache = ttir.UpdateCache(cache or op.cache, rows, index, _slots(op.slots, group))
    return cache


def attend(op: ttir.Attention) -> Tensor | None:
    if op.is_causal or op.key.shape[2] % TILE:
        return None
    parts = [
        op.clone(_for(group), key=op.key, value=op.value, slots=_slots(op.slots, group)) for group in _groups(op.shape)
    ]
    return build.concat(parts, 0) if parts else None


def concatenate_heads(op: ttir.ConcatenateHeads) -> Tensor | None:
    groups = _groups(op.input.shape) if isinstance(op.input, ttir.Concat) else []
    rows = [build.reshape(op.clone(input=_part(op.input, group)), (len(group), -1)) for group in groups]
    return build.reshape(build.concat(rows, 0), op.shape) if rows else None


PATTERNS = split_heads, rotate, update_cache, attend, concatenate_heads
