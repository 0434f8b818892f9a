"""Inlines StableHLO's calls, so that each use of a function gets shardings of its own."""

from collections.abc import Iterator, Mapping
from typing import Any

from jaxlib.mlir import ir

from ttc.dialects.kit.locations import describe
from ttc.passes.legalize.reader import MAX_CALL_DEPTH
from ttc.passes.partition.rules import has_rule
from ttc.runtime.errors import CompileError


def blocks_of(op: Any) -> list[Any]:
    return [block for region in op.regions for block in region.blocks]


def ops_in(block: Any) -> list[Any]:
    return [view.operation for view in block.operations]


def walk(op: Any) -> Iterator[Any]:
    """The ops inside an op, each before those inside it."""
    for block in blocks_of(op):
        for inner in ops_in(block):
            yield inner
            yield from walk(inner)


def replace(op: Any, values: Any) -> None:
    for old, new in zip(op.results, values, strict=True):
        old.replace_all_uses_with(new)
    op.erase()


def splice(block: Any, op: Any) -> None:
    """Put a block's ops in the place of `op`, whose operands become its arguments."""
    for argument, operand in zip(block.arguments, op.operands):
        argument.replace_all_uses_with(operand)
    *body, terminator = ops_in(block)
    for inner in body:
        inner.move_before(op)
    replace(op, list(terminator.operands))


def inline_calls(op: Any, functions: Mapping[str, Any], depth: int = 0) -> None:
    for block in blocks_of(op):
        for inner in ops_in(block):
            callee = functions.get(_callee(inner))
            if callee is None or not blocks_of(callee):
                inline_calls(inner, functions, depth)
                continue
            if depth >= MAX_CALL_DEPTH:
                raise CompileError(f"calls nest more than {MAX_CALL_DEPTH} deep", location=describe(inner.location))
            copy = callee.operation.clone(ip=ir.InsertionPoint(callee)).operation
            inline_calls(copy, functions, depth + 1)
            for copied in walk(copy):
                copied.location = ir.Location.callsite(copied.location, [inner.location])
            splice(blocks_of(copy)[0], inner)
            copy.erase()


def _callee(op: Any) -> str:
    if op.name == "func.call":
        return op.attributes["callee"].value
    return op.attributes["decomposition"].value if op.name == "stablehlo.composite" and not has_rule(op) else ""
