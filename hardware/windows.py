"""How ttnn lays a sliding window over the cores. Convolution and pooling share this.

An image is a column of pixels, cut into shards. Before the windows are computed, a halo step gives each core a
row-major copy of all the padded pixels that its windows touch. An image too large for that stays in DRAM, and is
taken through L1 in slices.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ttc.hardware.targets import TILE, Chip
from ttc.hardware.tensors import Memory, Shape, ceil_div, round_up

WHOLE, BY_HEIGHT, BY_WIDTH = "L1Full", "DRAMSliceHeight", "DRAMSliceWidth"
LAYOUTS = {"height": "HEIGHT_SHARDED", "block": "BLOCK_SHARDED"}
MAX_HALO_PIXELS = 1 << 16  # the index tables hold 16-bit offsets


class Axis(NamedTuple):
    size: int
    kernel: int
    stride: int
    dilation: int
    before: int  # padding
    after: int

    @property
    def padded(self) -> int:
        return self.before + self.size + self.after

    @property
    def reach(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def windows(self) -> int:
        return (self.padded - self.reach) // self.stride + 1

    def part(self, start: int, end: int) -> Axis:
        """What windows `start` to `end` read."""
        first = start * self.stride - self.before
        last = (end - 1) * self.stride - self.before + self.reach if end < self.windows else self.size + self.after
        size = min(last, self.size) - max(first, 0)
        return self._replace(size=size, before=max(-first, 0), after=max(last - self.size, 0))

    def cut(self, count: int, step: int) -> set[Axis]:
        """The different parts among `count`, each of a whole number of `step` windows."""
        each, longer = divmod(ceil_div(self.windows, step), count)
        ends = [min((index * each + min(index, longer)) * step, self.windows) for index in range(count + 1)]
        return {self.part(start, end) for start, end in zip(ends, ends[1:])}


class Image(NamedTuple):
    batch: int
    rows: Axis
    columns: Axis

    @classmethod
    @functools.lru_cache(maxsize=1 << 10)
    def of(cls, shape: Shape, kernel: Shape, stride: Shape, padding: Shape, dilation: Shape = (1, 1)) -> Image:
        """`shape` starts with batch, height and width. `padding` is top, bottom, left, right."""
        rows, columns = (
            Axis(shape[i + 1], kernel[i], stride[i], dilation[i], *padding[2 * i : 2 * i + 2]) for i in (0, 1)
        )
        return cls(shape[0], rows, columns)

    def over(self, values: np.ndarray, fill: float) -> np.ndarray:
        """A view: batch, row and column of the window, row and column in it, channel."""
        batch, rows, columns = self
        padded = values = values.reshape(batch, rows.size, columns.size, -1)
        if (rows.padded, columns.padded) != values.shape[1:3]:
            padded = np.full((batch, rows.padded, columns.padded, values.shape[3]), fill, values.dtype)
            padded[:, rows.before : rows.before + rows.size, columns.before : columns.before + columns.size] = values
        windows = sliding_window_view(padded, (rows.reach, columns.reach), (1, 2))  # type: ignore[call-overload]
        return np.moveaxis(windows, 3, -1)[:, :: rows.stride, :: columns.stride, :: rows.dilation, :: columns.dilation]

    def pooled(self, values: np.ndarray, combine: np.ufunc, fill: float) -> np.ndarray:
        windows = self.over(values, fill)
        first, *others = (windows[:, :, :, row, column] for row, column in np.ndindex(*windows.shape[3:5]))
        pooled = np.array(first, order="C")
        for other in others:
            combine(pooled, other, out=pooled)
        return pooled

    @property
    def pixels(self) -> int:
        return self.batch * self.rows.size * self.columns.size

    @property
    def windows(self) -> int:
        return self.batch * self.rows.windows * self.columns.windows

    @property
    def is_pointwise(self) -> bool:
        return all(axis[1:] == (1, 1, 1, 0, 0) for axis in (self.rows, self.columns))

    def most_slices(self, kind: str) -> int:
        return self.rows.windows if kind == BY_HEIGHT else ceil_div(self.columns.windows, TILE)

    def slices(self, kind: str, count: int) -> list[Image]:
        """The different slices. Each is padded on the right until its result's rows are whole tiles."""
        if kind == BY_HEIGHT:
            parts = [self._replace(rows=rows) for rows in self.rows.cut(count, 1)]
        else:
            parts = [self._replace(columns=columns) for columns in self.columns.cut(count, TILE)]
        return [part._widened() for part in parts]

    def _widened(self) -> Image:
        extra = -self.columns.windows % TILE * self.columns.stride
        return self._replace(columns=self.columns._replace(after=self.columns.after + extra))


class Split(NamedTuple):
    """How many cores divide the pixels, and how many the channels."""

    sharding: str
    pixels: int
    channels: int = 1

    @classmethod
    def of(cls, memory: Memory) -> Split:
        if memory.sharding == "block":
            return cls("block", memory.grid[1], memory.grid[0])
        return cls(memory.sharding, memory.cores)

    def shard(self, pixels: int, channels: int, alignment: int = TILE) -> tuple[int, int]:
        return round_up(ceil_div(pixels, self.pixels), TILE), round_up(ceil_div(channels, self.channels), alignment)

    def memory(self, pixels: int, channels: int, chip: Chip) -> Memory:
        grid = (self.channels, self.pixels) if self.sharding == "block" else chip.grid
        return Memory("l1", self.sharding, grid, self.pixels * self.channels, self.shard(pixels, channels))


@functools.lru_cache(maxsize=1 << 12)
def busy_cores(pieces: int, cores: int, step: int = 1) -> int:
    """The most cores, up to `cores`, that all get work when each takes the same multiple of `step` pieces."""
    while cores > 1 and (cores - 1) * round_up(ceil_div(pieces, cores), step) >= pieces:
        cores -= 1
    return cores


@functools.lru_cache(maxsize=1 << 12)
def halo_pixels(image: Image, windows_per_core: int) -> int:
    """The longest run of padded pixels that one core's windows touch."""
    _, rows, columns = image
    width, across, down, total = columns.padded, columns.windows, rows.windows, image.windows

    def corner(window: int) -> int:
        line, column = divmod(window, across)
        picture, row = divmod(line, down)
        return (picture * rows.padded + row * rows.stride) * width + column * columns.stride

    starts = range(0, total, windows_per_core)
    longest = max(corner(min(start + windows_per_core, total) - 1) - corner(start) for start in starts)
    return longest + (rows.reach - 1) * width + columns.reach


def halo_table_bytes(image: Image, split: Split, windows_per_core: int) -> int:
    """A bound on the halo step's tables of one core: an entry for each run of pixels that it pads or sends."""
    held = split.shard(image.pixels, 1)[0]
    copies = min(split.pixels, 2 + halo_pixels(image, windows_per_core) // max(held, 1))
    runs = copies * (held // image.columns.size + held // TILE + 2)
    pads = halo_pixels(image, windows_per_core) // image.columns.padded + 2
    return 24 * runs + 16 * pads + 256
