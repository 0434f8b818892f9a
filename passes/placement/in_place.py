"""Lets kernels write their results over inputs that nothing needs afterwards, such as donated parameters."""

from __future__ import annotations

from collections.abc import Iterator

from ttc.dialects import ttcore, ttnn
from ttc.dialects.kit import Block, Function, Op, Tensor, sort_by_use
from ttc.hardware.kernels.overwriting import overwritable_inputs
from ttc.hardware.tensors import DRAM
from ttc.passes import ownership
from ttc.passes.context import PassContext
from ttc.passes.lifetimes import blocks_of, uses
from ttc.passes.ownership import Lifetimes, origin


def _pairs(op: ttnn.GenericOp) -> Iterator[tuple[int, int]]:
    """The positions of each result and input that could lie in the same memory. Results with few choices are first."""
    choices = overwritable_inputs(op.kernel.kernel)
    for result in sorted(range(len(choices)), key=lambda result: len(choices[result])):
        for given in choices[result]:
            if op.results[result].spec == op.inputs[given].spec and op.inputs[given].spec.memory == DRAM:
                yield result, given


def defer_updates(function: Function, context: PassContext) -> None:
    """An update waits for the last reader of the donated tensor that it replaces, such as the product for dx."""
    block = function.block
    if not function.donated:
        return
    lifetimes = Lifetimes(block)
    places = {op: (position, 0) for op, position in lifetimes.positions.items()}
    for op in block.body:
        waits = [places[tensor.producer] for tensor in uses(op) if tensor.producer]
        if isinstance(op, ttnn.GenericOp) and _is_final(op) and not _reads_a_cache(op):
            donated = (root for _, given in _pairs(op) if ownership.is_donated(root := origin(op.inputs[given])))
            waits += [(lifetimes.positions[last], 1) for root in donated if (last := lifetimes.last_reader(root))]
        places[op] = max([places[op], *waits])
    order = sorted(block.body, key=places.__getitem__)
    if order != block.body:
        sort_by_use(block, order)


def _is_final(op: Op) -> bool:
    return all(isinstance(user, ttcore.Store) for result in op.results for user in ownership.readers(result))


def _reads_a_cache(op: Op) -> bool:
    """Which version of one it reads depends on its position."""
    return any(isinstance(user, ttnn.UpdateCache) for x in op.operands for user in ownership.readers(origin(x)))


def overwrite_inputs(function: Function, context: PassContext) -> None:
    for block in list(blocks_of(function.block)):
        _overwrite_in(block)


def _overwrite_in(block: Block) -> None:
    lifetimes = Lifetimes(block)
    chosen = {op: _choose(op, lifetimes) for op in block if isinstance(op, ttnn.GenericOp)}
    for op, taken in chosen.items():
        if taken:
            op.update(overwrites=tuple(taken.get(result, -1) for result in range(len(op.results))))


def _choose(op: ttnn.GenericOp, lifetimes: Lifetimes) -> dict[int, int]:
    """For each result, the input that it replaces. Donated and carried inputs go first, then temporaries."""
    pairs = list(_pairs(op))
    roots = [origin(tensor) for tensor in op.inputs] if pairs else []

    def is_free(root: Tensor, result: Tensor) -> bool:
        is_ours = ownership.is_own(root) or ownership.is_carried_alone(root, result)
        return is_ours and roots.count(root) == 1 and lifetimes.last_reader(root) is op

    taken: dict[int, int] = {}
    for result, given in sorted(pairs, key=lambda pair: _is_temporary(roots[pair[1]])):
        if result not in taken and given not in taken.values() and is_free(roots[given], op.results[result]):
            taken[result] = given
    return taken


def _is_temporary(root: Tensor) -> bool:
    return root.producer is not None and not ownership.is_donated(root)
