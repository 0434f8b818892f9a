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
AFTERMATH = 4  # ops after a tensor's last reader, within which that reader's own result is mostly read
MOST_DUE = 5  # tensors by whose memories two partial placements are told apart
FULL_SHARE = 0.95  # of L1, which leaves room for holes
SPARSE_SHARE = 0.5  # of L1: where tensors and a call take no more, nothing need make room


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
        self._crowded = self._count_crowded()
        self.host_call_ns = 0 if is_traced else HOST_CALL_NS

    def l1_bytes(self, storage: Storage) -> int:
        """What it would take of each core, interleaved."""
        return bank_bytes(storage.root.spec._replace(memory=L1), self.tuner.chip)

    def _count_crowded(self) -> list[int]:
        """For each position, at how many earlier ones L1 would be more than sparsely filled."""
        changes = [0] * (len(self.ops) + 1)
        for storage in self.storages:
            if storage.is_movable or storage.root.spec.memory.buffer == "l1":
                size = self.l1_bytes(storage)
                changes[storage.start] += size
                changes[storage.end + 1] -= size
        limit, plain = SPARSE_SHARE * self.tuner.chip.l1_usable_bytes, self.plain
        pairs = zip(self.ops, itertools.accumulate(changes))
        return [0, *itertools.accumulate(op in plain and used + plain[op].l1_bytes > limit for op, used in pairs)]

    def is_read_in_shards(self, storage: Storage) -> bool:
        return any(op not in self.views and self.takes_shards(op) for op in storage.ops[1:])

    def is_refused_in_l1(self, storage: Storage) -> bool:
        """By one of its readers."""
        specs = {tensor: tensor.spec._replace(memory=L1) for tensor in storage.tensors}
        readers = (op for op in storage.ops[1:] if op not in self.views or op.operands[0] not in specs)
        return not all(self.tuner.accepts(op, specs) for op in readers)

    def is_crowded(self, position: int, made: list[Storage]) -> bool:
        """Whether L1 could be short at a call, while its results live, or soon enough to sway their last readers."""
        end = min(max((storage.end for storage in made), default=position) + AFTERMATH, len(self.ops))
        return self._crowded[end] > self._crowded[position]

    def takes_shards(self, op: Op) -> bool:
        return op in self.views or (op in self.plain and self.plain[op].call.takes_shards)

    def waits(self, storage: Storage) -> bool:
        """Whether a reader takes no shards, and the first is too far away for the search to weigh that in time."""
        readers = storage.ops[1:]
        is_near = readers and self.positions[readers[0]] - storage.start <= SOON
        return not is_near and not all(map(self.takes_shards, readers))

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

        Those go first that hold their bytes for the longest, for each call that touches them.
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
                        lasting[storage] = span / len(storage.ops)
            while used > room and lasting:
                worst = max(lasting, key=lasting.__getitem__)
                found[worst], used = op, used - live.pop(worst)
                del lasting[worst]
            for storage in self.dying.get(position, ()):
                used -= live.pop(storage, 0)
                lasting.pop(storage, None)
        return found
