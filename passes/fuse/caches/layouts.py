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
from ttc.passes.views import View, unshaped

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
        source = unshaped(x)
        return source.input if self.has_made(source) else ttir.Arrange(x, *self, self.shape)


def _split(write: Write, dimension: int, size: int) -> Write:
    """With a dimension that it writes whole cut into parts of `size`."""

    def split(x: Tensor) -> Tensor:
        return build.reshape(x, (*x.shape[:dimension], -1, min(size, x.shape[dimension]), *x.shape[dimension + 1 :]))

    starts = [split(start) for start in write.starts]
    starts[dimension : dimension + 1] = [build.full(0, (1,) * (len(starts) + 1), "int32")] * 2
    return Write(split(write.input), split(write.patch), split(write.enabled), tuple(starts))


def _is_whole(write: Write, dimension: int) -> bool:
    is_uniform = all(x.shape[dimension] == 1 for x in (write.enabled, *write.starts))
    return is_uniform and write.patch.shape[dimension] == write.input.shape[dimension]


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


def _along(write: Write, positions: int, sizes: Collection[int]) -> tuple[Layout, Write] | None:
    rank = write.input.rank
    last = rank - 1 - (positions == rank - 1)
    if not _is_whole(write, last):
        return None
    width = write.input.shape[last]
    size = _head_size(width, sizes) if last > positions else width
    if not FACE <= size <= MAX_HEAD_SIZE:
        return None
    if size < width or rank == 3:
        write, positions, last = _split(write, last, size), positions + (positions > last), last + 1
    heads = max(
        (d for d in range(write.input.rank) if d not in (positions, last) and _is_whole(write, d)), default=None
    )
    if heads is None:
        return None
    if (count := write.input.shape[heads]) > TILE:  # more than a call takes, so they count as several users
        write = _split(write, heads, max(n for n in range(1, TILE + 1) if count % n == 0))
        heads, positions, last = (d + (d >= heads) for d in (heads, positions, last))
    slots = (d for d in range(write.input.rank) if d not in (heads, positions, last))
    return Layout(write.input.shape, (*slots, heads, positions, last)), write


def find_layout(write: Write, keys: Collection[Shape]) -> tuple[Layout, Write] | None:
    """Also gives the write in the layout's `split`. `keys` are the shapes that the program's attentions read."""
    candidates = _dimensions_of_positions(write, {key[2] for key in keys})
    return next(filter(None, (_along(write, d, {key[3] for key in keys}) for d in candidates)), None)
