"""Places activations in L1."""

from __future__ import annotations

from ttc.dialects.kit import Block, Function, Tensor
from ttc.hardware.program import Note
from ttc.passes.context import PassContext
from ttc.passes.lifetimes import blocks_of, has_control_flow, uses
from ttc.passes.placement.assignment import Assignment
from ttc.passes.placement.memories import choose_memories
from ttc.passes.placement.semaphores import beside_semaphores
from ttc.passes.placement.spilling import spill_to_fit
from ttc.passes.placement.tuner import Tuner
from ttc.passes.placement.weights import shard_weights


def place_in_l1(function: Function, context: PassContext) -> None:
    """Choose each tensor's memory and each call's config by the cost model, and spill what does not fit."""
    tuner, blocks = Tuner(beside_semaphores(context.chip, function)), list(blocks_of(function.block))
    if len(blocks) > 1 and (crossing := next(filter(None, map(_in_l1_across_control_flow, blocks)), None)):
        why = f"every tensor stays in DRAM: {crossing.spec} holds L1 across a loop or a branch"
        context.notes.append(Note("spilled", why, function.block.terminator.source))
        return
    for block in blocks:
        shard_weights(block, tuner)
        _place(block, tuner, context)


def _in_l1_across_control_flow(block: Block) -> Tensor | None:
    """Each block is planned as if it had L1 to itself, which a tensor that the lowering put there could upset."""
    earlier: set[Tensor] = set()
    made: list[Tensor] = []
    for op in block:
        if has_control_flow(op):
            earlier.update(made)
        if crossing := next((tensor for tensor in uses(op) if tensor in earlier), None):
            return crossing
        made += [result for result in op.results if result.spec.memory.buffer == "l1"]
    return None


def _place(block: Block, tuner: Tuner, context: PassContext) -> None:
    """Leaves the block as it is, unless another placement both fits and is estimated faster."""
    assignment = Assignment(block, tuner)
    ns_in_dram = assignment.ns
    choose_memories(assignment)
    fit = spill_to_fit(assignment)
    if fit is None or sum(option.ns for option in fit.chosen.values()) > ns_in_dram:
        why = "every tensor of this block stays in DRAM: no placement in L1 both fits and is faster"
        context.notes.append(Note("spilled", why, block.terminator.source))
        return
    for storage, crowding in fit.spills.items():
        maker = storage.ops[0]
        why = f"{storage.root.spec} from {maker.name} stays in DRAM: L1 is too full at {crowding.name}"
        context.notes.append(Note("spilled", why, maker.source))
    assignment.commit(fit.chosen)
