"""Which tensors a block may write over, and from when."""

from __future__ import annotations

from ttc.dialects import ttcore, ttnn
from ttc.dialects.kit import Argument, Block, Op, Return, Tensor, TensorOp
from ttc.hardware.tensors import DRAM

# These hand a tensor's memory to the caller, or to another block.
_HANDING_ON = ttcore.Store | ttcore.Yield | ttcore.While | ttcore.Barrier | Return


def _is_view(op: Op | None) -> bool:
    return isinstance(op, ttnn.DeviceOp) and op.record().shares_storage


def origin(tensor: Tensor) -> Tensor:
    """The tensor whose memory this one lies in."""
    while (op := tensor.producer) and _is_view(op):
        tensor = op.operands[0]
    return tensor


def readers(root: Tensor) -> list[Op]:
    """One entry for each use of a tensor or of a view of it. Making a view reads nothing."""
    found: list[Op] = []
    for user in root.users:
        is_alias = user.operands[0] is root and _is_view(user)
        found += readers(user.results[0]) if is_alias else [user]
        if is_alias and not isinstance(user, ttnn.Reshape):  # it may write in place
            found.append(user)
    return found


def is_donated(tensor: Tensor) -> bool:
    return isinstance(tensor, ttcore.Load) and tensor.owned


def is_own(root: Tensor) -> bool:
    """Whether nothing outside the program holds the memory: no caller, and no cache of prepared weights."""
    made_here = isinstance(root.producer, ttnn.DeviceOp)
    return root.spec.memory == DRAM and (made_here or is_donated(root))


def holder_in(block: Block, op: Op) -> Op:
    """The op itself, or the loop or branch of `block` that holds it."""
    while op.block is not block and op.block.parent:
        op = op.block.parent
    return op


class Lifetimes:
    """Of one block, in its present order."""

    def __init__(self, block: Block) -> None:
        self._block = block
        self.positions = {op: position for position, op in enumerate(block)}

    def last_reader(self, root: Tensor) -> Op | None:
        """None where the memory is handed on, or belongs to another block, which may enter this one again."""
        found = readers(root)
        if root.owner is not self._block or any(isinstance(op, _HANDING_ON) for op in found):
            return None
        return max((holder_in(self._block, op) for op in found), key=self.positions.__getitem__, default=None)


def is_carried_alone(argument: Tensor, result: Tensor) -> bool:
    """Whether `result` takes the place of a loop's `argument`, and in no round does anything else hold its memory."""
    if not isinstance(argument, Argument) or not isinstance(loop := argument.block.parent, ttcore.While):
        return False
    body, start = argument.block, origin(loop.initial[argument.index])
    if body is not loop.parts[1] or origin(body.results[argument.index]) is not result:
        return False
    is_yielded_once = sum(isinstance(op, _HANDING_ON) for op in readers(result)) == 1
    return is_yielded_once and is_own(start) and start.owner is loop.block and readers(start) == [loop]


def is_update(op: TensorOp) -> bool:
    """Whether it makes a result of the program from a donated tensor, or what a loop carries from what it carried."""
    for operand in (x for x in op.operands if x.spec == op.spec and x.size > 1):
        if is_donated(operand) and any(isinstance(user, ttcore.Store) for user in op.users):
            return True
        if is_carried_alone(operand, op):
            return True
    return False
