"""Inlines StableHLO's calls, so that each use of a function gets shardings of its own."""

from collections.abc import Mapping
from typing import Any

from jaxlib.mlir import ir

from ttc.dialects.kit.locations import describe
from ttc.hardware.errors import CompileError
from ttc.passes.legalize.reader import MAX_CALL_DEPTH
from ttc.passes.partition.editing import blocks_of, ops_in, splice, walk
from ttc.passes.partition.rules import has_rule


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
