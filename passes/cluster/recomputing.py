"""Lets each kernel widen a large bfloat16 tensor for itself, where it would else read a float32 copy."""

from typing import Any

from ttc.dialects import ttnn
from ttc.dialects.kit import Block
from ttc.passes.cluster.calls import can_fuse, is_plain_view, reduces_rows

LEAST_SIZE = 1 << 17  # elements


def _is_widening(op: Any) -> bool:
    return type(op) is ttnn.Typecast and (op.operands[0].dtype, op.dtype) == ("bfloat16", "float32")


def _is_cheap(op: Any) -> bool:
    """A cast, a view of one, or one less its mean."""
    if is_plain_view(op) or (isinstance(op, ttnn.Subtract) and op.operands[-1].size < op.size):
        return _is_cheap(op.operands[0])
    return _is_widening(op) and can_fuse(op)


def _only_serves_kernels(op: Any) -> bool:
    return all(_only_serves_kernels(x) if is_plain_view(x) else can_fuse(x) or reduces_rows(x) for x in op.users)


def recompute_casts(block: Block) -> None:
    """Copies that end up in one kernel are one term of its formula again."""
    for op in reversed(block.body):
        if isinstance(op, ttnn.Typecast | ttnn.Subtract | ttnn.Reshape) and op.size >= LEAST_SIZE:
            users = list(dict.fromkeys(op.users))
            if len(users) > 1 and _is_cheap(op) and _only_serves_kernels(op):
                for user in users[1:]:
                    with op.before():
                        user.swap_operand(op, op.clone())
