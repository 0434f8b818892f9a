"""A choice of memory for the tensors of one block, which passes can try out before they change the IR."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ttc.dialects import ttnn
from ttc.dialects.kit import Block, Op, Tensor
from ttc.hardware.tensors import DRAM, Memory, TensorSpec
from ttc.passes.lifetimes import Storage, find_storages
from ttc.passes.placement.configure import configure
from ttc.passes.placement.tuner import Option, Tuner


class Assignment:
    """At all times ttnn accepts every call; whether they all fit is for `spilling` to find."""

    def __init__(self, block: Block, tuner: Tuner) -> None:
        self.tuner, self.ops = tuner, list(block)
        self.specs: dict[Tensor, TensorSpec] = {}
        calls = (op for op in self.ops if isinstance(op, ttnn.DeviceOp))
        self.options: dict[Op, list[Option]] = {op: found for op in calls if (found := tuner.options(op, self.specs))}
        self._views = {op for op, options in self.options.items() if options[0].is_view}
        self.storage_of = find_storages(self.ops, self.options, self._views)
        self.storages = list(dict.fromkeys(self.storage_of.values()))

    @property
    def ns(self) -> float:
        return sum(options[0].ns for options in self.options.values())

    def spec(self, storage: Storage) -> TensorSpec:
        return self.specs.get(storage.root, storage.root.spec)

    def improve(self, storages: Sequence[Storage], memories: Iterable[Memory], least_gain: float = 0) -> None:
        """Move the storages together to the best of the memories, if that saves `least_gain` of their ops' price."""
        ops = list(dict.fromkeys(op for storage in storages for op in storage.ops))
        present = [self.spec(storage).memory for storage in storages]
        best, best_price = None, sum(self.options[op][0].price for op in ops) * (1 - least_gain)
        for memory in memories:
            for storage in storages:
                self._set(storage, memory)
            if found := self._price(ops):
                price = sum(options[0].price for options in found)
                if price <= best_price:
                    best, best_price = ([memory] * len(storages), found), price
        for storage, memory in zip(storages, best[0] if best else present):
            self._set(storage, memory)
        self.options.update(zip(ops, best[1] if best else ()))

    def spill(self, storage: Storage) -> list[Storage]:
        """Put it back in DRAM, and with it the others without which a call would be refused. Gives them all."""
        spilled, pending = [], [storage]
        while pending:
            storage = pending.pop()
            if self.spec(storage).memory == DRAM:
                continue
            self._set(storage, DRAM)
            spilled.append(storage)
            for op in storage.ops:
                if found := self._price([op]):
                    self.options[op] = found[0]
                else:
                    touched = (self.storage_of.get(tensor) for tensor in (*op.operands, *op.results))
                    pending += [each for each in touched if each and each.is_movable]
        return spilled

    def commit(self, chosen: dict[Op, Option]) -> None:
        for tensor, spec in self.specs.items():
            if spec != tensor.spec:
                tensor.place(spec.memory)
        for op, option in chosen.items():
            configure(op, option)

    def _set(self, storage: Storage, memory: Memory) -> None:
        for tensor in storage.tensors:
            self.specs[tensor] = TensorSpec(tensor.shape, tensor.dtype, tensor.spec.layout, memory)

    def _price(self, ops: Iterable[Op]) -> list[list[Option]] | None:
        """None where a call is refused, or where ttnn would now hand back its operand instead of a copy."""
        found = []
        for op in ops:
            options = self.tuner.options(op, self.specs)
            if not options or options[0].is_view != (op in self._views):
                return None
            found.append(options)
        return found
