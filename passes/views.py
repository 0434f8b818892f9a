"""Which elements a chain of reshapes, permutes, slices and broadcasts reads, however it is spelled."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware.tensors import Shape

Run = tuple[int, int]  # a count, and a stride in the source's elements
MAX_CHAIN = 8


def merged(runs: Iterable[Run]) -> tuple[Run, ...]:
    """The shortest list of nested runs, outermost first, that visits the same elements in the same order."""
    result: list[Run] = []
    for count, stride in runs:
        if result and result[-1][1] == count * stride:
            result[-1] = (result[-1][0] * count, stride)
        elif count != 1:
            result.append((count, stride))
    return tuple(result)


def visited(runs: Iterable[Run]) -> np.ndarray:
    return sum(np.ix_(*(np.arange(count) * stride for count, stride in runs)), np.zeros(1, int)).reshape(-1)


def dimension_before(op: ttir.Reshape, dimension: int) -> int | None:
    """The dimension of the operand that a reshape leaves as it is, to be `dimension` of its result."""
    old, inner = op.input.shape, math.prod(op.shape[dimension + 1 :])
    return next(
        (d for d, size in enumerate(old) if (size, math.prod(old[d + 1 :])) == (op.shape[dimension], inner)), None
    )


class View(NamedTuple):
    source: Tensor
    offset: int
    runs: tuple[Run, ...]

    @property
    def is_permutation(self) -> bool:
        """Whether it reads each element of the source once."""
        return merged(sorted(self.runs, key=lambda run: -run[1])) == merged([(self.source.size, 1)])

    def build(self, shape: Sequence[int]) -> Tensor:
        """A view that is a permutation, as a tensor."""
        stored = sorted(self.runs, key=lambda run: -run[1])
        split = build.reshape(self.source, [count for count, _ in stored])
        return build.reshape(build.permute(split, [stored.index(run) for run in self.runs]), shape)

    def reads(self, *runs: Run) -> bool:
        return self.runs == merged(runs)

    @staticmethod
    def all_of(tensor: Tensor) -> Iterator[View]:
        """The tensor as a view of each tensor up its chain, the farthest first and itself last."""
        chain: list[ttir.Movement] = []
        while isinstance(tensor, ttir.Movement) and len(chain) < MAX_CHAIN:
            chain.insert(0, tensor)
            tensor = tensor.input
        for start, source in enumerate([tensor, *chain]):
            if view := View.through(source, chain[start:]):
                yield view

    @staticmethod
    def through(source: Tensor, chain: Sequence[ttir.Movement]) -> View | None:
        view: View | None = View(source, 0, merged([(source.size, 1)]))
        for op in chain:
            view = view and view._through(op)
        return view

    def split(self, shape: Shape) -> list[list[Run]] | None:
        """The runs of each dimension, or None where a dimension ends inside a run's step."""
        pending, dimensions = list(reversed(self.runs)), []
        for size in shape:
            own: list[Run] = []
            while (left := size // math.prod(count for count, _ in own)) > 1:
                count, stride = pending.pop()
                if count > left and count % left == 0:
                    own.append((left, stride * (count // left)))
                    pending.append((count // left, stride))
                elif left % count == 0:
                    own.append((count, stride))
                else:
                    return None
            dimensions.append(own)
        return dimensions

    def _through(self, op: ttir.Movement) -> View | None:
        if isinstance(op, ttir.Reshape):
            return self
        dimensions, offset = self.split(op.input.shape), self.offset
        if dimensions is None:
            return None
        if isinstance(op, ttir.Permute):
            dimensions = [dimensions[d] for d in op.permutation]
        elif isinstance(op, ttir.Broadcast):
            dimensions = [runs or [(count, 0)] for runs, count in zip(dimensions, op.broadcast_dimensions)]
        elif isinstance(op, ttir.Slice):
            for d, runs in enumerate(dimensions):
                if op.shape[d] != op.input.shape[d]:
                    if len(runs) != 1:
                        return None
                    offset += op.begins[d] * runs[0][1]
                    dimensions[d] = [(op.shape[d], runs[0][1] * op.step[d])]
        return View(self.source, offset, merged(run for runs in dimensions for run in runs))


def heads_in_rows(heads: Tensor) -> View | None:
    """The view by which `heads` lie side by side, in a row for each position."""
    (batch, count, positions, size), view = heads.shape, next(View.all_of(heads))
    width = view.source.size // max(batch * positions, 1)
    is_split = view.reads((batch, positions * width), (count, size), (positions, width), (size, 1))
    fits = view.offset + count * size <= width and view.source.size == batch * positions * width
    return view if is_split and fits else None


def unshaped(x: Tensor) -> Tensor:
    """What a reshape was made of, or else `x`."""
    return x.input if isinstance(x, ttir.Reshape) else x
