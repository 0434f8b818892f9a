"""Whether the body of a reduction is known to be associative, so that its elements may meet in a tree."""

import itertools
from collections.abc import Callable, Sequence
from types import UnionType

import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Literal, Tensor
from ttc.hardware import dtypes
from ttc.passes.statics import evaluate, in_order

Body = Callable[[Sequence[Tensor], Sequence[Tensor]], list[Tensor]]

_LOGIC = ttir.LogicalAnd | ttir.LogicalOr | ttir.LogicalXor
_ASSOCIATIVE = (
    ttir.Add | ttir.Multiply | ttir.Maximum | ttir.Minimum | ttir.BitwiseAnd | ttir.BitwiseOr | ttir.BitwiseXor | _LOGIC
)
_LEVELS = 3  # three elements can be in no order that three values cannot show
_MAX_TRIED_OPERANDS = 4


def is_associative(body: Body, types: Sequence[str]) -> bool:
    """Builds the body on trial, on every pair of tuples of a few values. Those ops stay unused, and are dropped."""
    is_small = len(types) <= _MAX_TRIED_OPERANDS
    levels = [2 if dtype == "bool" else _LEVELS if is_small else 1 for dtype in types]
    tuples = np.array(list(itertools.product(*map(range, levels))) if is_small else [[0] * len(types)])
    left, right = (
        [ttir.Constant(Literal(column.astype(dtypes.numpy_dtype(dtype)))) for column, dtype in zip(side.T, types)]
        for side in (tuples.repeat(len(tuples), 0), np.tile(tuples, (len(tuples), 1)))
    )
    results = body(left, right)
    if all(map(_is_known, results, left, right)):
        return True
    if not is_small or not _only_chooses(results, left, right):
        return False
    chosen = [np.asarray(evaluate(result)).real.astype(np.int64) for result in results]
    if any(((column < 0) | (column >= count)).any() for column, count in zip(chosen, levels)):
        return False  # the type cannot hold the values that were tried
    table = np.ravel_multi_index(tuple(chosen), levels).reshape(len(tuples), -1)
    return np.array_equal(table[table], table[:, table])


def _unrounded(x: Tensor) -> Tensor:
    while isinstance(x, ttir.Typecast) and dtypes.is_float(x.dtype) and dtypes.is_float(x.input.dtype):
        x = x.input
    return x


def _is_known(result: Tensor, a: Tensor, b: Tensor) -> bool:
    def takes_both(op: Tensor, kind: type | UnionType) -> bool:
        return isinstance(op, ttir.Binary) and isinstance(op, kind) and set(map(_unrounded, op.operands)) == {a, b}

    match _unrounded(result):
        case ttir.Where(
            ttir.NotEqual(first, second),
            total,
            ttir.Add(larger, ttir.Log1p(ttir.Exp(ttir.Neg(ttir.Abs(gap))))),
        ):  # logaddexp
            parts = (total, ttir.Add), (larger, ttir.Maximum), (gap, ttir.Subtract)
            return first is second is gap and all(itertools.starmap(takes_both, parts))
    return result in (a, b) or takes_both(_unrounded(result), _ASSOCIATIVE)


def _only_chooses(results: Sequence[Tensor], left: Sequence[Tensor], right: Sequence[Tensor]) -> bool:
    """Whether each result is one of its two arguments, chosen by comparing like with like, as in an argmax."""
    test = -1
    kinds = {x: test if x.dtype == "bool" else index for side in (left, right) for index, x in enumerate(side)}
    for result in results:
        for x in in_order(result, lambda x: () if x in kinds or not x.producer else x.producer.operands):
            if x in kinds:
                continue
            given = [kinds[operand] for operand in x.producer.operands] if x.producer else []
            if x.dtype == "bool" and isinstance(
                x, ttir.Full | ttir.Broadcast | ttir.Comparison | ttir.LogicalNot | _LOGIC
            ):
                given, kinds[x] = given or [test], test
            elif isinstance(x, ttir.Where | ttir.Maximum | ttir.Minimum):
                given, kinds[x] = given[-2:], given[-1]
            else:
                return False
            if len(set(given)) > 1:
                return False
    return all(kinds[result] == kinds[argument] for result, argument in zip(results, left))
