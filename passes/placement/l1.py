"""Places activations in L1."""

from __future__ import annotations

from ttc.dialects.kit import Block, Function, Op, Tensor
from ttc.hardware.program import Note
from ttc.hardware.tensors import DRAM
from ttc.passes.context import PassContext
from ttc.passes.lifetimes import Storage, blocks_of, has_control_flow, uses
from ttc.passes.placement.attempts import best_attempt
from ttc.passes.placement.commit import commit
from ttc.passes.placement.flow import Flow
from ttc.passes.placement.search import Placement
from ttc.passes.placement.semaphores import beside_semaphores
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
        shard_weights(block, tuner, context)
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
    flow = Flow(block, tuner, is_traced=context.is_traced)
    if (attempt := best_attempt(flow)) is None:
        why = "every tensor of this block stays in DRAM: no placement in L1 both fits and is faster"
        context.notes.append(Note("spilled", why, block.terminator.source))
        return
    best = attempt.placement
    for verb, tensors in ("stays in", _left_out(flow, best) | attempt.banned), ("moves to", best.evictions()):
        for storage, crowding in tensors.items():
            maker = storage.ops[0]
            why = f"{storage.root.spec} from {maker.name} {verb} DRAM: L1 is too full at {crowding.name}"
            context.notes.append(Note("spilled", why, maker.source))
    commit(flow, best.steps())


def _left_out(flow: Flow, placement: Placement) -> dict[Storage, Op]:
    """The tensors that are made in DRAM, and for which one of their own calls leaves no room in L1."""
    steps, found = {step.op: step for step in placement.steps()}, {}
    for step in steps.values():
        for result, memory in zip(step.op.results, step.way.results):
            storage = flow.storage_of.get(result)
            if memory == DRAM and storage and storage.is_movable and storage.root is result:
                tightest = min((steps[op] for op in storage.ops), key=lambda each: each.room)
                if tightest.room < flow.l1_bytes(storage):
                    found[storage] = tightest.op
    return found
