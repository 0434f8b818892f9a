"""Which dimension of an array is which of a cache, and the shape in which the device keeps it.

A program that fills a cache and one that decodes from it are compiled apart, and must come to the same answer.
"""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple, TypeGuard

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware.targets import FACE, TILE
from ttc.hardware.tensors import Shape, round_up
from ttc.passes.legalize.updates import Write
from ttc.passes.native import MAX_HEAD_SIZE
from ttc.passes.views import View

_SHORT, _CHUNK = 256, 128  # attention reads keys in chunks that divide the length, so a long one is rounded up further


class Layout(NamedTuple):
    """As in `ttir.Arranging`: `order` names the dimensions of slots, and then the heads, positions and size."""

    split: Shape
    order: Shape

    @property
    def shape(self) -> Shape:
        *slots, heads, length, size = (self.split[d] for d in self.order)
        return math.prod(slots), heads, round_up(length, TILE if length <= _SHORT else _CHUNK), round_up(size, TILE)

    @property
    def is_plain(self) -> bool:
        """Whether the array is a cache as it lies."""
        long = [d for d in self.order if self.split[d] > 1]
        return long == sorted(long) and math.prod(self.shape) == math.prod(self.split)

    def before(self, view: View) -> "Layout | None":
        """For the tensor that `view` permutes into the array. Dimensions of size 1 come first."""
        runs = view.split(self.split)
        if runs is None or any(len(each) > 1 for each in runs):
            return None
        stored = sorted(self.order, key=lambda d: -runs[d][0][1] if runs[d] else -math.inf)
        return Layout(tuple(self.split[d] for d in stored), tuple(map(stored.index, self.order)))

    def has_made(self, x: Tensor) -> TypeGuard[ttir.Restore]:
        return isinstance(x, ttir.Restore) and (x.split, x.order) == self

    def arrange(self, x: Tensor) -> Tensor:
        source = x.input if isinstance(x, ttir.Reshape) else x
        return source.input if self.has_made(source) else ttir.Arrange(x, *self, self.shape)


def _with_heads(write: Write, size: int) -> Write:
    """With its last dimension split into heads of `size`."""

    def split(x: Tensor) -> Tensor:
        return build.reshape(x, (*x.shape[:-1], -1, min(size, x.shape[-1])))

    origin = build.full(0, (1,) * (write.input.rank + 1), "int32")
    return Write(*map(split, write[:3]), (*map(split, write.starts[:-1]), origin, origin))


def _head_size(width: int, sizes: Collection[int]) -> int:
    """A last dimension may hold all the heads."""
    usual = [width] if width <= MAX_HEAD_SIZE else [math.gcd(width, _CHUNK)]
    return max([size for size in sizes if width % size == 0] or usual)


def _dimensions_of_positions(write: Write, lengths: Collection[int]) -> Iterator[int]:
    """The likeliest first. One slice of the first dimension is a user or a layer, unless attention says otherwise."""
    shape, window = write.input.shape, write.patch.shape
    if write.varying is not None:
        yield write.varying
        return
    by_size = sorted(range(len(shape)), key=lambda d: (-shape[d], -d))
    partial = [d for d in by_size if window[d] < shape[d]]
    if partial != [0] or shape[0] in lengths:
        yield from partial
    yield from (d for d in by_size if window[d] == shape[d] and shape[d] in lengths and 0 < d < len(shape) - 1)


def find_layout(write: Write, keys: Collection[Shape]) -> tuple[Layout, Write] | None:
    """Also gives the write in the layout's `split`. `keys` are the shapes that the program's attentions read."""
    sizes = {key[3] for key in keys}
    for positions in _dimensions_of_positions(write, {key[2] for key in keys}):
        own, rank, width = write, write.input.rank, write.input.shape[-1]
        is_last = positions == rank - 1
        if not is_last and write.patch.shape[-1] == width:
            size = _head_size(width, sizes)
            own = _with_heads(write, size) if size < width or rank == 3 else write
        shape = own.input.shape
        last = rank - 2 if is_last else len(shape) - 1
        others = [d for d in range(len(shape)) if d not in (positions, last)]
        is_whole = [
            own.patch.shape[d] == n and all(x.shape[d] == 1 for x in (own.enabled, *own.starts))
            for d, n in enumerate(shape)
        ]
        heads = [d for d in others if is_whole[d]][-1:]
        if (
            heads
            and len(others) > 1
            and is_whole[last]
            and FACE <= shape[last] <= MAX_HEAD_SIZE
            and shape[heads[0]] <= TILE
        ):
            return Layout(shape, (*(d for d in others if d not in heads), *heads, positions, last)), own
    return None
