"""Chooses the fastest memory for each tensor, as if L1 had room for them all."""

from __future__ import annotations

import itertools
from collections.abc import Collection

from ttc.dialects import ttnn
from ttc.dialects.kit import Op
from ttc.hardware.ops.definition import Kinship
from ttc.hardware.tensors import L1, Memory
from ttc.passes.lifetimes import Storage
from ttc.passes.placement.assignment import Assignment

# Shards take more of L1 than interleaved pages, so they must gain at least this share of their ops' time.
LEAST_SHARDING_GAIN = 0.01
MOST_SHARDINGS = 6  # tried for one group, which keeps the work linear

# The groups that move together, from the smallest to those that join the most calls; then each tensor alone.
_JOINING = ({Kinship.ROWS}, {Kinship.ROWS, Kinship.RESIDUAL}, {Kinship.LANES}, set[Kinship]())


def choose_memories(assignment: Assignment) -> None:
    """Each step lowers the price: first into interleaved L1, then into shards, in groups and then one by one."""
    movable = [storage for storage in assignment.storages if storage.is_movable]
    for _, results in itertools.groupby(movable, key=lambda storage: storage.start):
        assignment.improve(list(results), [L1])
    shardable = dict.fromkeys(storage for storage in movable if all(map(_takes_shards, storage.ops)))
    for joining in _JOINING:
        for group in _groups(assignment, shardable, joining):
            is_due = len(group) > 1 or not joining
            if is_due and (memories := _offers(assignment, group)):
                assignment.improve(group, memories, LEAST_SHARDING_GAIN)


def _takes_shards(op: Op) -> bool:
    return isinstance(op, ttnn.DeviceOp) and op.definition.takes_shards


def _offers(assignment: Assignment, group: list[Storage]) -> list[Memory]:
    """The shards that suit the group's producers best, where the group is not in them already."""
    offers = (assignment.tuner.shardings(storage.ops[0], assignment.specs) for storage in group)
    present = {assignment.spec(storage).memory for storage in group}
    return [memory for memory in dict.fromkeys(itertools.chain(*offers)) if {memory} != present][:MOST_SHARDINGS]


def _groups(assignment: Assignment, storages: Collection[Storage], joining: set[Kinship]) -> list[list[Storage]]:
    """Ops of the `joining` kinds work shard by shard, so their operands and results do best in the same shards."""
    groups, seen = [], set()
    for first in storages:
        if first in seen:
            continue
        seen.add(first)
        group = [first]
        for storage in group:  # which grows
            for op in storage.ops:
                if isinstance(op, ttnn.DeviceOp) and op.definition.kinship in joining:
                    operands = op.operands[2:] if op.definition.kinship is Kinship.RESIDUAL else op.operands
                    alike = (tensor for tensor in (*operands, *op.results) if tensor.shape == op.results[0].shape)
                    members = [each for tensor in alike if (each := assignment.storage_of.get(tensor))]
                    for member in members if storage in members else ():
                        if member in storages and member not in seen:
                            seen.add(member)
                            group.append(member)
        groups.append(group)
    return groups
