"""Takes HLO's tuples apart, since only tensors have shardings."""

from collections.abc import Iterator
from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from ttc.passes.partition.editing import blocks_of, ops_in, replace, walk


def leaf_types(kind: Any) -> list[Any]:
    if not isinstance(kind, ir.TupleType):
        return [kind]
    return [leaf for index in range(kind.num_types) for leaf in leaf_types(kind.get_type(index))]


def unpack(value: Any) -> list[Any]:
    """A value's tensors, by ops at the insertion point."""
    if not isinstance(value.type, ir.TupleType):
        return [value]
    return [leaf for at in range(value.type.num_types) for leaf in unpack(stablehlo.get_tuple_element(value, at))]


def pack(kind: Any, leaves: Iterator[Any]) -> Any:
    if not isinstance(kind, ir.TupleType):
        return next(leaves)
    return stablehlo.tuple([pack(kind.get_type(index), leaves) for index in range(kind.num_types)])


def flatten_signature(function: Any) -> None:
    """Each tensor of a tuple becomes an argument or a result of its own, without the tuple's attributes."""
    old = function.type
    if not any(isinstance(kind, ir.TupleType) for kind in (*old.inputs, *old.results)):
        return
    block = blocks_of(function)[0]
    with ir.InsertionPoint.at_block_begin(block), function.location:
        for argument in list(block.arguments):
            leaves = [block.add_argument(kind, argument.location) for kind in leaf_types(argument.type)]
            argument.replace_all_uses_with(pack(argument.type, iter(leaves)))
    for _ in old.inputs:
        block.erase_argument(0)
    terminator = ops_in(block)[-1]
    with ir.InsertionPoint(terminator), terminator.location:
        results = [leaf for value in terminator.operands for leaf in unpack(value)]
        ir.Operation.create(terminator.name, operands=results)
    terminator.erase()
    for side, kinds in (("arg_attrs", old.inputs), ("res_attrs", old.results)):
        if side in function.attributes:
            function.attributes[side] = ir.ArrayAttr.get(list(_spread(function.attributes[side], kinds)))
    flat = ir.FunctionType.get([value.type for value in block.arguments], [value.type for value in results])
    function.attributes["function_type"] = ir.TypeAttr.get(flat)


def _spread(attributes: Any, kinds: Any) -> Iterator[Any]:
    for given, kind in zip(attributes, kinds):
        yield from [ir.DictAttr.get()] * len(leaf_types(kind)) if isinstance(kind, ir.TupleType) else [given]


def forward_elements(function: Any) -> None:
    """Drop the tuples that are built only to be taken apart."""
    ops = [op for op in walk(function) if op.name in ("stablehlo.tuple", "stablehlo.get_tuple_element")]
    built = [op for op in ops if op.name == "stablehlo.tuple"]
    for op in [op for op in ops if op.name != "stablehlo.tuple"]:
        source = op.operands[0]
        if isinstance(source, ir.OpResult) and source.owner.operation.name == "stablehlo.tuple":
            replace(op, [source.owner.operands[op.attributes["index"].value]])
    for op in reversed(built):
        if not any(op.result.uses):
            op.erase()
