"""Evaluates a constant matrix that is the same along each diagonal, in time and memory that grow with its side."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.hardware import dtypes
from ttc.hardware.program import Value
from ttc.hardware.tensors import Shape
from ttc.passes.simplify.movement import long_dimensions, only_moves_ones
from ttc.passes.statics import evaluate, in_order, is_vector
from ttc.runtime import host


@dataclass(frozen=True)
class _Line:
    """A tensor whose element at an index is `values[start + steps . index]`."""

    values: np.ndarray
    start: int
    steps: Shape

    def over(self, shape: Shape) -> _Line:
        """With just the values that a tensor of this shape reads, and no step where nothing changes."""
        steps = tuple(step if size > 1 else 0 for step, size in zip(self.steps, shape))
        low, high = _reach(steps, shape)
        values = self.values[self.start + low : self.start + high + 1]
        return _Line(values[:1], 0, (0,) * len(shape)) if (values == values[0]).all() else _Line(values, -low, steps)

    def ramp(self) -> tuple[int, Shape] | None:
        """The first element and what each dimension adds to it, for whole numbers that grow evenly."""
        if (
            self.values.dtype.kind not in "iuf"
            or not (np.abs(self.values.astype(float)) < 1 << 24).all()
            or (self.values % 1).any()
        ):
            return None
        slopes = np.unique(np.diff(self.values.astype(np.int64)))
        return (
            (int(self.values[self.start]), tuple(int(slopes.sum()) * n for n in self.steps))
            if slopes.size < 2
            else None
        )


def _reach(steps: Shape, shape: Shape) -> tuple[int, int]:
    ends = [step * (size - 1) for step, size in zip(steps, shape)]
    return sum(min(end, 0) for end in ends), sum(max(end, 0) for end in ends)


def diagonals(matrix: Tensor) -> np.ndarray | None:
    """The value on each diagonal, from the lowest to the highest; None if it is not known to have one."""
    lines: dict[Tensor, _Line] = {}
    for x in in_order(matrix, lambda x: x.producer.operands if x.producer and not is_vector(x) else ()):
        if x.size == 0 or (line := _line(x, lines)) is None:
            return None
        lines[x] = line.over(x.shape)
    (*leading, down, across), (height, width) = lines[matrix].steps, matrix.shape[-2:]
    if any(leading) or down != -across:
        return None
    return lines[matrix].values[lines[matrix].start + across * np.arange(1 - height, width)]


def _line(x: Tensor, lines: dict[Tensor, _Line]) -> _Line | None:
    if is_vector(x):
        values = evaluate(x)
        return None if values is None else _Line(values.reshape(-1), 0, (1,) * x.rank)
    match x:
        case ttir.Full(value):
            return _Line(np.full(1, value, dtypes.numpy_dtype(x.dtype)), 0, (0,) * x.rank)
        case ttir.Constant(literal) if x.size == math.prod(x.shape[-2:]):
            array = literal.array.reshape(x.shape[-2:])
            if all(np.array_equal(above[:-1], below[1:]) for above, below in zip(array, array[1:])):
                return _Line(np.concatenate([array[:0:-1, 0], array[0]]), len(array) - 1, (*[0] * (x.rank - 2), -1, 1))
        case ttir.Movement(source):
            return _moved(x, lines[source])
        case ttir.Elementwise() if host.runs(x.name) and all(operand.rank == x.rank for operand in x.operands):
            return _computed(x, [lines[operand] for operand in x.operands])
    return None


def _moved(op: ttir.Movement, line: _Line) -> _Line | None:
    match op:
        case ttir.Broadcast():
            return line
        case ttir.Permute(_, order):
            return dataclasses.replace(line, steps=tuple(line.steps[d] for d in order))
        case ttir.Slice(_, begins, _, strides):
            start = line.start + sum(step * begin for step, begin in zip(line.steps, begins))
            return _Line(line.values, start, tuple(step * stride for step, stride in zip(line.steps, strides)))
        case ttir.Reshape(source) if only_moves_ones(op):
            steps = {new: line.steps[old] for old, new in zip(long_dimensions(source.shape), long_dimensions(op.shape))}
            return dataclasses.replace(line, steps=tuple(steps.get(d, 0) for d in range(op.rank)))
    return None


def _computed(op: ttir.Elementwise, lines: list[_Line]) -> _Line | None:
    varying = [line for line in lines if any(line.steps)]
    if len({line.steps for line in varying}) < 2:
        return dataclasses.replace((*varying, *lines)[0], values=on_vectors(op, [line.values for line in lines]))
    ramps = [ramp for line in lines if (ramp := line.ramp())]
    if len(ramps) != 2 or not isinstance(op, ttir.Comparison | ttir.Add | ttir.Subtract):
        return None
    sign, ((first, steps), (other_first, other_steps)) = 1 if isinstance(op, ttir.Add) else -1, ramps
    steps = tuple(own + sign * other for own, other in zip(steps, other_steps))
    (low, high), first = _reach(steps, op.shape), first + sign * other_first
    if high - low > sum(op.shape):
        return None
    values = np.arange(first + low, first + high + 1)
    return _Line(on_vectors(op, [values, np.zeros(1, np.int64)]), -low, steps)


def on_vectors(op: ttir.Elementwise, arrays: list[np.ndarray]) -> np.ndarray:
    """The op on vectors, in place of its own operands."""
    result = Value(0, op.spec._replace(shape=(max(map(len, arrays)),)))
    return host.run(dataclasses.replace(op.record(), results=(result,)), arrays)[0]
