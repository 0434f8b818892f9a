"""Which tensors share memory, and from which op to which they hold it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from ttc.dialects import ttcore, ttnn
from ttc.dialects.kit import Argument, Block, Op, Tensor
from ttc.dialects.kit.graph import captures
from ttc.hardware.tensors import DRAM


@dataclass(eq=False)
class Storage:
    """The result of a call, and its views."""

    tensors: list[Tensor]
    start: int  # positions in the block
    end: int
    is_movable: bool  # else it stays where the lowering put it
    ops: list[Op] = field(default_factory=list)  # the call, then all that take one of the tensors

    @property
    def root(self) -> Tensor:
        return self.tensors[0]


def blocks_of(block: Block) -> Iterator[Block]:
    """The block and those in it that run on the device."""
    yield block
    for op in block:
        if op.blocks and not isinstance(op, ttcore.LoadCached):
            for nested in op.blocks:
                yield from blocks_of(nested)


def uses(op: Op) -> list[Tensor]:
    """An op's operands, and what its regions capture."""
    return [*op.operands, *captures(op)] if has_control_flow(op) else op.operands


def has_control_flow(op: Op) -> bool:
    return bool(op.blocks) and not isinstance(op, ttcore.LoadCached)


def is_freeable(tensor: Tensor) -> bool:
    """The caller keeps its arguments, and the runtime what it has loaded or prepared for later calls."""
    if isinstance(tensor, Argument):
        return tensor.block.parent is not None
    return tensor.owned if isinstance(tensor, ttcore.Load) else not isinstance(tensor, ttcore.LoadCached)


def find_storages(ops: Sequence[Op], calls: Collection[Op], views: Collection[Op]) -> dict[Tensor, Storage]:
    """The storage of each result of `calls`. One is movable if only such calls touch it, and none writes to it.

    Loops and branches have L1 to themselves, so what lives across one is not movable either. Nor is what lives across
    a call that leaves semaphores in L1: they must land at its top, or they would pin a hole for good.
    """
    storages: dict[Tensor, Storage] = {}
    last_barrier = -1
    for position, op in enumerate(ops):
        is_call = op in calls
        for tensor in uses(op):
            if storage := storages.get(tensor):
                storage.end = position
                storage.ops.append(op)
                is_written = isinstance(op, ttnn.UpdateCache) and tensor is op.cache_tensor
                storage.is_movable &= is_call and not is_written and storage.start > last_barrier
        if isinstance(op, ttnn.DeviceOp) and op.definition.semaphores:
            last_barrier = position
        if has_control_flow(op):
            last_barrier = position
        elif op in views:
            if storage := storages.get(op.operands[0]):
                storage.tensors.append(op.results[0])
                storages[op.results[0]] = storage
        elif is_call:
            for result in op.results:
                if result.spec.on_device:
                    storages[result] = Storage([result], position, position, result.spec.memory == DRAM, [op])
    return storages
