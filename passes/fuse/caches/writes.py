"""A write into an arranged cache, as the calls that make it in place."""

import dataclasses
import itertools
import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import round_up
from ttc.passes.fuse.caches.layouts import Layout
from ttc.passes.legalize.updates import Write
from ttc.passes.simplify.ranges import is_multiple
from ttc.passes.statics import evaluate

MAX_ROWS = 8  # that are written by a call each, where their position is not known


def numbers(values: np.ndarray) -> Tensor:
    """As a range where they are one, since the normal form makes a slice of what is taken at a range."""
    first, step = int(values[0]), int(values[-1] - values[0]) // max(values.size - 1, 1)
    if step and np.array_equal(values, first + step * np.arange(values.size)):
        return build.iota(values.size, 0, 1, start=first, step=step)
    return build.constant(values.astype(np.int32))


@dataclass(frozen=True)
class Rows:
    """`patch` is [users, heads, rows, size]. `start` and `enabled` are [users or 1, 1, rows or 1, 1]."""

    patch: Tensor
    slots: Tensor | None
    start: Tensor
    enabled: Tensor

    @staticmethod
    def of(write: Write, layout: Layout) -> "Rows":
        *leading, _, along, _ = layout.order
        grid = tuple(write.patch.shape[d] for d in leading)

        def ordered(x: Tensor) -> Tensor:
            x = build.permute(x, layout.order)
            x = build.broadcast(x, (*grid, *x.shape[-3:])) if math.prod(x.shape[:-3]) > 1 else x
            return build.reshape(x, (-1, *x.shape[-3:]))

        strides = [math.prod(layout.split[d] for d in leading[n + 1 :]) for n in range(len(leading))]
        slots = numbers(np.tensordot(strides, np.indices(grid), 1).reshape(-1))
        for d, stride in zip(leading, strides):
            slots = build.add(slots, build.multiply(build.reshape(write.starts[d], (1,)), stride))
        patch = build.pad(ordered(write.patch), 0, [(0, 0)] * 3 + [(0, -layout.split[layout.order[-1]] % TILE)])
        is_all = patch.shape[0] == layout.shape[0]
        return Rows(patch, None if is_all else slots, ordered(write.starts[along]), ordered(write.enabled))

    @property
    def count(self) -> int:
        return self.patch.shape[2]

    @property
    def is_in_place(self) -> bool:
        """Whether the write leaves the other positions unread."""
        return self.count <= MAX_ROWS or self._is_in_blocks or self._known_start is not None

    @property
    def _is_in_blocks(self) -> bool:
        is_one_run = self.start.shape[2] == self.enabled.shape[2] == 1
        return is_one_run and self.count % TILE == 0 and is_multiple(self.start, TILE)

    @property
    def _known_start(self) -> int | None:
        values = evaluate(self.start) if self.start.size == 1 else None
        return None if values is None else int(values.item())

    def written_into(self, cache: Tensor) -> Tensor:
        if self._is_in_blocks:
            return self._fill(cache)
        if self.count > 1 and (start := self._known_start) is not None:
            return self._fill_from(cache, start)
        if self.count > MAX_ROWS:
            return self._rewrite(cache)
        for row in range(self.count):
            one = self._part(row, row + 1)
            index = build.reshape(build.where(one.enabled, one.start, -1), (-1,))
            cache = ttir.UpdateCache(cache, one.patch, index, self.slots)
        return cache

    def _part(self, begin: int, end: int) -> Self:
        patch, start, enabled = (
            build.slice_along(x, 2, begin, end) if x.shape[2] > 1 else x for x in (self.patch, self.start, self.enabled)
        )
        start = start if self.start.shape[2] > 1 else build.add(start, begin)
        return dataclasses.replace(self, patch=patch, start=start, enabled=enabled)

    def _fill(self, cache: Tensor) -> Tensor:
        (users, heads, count, _), blocks = self.patch.shape, cache.shape[2] // TILE
        slots = build.reshape(self.slots or build.iota(users, 0, 1), (users, 1))
        start, enabled = (build.reshape(x, (-1, 1)) for x in (self.start, self.enabled))
        first = build.add(
            build.multiply(slots, heads * blocks), build.shift_right_logical(start, TILE.bit_length() - 1)
        )
        offsets = numbers(np.add.outer(np.arange(heads) * blocks, np.arange(count // TILE)).reshape(-1))
        return ttir.FillCache(
            cache, self.patch, build.reshape(build.where(enabled, build.add(first, offsets), -1), (1, -1))
        )

    def _over(self, cache: Tensor, begin: int, patch: Tensor, is_new: Tensor) -> Tensor:
        """Writes whole blocks from `begin`, which keep their old rows where they have no new ones."""
        old = build.slice_along(cache, 2, begin, begin + patch.shape[2])
        old = build.take(old, 0, self.slots) if self.slots else old
        start, enabled = build.full(begin, (1,) * 4, "int32"), build.full(True, (1,) * 4, "bool")
        return Rows(build.where(is_new, patch, old), self.slots, start, enabled)._fill(cache)

    def _fill_from(self, cache: Tensor, start: int) -> Tensor:
        end = start + self.count
        edges = sorted({start, end, *(at for at in (round_up(start, TILE), end - end % TILE) if start < at < end)})
        for begin, stop in itertools.pairwise(edges):
            part, margins = (
                self._part(begin - start, stop - start),
                [(0, 0), (0, 0), (begin % TILE, -stop % TILE), (0, 0)],
            )
            if margins[2] == (0, 0) and part.enabled.shape[2] == 1:
                cache = part._fill(cache)
            else:
                is_new = build.pad(
                    build.broadcast(part.enabled, (part.enabled.shape[0], 1, part.count, 1)), False, margins
                )
                cache = self._over(cache, begin - begin % TILE, build.pad(part.patch, 0, margins), is_new)
        return cache

    def _rewrite(self, cache: Tensor) -> Tensor:
        """Each position of these users looks up the row that is written to it, if there is one."""
        (users, heads, count, size), length = self.patch.shape, cache.shape[2]
        rows = build.iota(count, 2, 4)
        places = build.where(self.enabled, self.start if self.start.shape[2] > 1 else build.add(self.start, rows), -1)
        hits = build.equal(places, build.iota(length, 3, 4))
        sources = build.cast(ttir.Max(build.where(hits, build.cast(rows, "float32"), -1), (2,)), "int32")
        first_rows = build.reshape(build.iota(users * heads, 0, 1, step=count), (users, heads, 1))
        chosen = build.add(first_rows, build.reshape(build.maximum(sources, 0), (-1, 1, length)))
        spread = ttir.Embedding(chosen, build.reshape(self.patch, (-1, size)))
        return self._over(cache, 0, spread, build.greater_equal(build.swap_last(sources), 0))
