"""What a backward pass keeps of the forward one, chosen so that the forward layer still fuses."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ttc.dialects import ttir
from ttc.dialects.kit import Block, Op, Return, Tensor, TensorOp
from ttc.dialects.kit.cloning import copy_ops
from ttc.dialects.kit.rewrite import erase_with_operands, is_dead
from ttc.dialects.ttir import build
from ttc.passes.fuse import attention

MAX_STEPS = 16  # from an attention's second product back to its first
_STEPS = ttir.Reshape | ttir.Permute | ttir.Typecast | ttir.Softmax | ttir.Where | ttir.Add | ttir.Multiply | ttir.Div


def keep_relu_results(block: Block) -> None:
    """x > 0 -> relu(x) > 0, so that the product that makes x can take in its relu."""
    results: dict[tuple[Tensor, Block], Tensor] = {}
    for op in block.walk():
        if isinstance(op, ttir.Relu):
            results[op.input, op.block] = op
        elif isinstance(op, ttir.Greater) and build.scalar_of(op.rhs) == 0 and (op.lhs, op.block) in results:
            op.swap_operand(op.lhs, results[op.lhs, op.block])


def _steps_from_scores(last: Tensor, block: Block) -> list[TensorOp] | None:
    """The ops from a product to `last`, in order."""

    @functools.cache
    def steps_to(x: Tensor, most: int) -> list[TensorOp] | None:
        if not isinstance(x, _STEPS | ttir.Matmul) or x.block is not block or not most:
            return None
        if isinstance(x, ttir.Matmul):
            return [x]
        found = (steps_to(operand, most - 1) for operand in x.operands if operand.size == x.size)
        return next(([*steps, x] for steps in found if steps), None)

    return steps_to(last, MAX_STEPS)


def _serve_a_gradient(steps: Sequence[TensorOp]) -> bool:
    """Weights that are a result of the program are made in any case, so a fused op would add to the work."""
    is_returned = any(isinstance(user, Return) for step in steps for user in step.users)
    return any(len(step.users) > 1 for step in steps) and not is_returned


def _fuse_shared(op: ttir.Matmul, causal: dict[object, int | None]) -> list[TensorOp]:
    """Tries the fusion on a copy of the steps that nothing else uses. Gives the steps, if it succeeds."""
    for weights in op.a, op.b:
        steps = _steps_from_scores(weights, op.block) or []
        if not any(isinstance(step, ttir.Softmax) for step in steps) or not _serve_a_gradient(steps):
            continue
        copies: dict[Tensor, Tensor] = {}
        with op.before():
            copy_ops([*steps, op], copies)
            assert isinstance(copy := copies[op], ttir.Matmul)
            fused = attention.fuse_attention(causal, copy)
        if fused:
            op.replace(fused)
            erase_with_operands(op)
        if is_dead(copy):
            erase_with_operands(copy)
        if fused:
            return steps
    return []


def recompute_attention(block: Block) -> bool:
    """Fuses an attention whose weights the backward pass needs, and makes those again there. Whether any was."""
    causal: dict[object, int | None] = {}
    products = [op for op in block.walk() if isinstance(op, ttir.Matmul) and op.dtype == "bfloat16"]
    steps: dict[Op, None] = {}
    for op in products if any(isinstance(op, ttir.Softmax) for op in block.walk()) else ():
        if not op.erased and not _takes_any(op, steps):  # a later product of the same weights is a gradient
            steps |= dict.fromkeys(_fuse_shared(op, causal))
    _sink([step for step in steps if not step.erased])
    return bool(steps)


def _takes_any(op: ttir.Matmul, steps: dict[Op, None]) -> bool:
    return any(step in steps for x in op.operands for step in _steps_from_scores(x, op.block) or ())


def _sink(steps: Sequence[Op]) -> None:
    """Moves each op, and the views of it, down to its first user."""
    blocks = {step.block for step in steps}
    positions = {op: position for block in blocks for position, op in enumerate(block)}

    def sink(op: Op) -> None:
        users = list(dict.fromkeys(user for result in op.results for user in result.users))
        for user in users:
            if isinstance(user, ttir.Movement) and user.block is op.block:
                sink(user)
        if users and all(user.block is op.block for user in users):
            first = min(users, key=positions.__getitem__)
            anchor = min(positions[user] for user in users)
            while (earlier := first.previous) and earlier is not op and positions[earlier] == anchor:
                first = earlier  # which has been moved there before
            op.move_before(first)
            positions[op] = anchor

    for step in reversed(steps):
        sink(step)
