"""Declares ops and edits programs. Only the kit changes MLIR, because a stale handle crashes the process."""

from ttc.dialects.kit.attributes import I32, I32_LIST, I64_ARRAY, SI32, Literal
from ttc.dialects.kit.fields import attr, from_result, regions
from ttc.dialects.kit.graph import Argument, Block, Op, Result, Tensor, TensorOp
from ttc.dialects.kit.module import Function, Module, Return
from ttc.dialects.kit.rewrite import Pattern, remove_dead, rewrite, sort_by_use

__all__ = [
    "I32",
    "I32_LIST",
    "I64_ARRAY",
    "SI32",
    "Argument",
    "Block",
    "Function",
    "Literal",
    "Module",
    "Op",
    "Pattern",
    "Result",
    "Return",
    "Tensor",
    "TensorOp",
    "attr",
    "from_result",
    "regions",
    "remove_dead",
    "rewrite",
    "sort_by_use",
]
