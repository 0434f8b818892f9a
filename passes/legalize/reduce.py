"""Reduce and map, with any body."""

import math
from typing import Any

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware import dtypes
from ttc.hardware.tensors import Shape
from ttc.passes.legalize.combining import Combiner, Elements
from ttc.passes.legalize.reader import Source, handles


@handles("map")
def map_(op: Source) -> Tensor:
    return build.broadcast(op.run_lanewise(op.operands)[0], op.spec.shape)


def inputs_and_initial(op: Source, combiner: Combiner) -> tuple[list[Tensor], list[Tensor]]:
    """In the body's types, which may be wider."""
    converted = [build.cast(x, dtype) for x, dtype in zip(op.operands, combiner.dtypes * 2)]
    return converted[: len(combiner.dtypes)], converted[len(combiner.dtypes) :]


@handles("reduce")
def reduce(op: Source) -> list[Tensor]:
    combiner, dimensions, shape = Combiner.of(op), op.attribute("dimensions"), op.specs[0].shape
    inputs, initial = inputs_and_initial(op, combiner)
    if inputs[0].size == 0:
        return [build.broadcast(value, shape) for value in initial]
    if not (results := _arg_extreme(op, inputs, initial)):
        if not combiner.is_associative:
            return _in_order(combiner, inputs, initial, sorted(dimensions), shape)
        results = combiner.start_from(initial, combiner.reduce(inputs, dimensions))
    return [build.reshape(result, shape) for result in results]


def _in_order(
    combiner: Combiner, inputs: list[Tensor], initial: list[Tensor], dimensions: list[int], shape: Shape
) -> list[Tensor]:
    order = [*dimensions, *(d for d in range(inputs[0].rank) if d not in dimensions)]
    tables = [build.reshape(build.permute(x, order), (-1, math.prod(shape))) for x in inputs]

    def row(place: list[Tensor]) -> Elements:
        return [build.reshape(build.take(x, 0, place[0]), shape) for x in tables], build.full(True, (), "bool")

    return combiner.fold(initial, tables[0].shape[:1], shape, row)


def _arg_extreme(op: Source, inputs: list[Tensor], initial: list[Tensor]) -> list[Tensor] | None:
    """JAX's argmax and argmin: a reduce over values and their positions, from the worst value and position 0."""
    dimensions = op.attribute("dimensions")
    if len(inputs) != 2 or len(dimensions) != 1 or dtypes.is_complex(inputs[0].dtype):
        return None
    values, positions = inputs[0], build.compact(inputs[1])
    if not isinstance(positions, ttir.Arange) or not dtypes.is_integer(positions.dtype):
        return None
    counts = (positions.arange_dimension, positions.start, positions.step) == (dimensions[0], 0, 1)
    if not counts or positions.size - 1 > dtypes.integer_range(positions.dtype)[1]:
        return None
    is_float = dtypes.is_float(values.dtype)
    extremes = (-float("inf"), float("inf")) if is_float else dtypes.integer_range(values.dtype)
    for direction, kind, worst in ("GT", ttir.Max, extremes[0]), ("LT", ttir.Min, extremes[1]):
        if _formulas(op) == _arg_formulas(direction) and [build.scalar_of(x) for x in initial] == [worst, 0]:
            keys = values if direction == "GT" else build.negate(values) if is_float else build.not_(values)
            return [kind(values, dimensions), build.cast(ttir.Argmax(keys, dimensions), positions.dtype)]
    return None


def _arg_formulas(direction: str) -> list[Any]:
    best, position, value, other_position = range(4)
    keep = ("or", (direction, best, value), ("NE", best, best))
    keep_position = ("or", keep, ("and", ("EQ", best, value), ("LT", position, other_position)))
    return [("select", keep, best, value), ("select", keep_position, position, other_position)]


def _formulas(op: Source) -> list[Any]:
    """A body's results as nested tuples of op names, with its arguments as numbers."""
    known: dict[Any, Any] = {argument: index for index, argument in enumerate(op.block().arguments)}
    *body, terminator = (view.operation for view in op.block().operations)
    for inner in body:
        source = Source(op.reader, inner, inner.name, [], op.location)
        name = source.enum("comparison_direction") + "!" * (source.enum("compare_type") == "TOTALORDER")
        formula = (name or inner.name.removeprefix("stablehlo."), *map(known.get, inner.operands))
        known.update(dict.fromkeys(inner.results, formula))
    return [known.get(value) for value in terminator.operands]
