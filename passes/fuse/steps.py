"""Reads a mask as a function of how far each position is from a user's own, however the comparisons are spelled.

Sums of positions are taken not to overflow.
"""

from __future__ import annotations

import functools
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware import dtypes
from ttc.passes.fuse.diagonals import on_vectors
from ttc.passes.fuse.formulas import either_order
from ttc.passes.statics import evaluate
from ttc.passes.views import dimension_before
from ttc.runtime import host

MAX_DEPTH = 16
_MOST_OFFSET = 1 << 24
Terms = frozenset[tuple[Tensor, int]]  # a sum of int32 tensors, each with a factor


class _Line(NamedTuple):
    """slope * position + offset + terms"""

    slope: int = 0
    offset: int = 0
    terms: Terms = frozenset()

    def times(self, factor: int) -> _Line:
        return _Line(self.slope * factor, self.offset * factor, frozenset((x, n * factor) for x, n in self.terms))

    def plus(self, other: _Line) -> _Line:
        factors = Counter(dict(self.terms))
        factors.update(dict(other.terms))
        terms = frozenset(term for term in factors.items() if term[1])
        return _Line(self.slope + other.slope, self.offset + other.offset, terms)


@dataclass(frozen=True)
class Steps:
    """Holds `values[k]` where `position - base` has reached k of the `edges`."""

    values: np.ndarray
    edges: tuple[int, ...] = ()
    base: Terms = frozenset()

    def span(self, is_marked: np.ndarray) -> tuple[int | None, int | None] | None:
        """The first and the last offset of the one stretch that is marked; None for an open end."""
        marked = np.flatnonzero(is_marked)
        if not marked.size or marked[-1] - marked[0] >= marked.size:
            return None
        first, last = marked[0], marked[-1]
        return self.edges[first - 1] if first else None, self.edges[last] - 1 if last < len(self.edges) else None

    def of_first_query(self, queries: int) -> Steps | None:
        """Where the other long dimension is that of the queries, and the base grows by one along it."""
        scalars = frozenset(term for term in self.base if term[0].size == 1)
        lines = [(_line(x, x.shape.index(queries)), factor) for x, factor in self.base - scalars if queries in x.shape]
        match lines:
            case [(_Line(1, offset, terms), 1)] if not terms and len(self.base) == len(scalars) + 1:
                return Steps(self.values, tuple(edge + offset for edge in self.edges), scalars)
        return None

    def position(self, offset: int) -> Tensor:
        """`base + offset` as a vector, with one element or one for each user."""
        total = build.full(offset, (1,), "int32")
        for x, factor in sorted(self.base, key=lambda term: (term[0].size, term[1])):
            total = build.add(build.multiply(build.reshape(x, (-1,)), factor), total)
        return total


def _moved(x: Tensor, dimension: int) -> tuple[Tensor, int] | None:
    """What `x` only moves or repeats, and the dimension of positions there."""
    match x:
        case ttir.Broadcast(source):
            return source, dimension
        case ttir.Permute(source, order):
            return source, order[dimension]
        case ttir.Reshape(source) if (before := dimension_before(x, dimension)) is not None:
            return source, before
    return None


def _line(x: Tensor, dimension: int | None, depth: int = 0) -> _Line | None:
    """`dimension` is None where `x` is the same at all positions."""
    if x.dtype != "int32" or depth > MAX_DEPTH:
        return None
    dimension = None if dimension is None or x.shape[dimension] == 1 else dimension
    inner = functools.partial(_line, dimension=dimension, depth=depth + 1)
    match x:
        case ttir.Full(number):
            return _Line(0, int(number))
        case ttir.Add(a, b) | ttir.Subtract(a, b):
            left, right = inner(a), inner(b)
            return left and right and left.plus(right.times(1 if isinstance(x, ttir.Add) else -1))
        case ttir.Neg(a):
            return (line := inner(a)) and line.times(-1)
        case ttir.Reshape(source) | ttir.Broadcast(source) if dimension is None:
            return inner(source)
    if dimension is None:
        return _Line(terms=frozenset([(x, 1)]))
    if moved := _moved(x, dimension):
        return _line(*moved, depth + 1)
    if x.size != x.shape[dimension] or (values := evaluate(x)) is None:
        return None
    values = values.reshape(-1).astype(np.int64)
    slopes = np.unique(np.diff(values))
    return _Line(int(slopes[0]), int(values[0])) if slopes.size == 1 else None


def _difference(op: ttir.Comparison, dimension: int | None) -> _Line | None:
    left, right = _line(op.lhs, dimension), _line(op.rhs, dimension)
    return left and right and left.plus(right.times(-1))


def _compared(op: ttir.Comparison, dimension: int) -> Steps | None:
    line = _difference(op, dimension)
    if not line or abs(line.slope) != 1 or abs(line.offset) > _MOST_OFFSET:
        return None
    _, offset, base = line.times(-line.slope)
    values = on_vectors(op, [line.slope * np.arange(-1, 2), np.zeros(1, int)])
    return Steps(values, (offset, offset + 1), base)


def _adds_nothing(condition: Tensor, steps: Steps, length: int) -> bool:
    """Whether it holds only where the steps are true at every position, as `position >= length` does in a ring."""
    while isinstance(condition, ttir.Reshape):
        condition = condition.input
    if not isinstance(condition, ttir.Greater | ttir.GreaterEqual) or not (line := _difference(condition, None)):
        return False
    first, last = steps.span(steps.values) or (0, None)
    least = isinstance(condition, ttir.Greater) - line.offset
    return line.terms == steps.base and first is None and last is not None and least + last >= length - 1


def _steps(x: Tensor, dimension: int, depth: int) -> Steps | None:
    if isinstance(x, ttir.Full):
        return Steps(np.full(1, x.fill_value, dtypes.numpy_dtype(x.dtype)))
    if x.shape[dimension] == 1 or depth > MAX_DEPTH:
        return None
    if moved := _moved(x, dimension):
        return _steps(*moved, depth + 1)
    if isinstance(x, ttir.Comparison) and (compared := _compared(x, dimension)):
        return compared
    for varying, condition in either_order(x) if isinstance(x, ttir.LogicalOr) else ():
        if condition.shape[dimension] == 1 and (steps := _steps(varying, dimension, depth + 1)):
            return steps if _adds_nothing(condition, steps, x.shape[dimension]) else None
    if isinstance(x, ttir.Constant) and x.size == x.shape[dimension]:
        values = x.value.array.reshape(-1)
        changes = np.flatnonzero(values[1:] != values[:-1]) + 1
        return Steps(values[[0, *changes]], tuple(map(int, changes)))
    if not isinstance(x, ttir.Elementwise) or not host.runs(x.name):
        return None
    parts: list[Steps] = []
    for operand in x.operands:
        if not (part := _steps(operand, dimension, depth + 1)):
            return None
        parts.append(part)
    bases, edges = {part.base for part in parts if part.edges}, sorted({edge for part in parts for edge in part.edges})
    if len(bases) > 1:
        return None
    samples = [min(edges, default=0) - 1, *edges]
    values = on_vectors(x, [part.values[np.searchsorted(part.edges, samples, "right")] for part in parts])
    return Steps(values, tuple(edges), next(iter(bases), frozenset()))


def steps_of(x: Tensor, dimension: int) -> Steps | None:
    """For a tensor that varies along its positions, and along at most one more dimension."""
    x = build.compact(x)
    return _steps(x, dimension, 0) if sum(size > 1 for size in x.shape) <= 2 else None
