"""Which pixels and taps a block of a sliding window's results needs, along one dimension."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ttc.hardware.tensors import Shape, ceil_div
from ttc.passes.kernels.blocks import Int, Place
from ttc.passes.kernels.blocks.indices import linear


class Phase(NamedTuple):
    """A block's results from `result` on, a spacing apart, meet `taps` taps from `tap` on, and begin at `pixel`."""

    result: int
    tap: int
    taps: int
    pixel: int


class Line(NamedTuple):
    """With a spacing, the pixels lie that far apart with zeros between them, and the stride and dilation are 1."""

    pixels: int
    results: int
    taps: int
    stride: int
    low: int
    dilation: int = 1
    spacing: int = 1

    @property
    def step(self) -> int:
        """Between the pixels that anything reads."""
        return self.stride if self.taps == 1 else self.dilation if self.results == 1 else 1

    def span(self, results: int, taps: int) -> int:
        """The pixels that a block of so many results and taps reads."""
        reach = (results - 1) * self.stride + (taps - 1) * self.dilation - self.low
        return (
            reach // self.spacing + self.low // self.spacing + 1
            if self.spacing > 1
            else (reach + self.low) // self.step + 1
        )

    def first_pixel(self, result: Int, tap: Int) -> Int:
        """For a block that begins at a multiple of the spacing."""
        return result // self.spacing * self.stride + tap * self.dilation - self.low // self.spacing

    def phases(self, taps: int) -> Iterator[Phase]:
        for result in range(self.spacing):
            tap = (self.low - result) % self.spacing
            pixel = (result + tap - self.low) // self.spacing + self.low // self.spacing
            yield Phase(result, tap, len(range(tap, taps, self.spacing)), pixel)

    def block_sizes(self, count: int, most: int) -> list[int]:
        """Those that waste least when they cover `count`."""
        units = ceil_div(count, self.spacing)
        sizes = {ceil_div(units, ceil_div(units, size)) for size in range(1, max(most // self.spacing, 1) + 1)}
        return sorted(size * self.spacing for size in sizes)


def place_in(
    tensor: int,
    counts: Shape,
    steps: Shape,
    starts: Sequence[Int],
    exact: Sequence[bool],
    first: int = 0,
    every: Shape = (),
) -> Place:
    """Of a block in a tensor with so many tiles along each dimension. It stays inside along the `exact` ones."""
    every = (*every, *[1] * (len(counts) - len(every)))
    bounds = {d: (0 - starts[d], counts[d] - starts[d]) for d in range(len(counts)) if not exact[d]}
    return Place(tensor, linear(first, starts, steps), tuple(step * n for step, n in zip(steps, every)), bounds, every)
