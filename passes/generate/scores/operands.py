"""The blocks of a formula's inputs and outputs, and the values of its terms, at one block of the scores."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import ceil_div
from ttc.passes.generate.scores.formula import Formula, Matrices
from ttc.passes.kernels.blocks import Array, BlockBuilder, Int, Place, Side
from ttc.passes.kernels.blocks.indices import linear
from ttc.passes.kernels.blocks.lanes import BIT_OF_ONE


class Operands:
    """`at` has the index of each plane, and then those of the block. Without an index, an axis is taken whole."""

    def __init__(self, formula: Formula, builder: BlockBuilder, side: int, numbers: Mapping[Any, int]) -> None:
        self._formula, self._builder, self._side, self._numbers = formula, builder, side, numbers
        self.at: list[Any] = [None] * len(formula.counts)
        self.values: dict[int, Tensor] = {}  # of terms
        self.arrays: dict[Matrices, Array] = {}
        self.size = side * TILE

    @contextlib.contextmanager
    def scope(self, indices: Mapping[int, Int]) -> Iterator[None]:
        outer = self.at, self.values, self.arrays
        self.at, self.values, self.arrays = list(self.at), dict(self.values), dict(self.arrays)
        for axis, index in indices.items():
            self.at[axis] = index
        yield
        self.at, self.values, self.arrays = outer

    def blocks(self, axis: int) -> int:
        return ceil_div(self._formula.counts[axis], self.size)

    def _place(self, matrices: Matrices, tensor: int) -> tuple[Place, tuple[int, ...]]:
        """And the shape of the block. Both are in the order of the tensor."""
        (first, steps, is_transposed), shape, bounds = matrices.tiles, list(matrices.shape), dict[int, Any]()
        start = linear(first, [index or 0 for index in self.at[:-2]], steps)
        for d, axis in enumerate(matrices.axes):
            if axis is not None:
                index, count = (0, self.blocks(axis)) if self.at[axis] is None else (self.at[axis], 1)
                tiles, shape[d] = ceil_div(self._formula.counts[axis], TILE), count * self.size
                start = start + index * (self._side * steps[d - 2])
                bounds |= {d ^ is_transposed: (0, tiles - index * self._side)} if tiles % self._side else {}
        order = slice(None, None, -1 if is_transposed else 1)
        return Place(tensor, start, steps[-2:][order], bounds), tuple(shape[order])

    def array(self, matrices: Matrices, *, is_depth_last: bool = False) -> Array:
        """It is loaded where it is first asked for."""
        if matrices not in self.arrays:
            by_columns = is_depth_last and not matrices.tiles.is_transposed
            array = self._builder.load(*self._place(matrices, self._numbers[matrices.tensor]), by_columns=by_columns)
            self.arrays[matrices] = array.transposed if matrices.tiles.is_transposed else array
        array = self.arrays[matrices]
        for d, axis in enumerate(matrices.axes):
            if axis is not None and array.shape[d] > self.size and self.at[axis] is not None:
                shape = (self.size, array.shape[1]) if d == 0 else (array.shape[0], self.size)
                array = array.window([self.at[axis] * self._side * (d == other) for other in range(2)], shape)
        return array

    def store(self, matrices: Matrices, output: int, value: Tensor, dtype: str) -> None:
        place, shape = self._place(matrices, output)
        value = build.swap_last(value) if matrices.tiles.is_transposed else value
        self._builder.store(build.broadcast(value, shape), place, dtype)

    def value(self, root: int) -> Tensor:
        for number in self._formula.needed([root], self.values):
            if number not in self.values:
                kind, dtype, operands, detail = self._formula.terms[number]
                given = [self.values[operand] for operand in operands]
                self.values[number] = self._apply(kind, dtype, given) if operands else self._leaf(kind, dtype, *detail)
        return self.values[root]

    def _apply(self, kind: Any, dtype: str, operands: Sequence[Tensor]) -> Tensor:
        if kind is ttir.Where and (known := build.scalar_of(operands[0])) is not None:
            return operands[1 if known else 2]
        return build.elementwise(kind, *operands, **({"dtype": dtype} if issubclass(kind, ttir.Conversion) else {}))

    def _leaf(self, kind: str, dtype: str, *detail: Any) -> Tensor:
        builder = self._builder
        if kind == "number":
            return build.full(detail[0], (1, 1), dtype)
        if kind == "tensor":
            return as_term(builder.read(self.array(detail[0])), dtype)
        if kind == "product":
            scores = builder.scratch((self.size, self.size), "float32", "scores")
            left, right = self.array(detail[0]), self.array(detail[1], is_depth_last=True)
            builder.multiply(scores, self.upright(detail[0], left), right.transposed)
            return builder.read(scores)
        if kind == "ramp":
            return self.ramp(detail[0], detail[1], dtype)
        (low, high), (rows, columns), planes = detail, self._formula.counts[-2:], (0,) * (len(self.at) - 2)
        distance = self.ramp(0, (*planes, -1, 1))
        tests = [build.less(distance, high + 1)] * (high < columns - 1) + [build.greater(distance, low - 1)] * (
            low > 1 - rows
        )
        return build.and_(*tests) if len(tests) > 1 else tests[0]

    def upright(self, key: Matrices, array: Array) -> Array:
        """As a left factor, which the matrix unit cannot transpose."""
        if array.sides[0] is Side.ROWS:
            return array
        key = key._replace(tensor=(key.tensor, "upright"))  # type: ignore[arg-type]
        if key not in self.arrays:
            self.arrays[key] = self._builder.kept(self._builder.read(array))
        return self.arrays[key]

    def ramp(self, first: int, steps: Sequence[int], dtype: str = "int32") -> Tensor:
        units = [*steps[:-2], *(build.number(step * self.size, "int32") for step in steps[-2:])]
        shape = tuple(self.size if step else 1 for step in steps[-2:])
        return self._builder.ramp(
            linear(first, [index or 0 for index in self.at], units), tuple(steps[-2:]), shape, dtype
        )

    def within(self, value: Tensor, axes: Sequence[int], fill: float) -> Tensor:
        """With `fill` past the scores' end along these axes."""
        value = build.broadcast(value, (self.size, self.size))
        for axis in axes:
            if (count := self._formula.counts[axis]) % self.size:
                value = self._builder.masked(value, axis + 2, count - self.at[axis] * self.size, fill)
        return value


def as_term(x: Tensor, dtype: str) -> Tensor:
    """From an input's type. A boolean arrives as 0.0 or 1.0."""
    if dtype != "bool":
        return build.cast(x, dtype)
    return build.retype(build.shift_right_logical(build.bitcast(build.cast(x, "float32"), "int32"), BIT_OF_ONE), dtype)
