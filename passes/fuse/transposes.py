"""Products take and give their matrices with the rows whole, and transpose them as they multiply.

Autodiff permutes both operands of a weight's gradient, and then its result. Each permute would cut every tile apart.
"""

from ttc.dialects import ttir
from ttc.dialects.kit import Block, Op, Tensor
from ttc.dialects.ttir import build
from ttc.hardware.dtypes import NATIVE_FLOATS
from ttc.passes.statics import Statics
from ttc.passes.views import View, merged


def _keeps_rows(view: View) -> bool:
    return not view.runs or view.runs[-1][1] == 1


def _farthest_permutation(x: Tensor) -> View:
    return next(view for view in View.all_of(x) if view.is_permutation)


def _upright(x: Tensor) -> Tensor | None:
    """The transpose of `x`, where that keeps the rows of what `x` is a view of, and `x` does not."""
    view = _farthest_permutation(x)
    if x.rank < 2 or _keeps_rows(view) or not (dimensions := view.split(x.shape)):
        return None
    turned = view._replace(runs=merged(run for runs in (*dimensions[:-2], *dimensions[:-3:-1]) for run in runs))
    return build.swap_last(x) if _keeps_rows(turned) else None  # the normal form merges it with the other moves


def _turn_operands(op: ttir.Matmul, statics: Statics) -> ttir.Matmul:
    changes: dict[str, object] = {}
    for name, x in ("a", op.a), ("b", op.b):
        folds_batch = name == "a" and x.rank > op.b.rank  # which ttnn cannot do to a transposed operand
        if isinstance(x, ttir.Movement) and x.size and not folds_batch and x not in statics:
            with op.before():
                if upright := _upright(x):
                    changes |= {name: upright, f"transpose_{name}": not getattr(op, f"transpose_{name}")}
    return op.update(**changes) if changes else op


def _can_turn(op: Op) -> bool:
    return isinstance(op, ttir.Matmul) and op.rank == op.b.rank == 2


def _directions(x: Tensor, product: Tensor) -> set[str]:
    """How the uses of `x`, a view of the product, go through it. A product of matrices takes it "either" way."""
    if not isinstance(x, ttir.Permute):
        moves = [user for user in x.users if isinstance(user, ttir.Reshape | ttir.Permute)]
        found = {
            "either" if x is not product and _can_turn(user) else "across" for user in x.users if user not in moves
        }
        return found.union(*(_directions(move, product) for move in moves))
    view = next((view for view in View.all_of(x) if view.source is product), None)
    direction = "down" if view and view.runs and view.runs[-1][1] == product.shape[-1] > 1 else "across"
    users = [each for user in x.users for each in (user.users if isinstance(user, ttir.Reshape) else [user])]
    return {"either" if _can_turn(user) else direction for user in users}


def _turn_result(op: ttir.Matmul, statics: Statics) -> bool:
    """(a b)' = b' a'"""
    if type(op) is not ttir.Matmul or op.a.rank != op.b.rank or _directions(op, op) - {"either"} != {"down"}:
        return False
    if op.b in statics and _keeps_rows(_farthest_permutation(op.a)):  # a weight, unless this is a gradient's product
        return False
    with op.before():
        turned = op.clone(a=op.b, b=op.a, transpose_a=not op.transpose_b, transpose_b=not op.transpose_a)
        op.replace(build.swap_last(turned))
    op.erase()
    return True


def _products(block: Block) -> list[ttir.Matmul]:
    return [op for op in block.walk() if isinstance(op, ttir.Matmul) and op.dtype in NATIVE_FLOATS and op.size]


def turn_operands(block: Block, statics: Statics) -> bool:
    """Whether anything changed. A weight is better transposed once, when it is prepared."""
    return sum(_turn_operands(op, statics) is not op for op in _products(block)) > 0


def turn_results(block: Block, statics: Statics) -> bool:
    return sum(_turn_result(op, statics) for op in _products(block)) > 0
