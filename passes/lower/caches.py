"""Caches of keys and values. Each write goes into a copy, which `ttnn-drop-copies` removes where it can."""

from ttc.dialects import ttcore, ttir, ttnn
from ttc.dialects.kit import Tensor
from ttc.hardware.arrangement import Arrangement
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import DRAM, Shape, TensorSpec
from ttc.passes.fuse.caches.layouts import Layout
from ttc.passes.lower.forms import Forms, lowers
from ttc.passes.lower.transformer import by_user, for_each_user


def _kept(op: ttir.Arranging, cache: Shape) -> tuple[TensorSpec, Arrangement | None]:
    op.require(op.kept_as, "is left only at an argument or a result")
    if Layout(op.split, op.order).is_plain:
        return TensorSpec(cache, op.kept_as or "", "tile", DRAM), None
    return TensorSpec(op.padded(cache), op.kept_as or "", "tile", DRAM), op.arrangement


@lowers(ttir.Arrange)
def arrange(forms: Forms, op: ttir.Arrange) -> Tensor:
    return forms.load(op.input, *_kept(op, op.shape))


@lowers(ttir.Restore)
def restore(forms: Forms, op: ttir.Restore) -> Tensor:
    spec, arrangement = _kept(op, op.input.shape)
    return ttcore.Store(forms.get(op.input, spec), op.dtype, op.shape, arrangement)


@lowers(ttir.UpdateCache)
def update_cache(forms: Forms, op: ttir.UpdateCache) -> Tensor:
    users = op.input.shape[0]
    rows, positions = by_user(forms, op.input), for_each_user(forms, op.update_index, (users,))
    slots = op.slots and for_each_user(forms, op.slots, (users, 1))
    return ttnn.PagedUpdateCache(ttnn.Clone(forms.stored(op.cache)), rows, positions, slots)


@lowers(ttir.FillCache)
def fill_cache(forms: Forms, op: ttir.FillCache) -> Tensor:
    """The call sees a cache whose slots are single rows of tiles, so it writes any of them in any order."""
    size = op.shape[3]
    cache = forms.stored(op.cache, (op.size // (TILE * size), 1, TILE, size))
    rows = forms.tiled(op.input, (1, 1, op.input.size // size, size))
    rows = rows if rows.dtype == cache.dtype else ttnn.Typecast(rows, cache.dtype)
    return ttnn.PagedFillCache(ttnn.Clone(cache), rows, forms.row_major(op.places, (1, op.places.size)))
