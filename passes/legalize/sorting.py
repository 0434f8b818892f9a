"""Sort, with any comparator, and top-k."""

from __future__ import annotations

from typing import Any

import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware import dtypes
from ttc.passes.legalize.bits import ordered_integers
from ttc.passes.legalize.long_sorts import columnsort, is_long, order_of
from ttc.passes.legalize.reader import Source, handles

FEW_OF = 256  # up to one key in so many, a later pass finds the first ones without sorting the row


def top_positions(x: Tensor, dimension: int, k: int, *, largest: bool) -> Tensor:
    keys = ordered_integers(x) if dtypes.is_float(x.dtype) else x
    keys = build.not_(keys) if largest else keys
    if is_long(x, dimension) and k > x.shape[dimension] // FEW_OF:
        positions = build.broadcast(build.iota(x.shape[dimension], dimension, x.rank), x.shape)
        return build.slice_along(columnsort([keys], [positions], dimension)[0], dimension, 0, k)
    return build.slice_along(ttir.Argsort(keys, dimension), dimension, 0, k)


def top_k(x: Tensor, k: int) -> list[Tensor]:
    last = x.rank - 1
    if k == 0 or x.size == 0:
        return [build.full(0, (*x.shape[:-1], k), dtype) for dtype in (x.dtype, "int32")]
    positions = top_positions(x, last, k, largest=True)
    return [ttir.Gather(x, positions, last), positions]


@handles("sort")
def sort(op: Source) -> list[Tensor]:
    inputs, dimension = op.operands, op.attribute("dimension", -1) % op.operands[0].rank
    if inputs[0].size == 0 or inputs[0].shape[dimension] == 1:
        return inputs
    keys = _Comparator(op).keys()
    if keys is None:
        return _sorting_network(op, dimension)
    keys = [build.broadcast(key, inputs[0].shape) for key in keys]
    if is_long(inputs[0], dimension):
        return columnsort(keys, inputs, dimension)
    order = order_of(keys, dimension)
    return [ttir.Gather(x, order, dimension) for x in inputs]


class _Comparator:
    """Reads `f(a) < f(b) or (f(a) == f(b) and ...)`, where each f is any function of one side's arguments."""

    def __init__(self, op: Source) -> None:
        self.op, self.block = op, op.block()
        self.sides = {argument: divmod(index, 2) for index, argument in enumerate(self.block.arguments)}

    def keys(self) -> list[Tensor] | None:
        """Integer keys whose ascending, lexicographic order is the comparator's."""
        comparisons = self._chain(list(self.block.operations)[-1].operands[0])
        if comparisons is None:
            return None
        self.op.run_lanewise([x for x in self.op.operands for _ in "ab"])
        keys = []
        for comparison in comparisons:
            key = self.op.reader.values[comparison.handle.operands[0]]
            if dtypes.is_complex(key.dtype):
                return None
            if dtypes.is_float(key.dtype):
                total = comparison.enum("compare_type") == "TOTALORDER"
                key = ordered_integers(key if total else build.where(build.equal(key, 0), 0, key))  # -0 equals 0
            keys.append(build.not_(key) if comparison.enum("comparison_direction") == "GT" else key)
        return keys

    def _source(self, value: Any) -> Source:
        owner = None if value in self.sides or isinstance(value.owner, type(self.block)) else value.owner.operation
        return Source(self.op.reader, owner, owner.name if owner else "", [], self.op.location)

    def _chain(self, value: Any) -> list[Source] | None:
        top = self._source(value)
        if top.name == "stablehlo.compare":
            strict = top.enum("comparison_direction") in ("LT", "GT")
            return [top] if strict and self._mirrors(top.handle.operands[0], top.handle.operands[1], {}) else None
        if top.name != "stablehlo.or":
            return None
        first, tie = self._chain(top.handle.operands[0]), self._source(top.handle.operands[1])
        if not first or len(first) != 1 or tie.name != "stablehlo.and":
            return None
        equal, rest = self._source(tie.handle.operands[0]), self._chain(tie.handle.operands[1])
        if not rest or equal.name != "stablehlo.compare" or equal.enum("comparison_direction") != "EQ":
            return None
        same_keys = list(equal.handle.operands) == list(first[0].handle.operands)
        return first + rest if same_keys and equal.enum("compare_type") == first[0].enum("compare_type") else None

    def _mirrors(self, left: Any, right: Any, known: dict[Any, bool]) -> bool:
        """Whether `right` is made from the second arguments as `left` is from the first."""
        if left in self.sides or right in self.sides:
            return left in self.sides and self.sides[left][1] == 0 and self.sides.get(right) == (self.sides[left][0], 1)
        if (left, right) not in known:
            a, b = self._source(left).handle, self._source(right).handle
            if a is None or b is None or a.block != self.block or b.block != self.block:
                return bool(left == right)
            alike = _signature(a, left) == _signature(b, right)
            known[left, right] = alike and all(self._mirrors(x, y, known) for x, y in zip(a.operands, b.operands))
        return known[left, right]


def _signature(op: Any, result: Any) -> tuple[Any, ...]:
    attributes = [(name, str(op.attributes[name])) for name in op.attributes]
    return op.name, result.type, result.result_number, len(op.operands), attributes


def _sorting_network(op: Source, dimension: int) -> list[Tensor]:
    """A bitonic network in which every exchange points the same way, so any length works. Ties keep their order."""
    shape = op.operands[0].shape
    size, line = shape[dimension], build.along(shape[dimension], dimension, len(shape))
    here = np.arange(size, dtype=np.int32)
    *values, origins = *op.operands, build.broadcast(build.iota(size, dimension, len(shape)), shape)

    def before(a: list[Tensor], b: list[Tensor]) -> Tensor:
        return op.run_lanewise([x for pair in zip(a, b) for x in pair])[0]

    for level in range((size - 1).bit_length()):
        for flip in [(2 << level) - 1, *(1 << step for step in reversed(range(level)))]:
            partner = np.where(here ^ flip < size, here ^ flip, here)
            positions, is_low = build.constant(partner), build.constant((here < partner).reshape(line))
            *others, other_origins = (build.take(x, dimension, positions) for x in (*values, origins))
            earlier, later = before(others, values), before(values, others)
            comes_first = build.where(build.xor(earlier, later), earlier, build.less(other_origins, origins))
            swap = build.equal(comes_first, is_low)
            values = [build.where(swap, other, x) for other, x in zip(others, values)]
            origins = build.where(swap, other_origins, origins)
    return values
