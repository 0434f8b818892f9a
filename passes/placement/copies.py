"""Writes a cache in place, by dropping its copy where the original is the program's own and nothing needs it later."""

from ttc.dialects import ttcore, ttnn
from ttc.dialects.kit import Argument, Block, Function, Tensor
from ttc.passes import ownership
from ttc.passes.context import PassContext
from ttc.passes.lifetimes import blocks_of
from ttc.passes.ownership import Lifetimes


def drop_copies(function: Function, context: PassContext) -> None:
    """Comes after the passes that merge calls, which could move a read of the original behind the write."""
    for block in list(blocks_of(function.block)):
        if copies := [op for op in block if isinstance(op, ttnn.Clone)]:
            lifetimes = Lifetimes(block)
            for copy in copies:
                is_last = copy is lifetimes.last_reader(root := _unviewed(copy.input))
                if is_last and (_is_own(root) or _is_made_own(root, block)):
                    copy.replace(copy.input)
                    copy.erase()


def _unviewed(x: Tensor) -> Tensor:
    while isinstance(x, ttnn.Reshape) and x.record().shares_storage:
        x = x.input_tensor
    return x


def _is_own(root: Tensor) -> bool:
    return isinstance(root, ttnn.UpdateCache) or (ownership.is_own(root) and ownership.origin(root) is root)


def _is_made_own(root: Tensor, block: Block) -> bool:
    """A loop that hands a written cache to its next trip needs a copy only before its first, if at all."""
    loop = block.parent
    if not isinstance(root, Argument) or not isinstance(loop, ttcore.While) or block is not loop.parts[1]:
        return False
    written, start = _unviewed(block.results[root.index]), loop.initial[root.index]
    if not isinstance(written, ttnn.UpdateCache) or sum(_unviewed(x) is written for x in block.results) > 1:
        return False
    original = _unviewed(start)
    if not _is_own(original) or original.owner is not loop.block or ownership.readers(original) != [loop]:
        with loop.before():
            loop.set_operand(root.index, ttnn.Clone(start))
    return True
