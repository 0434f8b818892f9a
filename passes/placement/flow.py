"""What the search must know of a block before it starts: who shares memory with whom, and for how long."""

from __future__ import annotations

import itertools
from collections import defaultdict

from ttc.dialects import ttnn
from ttc.dialects.kit import Block, Op
from ttc.hardware.costs.constants import HOST_CALL_NS
from ttc.hardware.tensors import L1, bank_bytes
from ttc.passes.lifetimes import Storage, find_storages
from ttc.passes.placement.tuner import Tuner

SOON = 24  # ops; a tensor that is not read within so many is said to wait
MOST_DUE = 5  # tensors by whose memories two partial placements are told apart
FULL_SHARE = 0.9  # of L1, which leaves room for holes


class Flow:
    def __init__(self, block: Block, tuner: Tuner, *, is_traced: bool) -> None:
        self.tuner, self.ops = tuner, list(block)
        self.positions = {op: position for position, op in enumerate(self.ops)}
        calls = (op for op in self.ops if isinstance(op, ttnn.DeviceOp))
        # The best way to make each call with its tensors where the lowering put them.
        self.plain = {op: options[0] for op in calls if (options := tuner.options(op, {}))}
        self.views = {op for op, option in self.plain.items() if option.is_view}
        self.storage_of = find_storages(self.ops, self.plain, self.views)
        self.storages = list(dict.fromkeys(self.storage_of.values()))
        self.dying: dict[int, list[Storage]] = defaultdict(list)
        for storage in self.storages:
            self.dying[storage.end].append(storage)
        self.ns = sum(option.ns for option in self.plain.values())
        # The host enqueues ahead of the device, so one more program costs its time only as far as it is the slower.
        host_ns = 0 if is_traced else HOST_CALL_NS * sum(option.programs for option in self.plain.values())
        self.program_ns = HOST_CALL_NS * min(1, host_ns / max(self.ns, 1))

    def l1_bytes(self, storage: Storage) -> int:
        """What it would take of each core, interleaved."""
        return bank_bytes(storage.root.spec._replace(memory=L1), self.tuner.chip)

    def waits(self, storage: Storage) -> bool:
        """Whether its first reader is far away."""
        return len(storage.ops) < 2 or self.positions[storage.ops[1]] - storage.start > SOON

    def due(self) -> list[list[Storage]]:
        """For each position, the movable tensors that outlive its op and are read soonest after it."""
        found: list[list[tuple[int, Storage]]] = [[] for _ in self.ops]
        for storage in filter(lambda each: each.is_movable, self.storages):
            for last, following in itertools.pairwise(map(self.positions.__getitem__, storage.ops)):
                for position in range(max(last, following - SOON), following):
                    found[position].append((following, storage))
        return [[storage for _, storage in sorted(each, key=lambda pair: pair[0])[:MOST_DUE]] for each in found]

    def burdens(self) -> dict[Storage, Op]:
        """The long-lived tensors for which L1 has no room, each with the call that needs theirs.

        Those go first that hold the most memory for the longest, for each call that touches them.
        """
        chip, used = self.tuner.chip, 0
        live: dict[Storage, int] = {}
        lasting: dict[Storage, float] = {}
        found: dict[Storage, Op] = {}
        for position, op in enumerate(self.ops):
            if op not in self.plain:
                continue
            room = FULL_SHARE * chip.l1_usable_bytes - self.plain[op].l1_bytes
            for storage in filter(None, map(self.storage_of.get, () if op in self.views else op.results)):
                size, span = self.l1_bytes(storage), storage.end - storage.start
                if storage.is_movable and size > room:
                    if size > chip.l1_usable_bytes:
                        found[storage] = op
                elif storage.is_movable:
                    live[storage], used = size, used + size
                    if span > SOON:
                        lasting[storage] = size * span / len(storage.ops)
            while used > room and lasting:
                worst = max(lasting, key=lasting.__getitem__)
                found[worst], used = op, used - live.pop(worst)
                del lasting[worst]
            for storage in self.dying.get(position, ()):
                used -= live.pop(storage, 0)
                lasting.pop(storage, None)
        return found
