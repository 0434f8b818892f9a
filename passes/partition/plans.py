"""Sharding marks for a program that has none. They only steer: Shardy keeps the program right under any marks."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import sdy, stablehlo

from ttc.hardware.errors import CompileError
from ttc.passes.partition.axes import SHARDING, declare_partitions
from ttc.passes.partition.editing import producer_of, set_signature_attributes, shape_of, signature_attributes, walk
from ttc.passes.partition.shardy import chips_asked_for, inlined_entry

_MOVES = {f"stablehlo.{name}" for name in ("transpose", "convert", "reshape", "slice", "dynamic_slice")}
_LAYERS = ("stablehlo.dot_general", "stablehlo.convolution")


class Plan(NamedTuple):
    data: int = 1  # chips that share the batch
    tensor: int = 1  # chips that share each layer

    def __str__(self) -> str:
        parts = [f"data-parallel over {self.data} chips"] * (self.data > 1)
        parts += [f"column- and row-parallel over {self.tensor} chips"] * (self.tensor > 1)
        return " times ".join(parts) or "replicated, so one chip"


UNSPLIT = Plan()


class Unsuitable(CompileError):
    """The plan splits nothing of this program, or the program has marks of its own."""

    def __init__(self) -> None:
        super().__init__("the plan does not suit the program")


def plans_for(chips: int) -> list[Plan]:
    """Those that take the least memory come first."""
    counts = [count for count in range(chips, 0, -1) if chips % count == 0]
    return [Plan(data, tensor) for tensor in counts for data in counts if chips % (data * tensor) == 0]


def mark(module: ir.Module, plan: Plan) -> None:
    if plan == UNSPLIT:
        return
    if chips_asked_for(module) > 1:
        raise Unsuitable
    entry = inlined_entry(module)
    axes = [sdy.MeshAxisAttr.get(name, size) for name, size in plan._asdict().items() if size > 1]
    named: dict[str, ir.Attribute] = {"sym_name": ir.StringAttr.get("auto"), "mesh": sdy.MeshAttr.get(axes)}
    ir.Operation.create("sdy.mesh", attributes=named, ip=ir.InsertionPoint.at_block_begin(module.body))
    declare_partitions(module, plan.data * plan.tensor)
    if plan.data > 1:
        _split_batch(entry, plan.data)
    if plan.tensor > 1:
        _split_layers(entry, plan.tensor)


def _sources(value: Any) -> list[Any]:
    """What a value is made from; for the argument of a loop's body, what the loop starts with."""
    if (op := producer_of(value)) is not None:
        return [op.operands[value.result_number]] if op.name == "stablehlo.while" else list(op.operands)
    holder = value.owner.owner.operation
    return [holder.operands[value.arg_number]] if holder.name == "stablehlo.while" else []


def _stored(value: Any) -> Any:
    """The argument or constant that a value only rearranges, if there is one."""
    while sources := _sources(value):
        if (op := producer_of(value)) is not None and op.name not in _MOVES:
            return None
        value = sources[0]
    return value if len(shape_of(value)) >= 2 else None


def _weight_side(op: Any) -> int | None:
    return next((side for side in (1, 0) if _stored(op.operands[side]) is not None), None)


def _arguments_behind(value: Any) -> Iterator[Any]:
    pending, seen = [value], set()
    while pending:
        if (value := pending.pop()) not in seen:
            seen.add(value)
            op, sources = producer_of(value), _sources(value)
            pending += sources[1:] if op is not None and op.name == "stablehlo.gather" else sources
            if op is None and not sources:
                yield value


def _batch_input(entry: Any) -> Any:
    """Of the inputs that feed the first layer: the token ids, or else the one of most dimensions."""
    for op in walk(entry):
        if op.name in _LAYERS and (side := _weight_side(op)) is not None:
            inputs = [x for x in _arguments_behind(op.operands[1 - side]) if x in entry.arguments and shape_of(x)]
            if inputs:
                return max(inputs, key=lambda x: (isinstance(x.type.element_type, ir.IntegerType), len(shape_of(x))))
    raise Unsuitable


def _split_batch(entry: Any, chips: int) -> None:
    batch = _batch_input(entry)
    if shape_of(batch)[0] % chips:
        raise Unsuitable
    marks = signature_attributes(entry, "arg_attrs")
    marks[batch.arg_number][SHARDING] = _sharding(batch, 0, "data")
    set_signature_attributes(entry, "arg_attrs", marks)


def _split_layers(entry: Any, chips: int) -> None:
    """A layer whose input is whole splits its outputs. The next layer then splits its inputs, and sums once."""
    split: set[Any] = set()  # values that follow from a column-parallel layer
    marked: set[Any] = set()
    for op in list(walk(entry)):
        is_split = any(operand in split for operand in op.operands)
        side, dimension = _weight_dimension(op, by_rows=is_split)
        if side is not None and (weight := _stored(op.operands[side])) not in marked:
            if shape_of(op.operands[side])[dimension] % chips == 0:
                marked.add(weight)
                sharding = _sharding(op.operands[side], dimension, "tensor")
                op.operands[side] = _constrained(op.operands[side], sharding, ir.InsertionPoint(op), op).result
                is_split = not is_split and op.name != "stablehlo.gather"
                if not is_split:
                    _keep_whole(op)
        elif side is not None:
            is_split = False
        if is_split:
            split.update(op.results)
    if not marked:
        raise Unsuitable


def _weight_dimension(op: Any, *, by_rows: bool) -> tuple[int | None, int]:
    """Which operand is a layer's weight, and which of its dimensions to split."""
    if op.name == "stablehlo.gather" and _stored(table := op.operands[0]) is not None:
        takes_rows = list(op.attributes["slice_sizes"]) == [1, shape_of(table)[-1]]
        return (0, 1) if takes_rows and isinstance(table.type.element_type, ir.FloatType) else (None, 0)
    if op.name != "stablehlo.dot_general" or (side := _weight_side(op)) is None:
        return None, 0
    numbers = stablehlo.DotDimensionNumbers(op.attributes["dot_dimension_numbers"])
    summed = numbers.rhs_contracting_dimensions if side else numbers.lhs_contracting_dimensions
    wanted = [d for d in range(len(shape_of(op.operands[side]))) if (d in summed) == by_rows]
    return (side, wanted[0]) if wanted and not numbers.lhs_batching_dimensions else (None, 0)


def _sharding(value: Any, split: int | None, axis: str) -> Any:
    """Split along one dimension, or along none; other axes are left to propagation."""
    named = [sdy.AxisRefAttr.get(axis)]
    dimensions = [sdy.DimensionShardingAttr.get(named * (d == split), False) for d in range(len(shape_of(value)))]
    return sdy.TensorShardingAttr.get("auto", dimensions, named * (split is None))


def _constrained(value: Any, sharding: Any, place: ir.InsertionPoint, near: Any) -> Any:
    named: dict[str, ir.Attribute] = {"sharding": sharding}
    return ir.Operation.create("sdy.sharding_constraint", [value.type], [value], named, loc=near.location, ip=place)


def _keep_whole(op: Any) -> None:
    whole = _constrained(op.result, _sharding(op.result, None, "tensor"), ir.InsertionPoint.after(op), op)
    op.result.replace_all_uses_except(whole.result, whole)
