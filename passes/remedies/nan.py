"""Keeps a NaN on its way to a test for it, or through elementwise ops to a result.

Every call that computes or rearranges bfloat16 writes a NaN as an infinity, and some functions make a number of it.
This pass guards those functions, and moves to float32 what no kernel of ours can do in bfloat16. `ttnn-cluster` then
makes kernels of the rest, casts included.
"""

import math
from collections.abc import Collection, Iterable
from typing import NamedTuple

from ttc.dialects import ttir
from ttc.dialects.kit import Block, Function, Op, Tensor, TensorOp
from ttc.dialects.ttir import build
from ttc.hardware.dtypes import NATIVE_FLOATS
from ttc.passes.context import PassContext
from ttc.passes.decompose.types import replace_each
from ttc.passes.fuse.formulas import uncast
from ttc.passes.remedies.widening import widened
from ttc.passes.sources import float_sources

_FORGETFUL = ttir.Reciprocal | ttir.Sigmoid | ttir.Erf | ttir.Sign
_WITHOUT_TILE_OP = ttir.Sign | ttir.Round | ttir.Atan2 | ttir.Cbrt | ttir.Exp2 | ttir.Log2
_MOVING = ttir.Movement | ttir.Pad | ttir.Concat | ttir.Gather
_ADDING = ttir.Sum | ttir.Mean | ttir.Cumsum | ttir.Softmax | ttir.LogSoftmax | ttir.Norm
_PASSING = ttir.Elementwise | _MOVING | ttir.Scatter | ttir.Max | ttir.Min


class Watched(NamedTuple):
    """Tensors whose NaN the program could see. Each set holds the next."""

    seen: set[Tensor]  # in a result, or by a test
    tested: set[Tensor]
    told_apart: set[Tensor]  # from an infinity


def _tells_nan_from_infinity(op: Op) -> bool:
    match op:
        case ttir.Equal(x, y) | ttir.NotEqual(x, y):
            return x is y or build.scalar_of(y) in (math.inf, -math.inf)
    return False


def _reaches_result(op: Op) -> bool:
    return isinstance(op, _PASSING) or (isinstance(op, _ADDING) and op.dtype == "float32")


def _is_subtracted_again(op: ttir.Max | ttir.Min) -> bool:
    """As in a softmax, where a NaN comes back with its own element."""
    return all(isinstance(user, ttir.Subtract) and uncast(user.lhs) is uncast(op.input) for user in op.users)


def _extreme(op: ttir.Max | ttir.Min, *, widens: bool) -> Tensor:
    """The library orders floats by their bits, so only a NaN without a sign wins. Our `maximum` gives such a one."""
    x = widened(op.input) if widens else op.input
    flip = build.negate if isinstance(op, ttir.Min) else lambda x: x
    return build.cast(flip(ttir.Max(build.maximum(flip(x), -math.inf), op.dim_arg, op.keep_dim)), op.dtype)


def _rewrites(op: Op, tested: Collection[Tensor]) -> bool:
    """To fill their padding, these pass the edge tiles of their operand through the compute engine, in place."""
    return isinstance(op, ttir.Reduction | ttir.Softmax | ttir.Pad) and op.input in tested and op.dtype == "bfloat16"


def _kept(op: TensorOp, tested: Collection[Tensor], told_apart: Collection[Tensor]) -> Tensor | None:
    if op.dtype not in NATIVE_FLOATS:
        return None
    if isinstance(op, ttir.Max | ttir.Min):
        has_kernel = op.dim_arg == (op.input.rank - 1,)  # which keeps the NaN in bfloat16 too
        return None if _is_subtracted_again(op) else _extreme(op, widens=op in told_apart or not has_kernel)
    is_on_the_way = op in told_apart if isinstance(op, _MOVING) else op in tested and isinstance(op, _ADDING)
    widens = op.dtype == "bfloat16" and (isinstance(op, _WITHOUT_TILE_OP) or is_on_the_way or _rewrites(op, told_apart))
    if not widens and not isinstance(op, _FORGETFUL):
        return None
    positions = {"index": op.index} if isinstance(op, ttir.Gather) else {}
    result = build.cast(op.clone(widened, **positions), op.dtype) if widens else op.clone()
    return build.where(build.equal(op.input, op.input), result, op.input) if isinstance(op, _FORGETFUL) else result


def _tested_by(tests: Iterable[Op]) -> set[Tensor]:
    return float_sources((op.operands[0] for op in tests), lambda op: isinstance(op, _PASSING | _ADDING))


def watch(block: Block) -> Watched:
    ops = list(block.walk())
    told_apart = _tested_by(filter(_tells_nan_from_infinity, ops))
    tested = told_apart | _tested_by(op for op in ops if isinstance(op, ttir.IsFinite))
    return Watched(tested | float_sources(block.results, _reaches_result), tested, told_apart)


def keep_nan(function: Function, context: PassContext) -> None:
    if not context.assumes_finite:
        seen, tested, told_apart = watch(function.block)
        found = (op for op in function.block.walk() if op in seen or _rewrites(op, told_apart))
        replace_each(function.block, found, lambda op: _kept(op, tested, told_apart))
