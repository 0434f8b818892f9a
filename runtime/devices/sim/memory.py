"""The simulated chips' memory: the tensors that lie in it, and what a call does to it whatever its values are."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ttc.hardware.memory import Allocation, ChipMemory, Demand, Request
from ttc.hardware.ops import DeviceOp
from ttc.hardware.targets import Chip, Target
from ttc.hardware.tensors import STAGED, UNDEFINED, Shape, TensorSpec, bank_bytes, ceil_div, has_padding, stored_bytes
from ttc.hardware.values.contents import Contents
from ttc.runtime.devices.device import MemoryStats


class SystemMemory:
    """The memory of each chip of a target, which every mesh that has the chip shares, under one lock."""

    def __init__(self, target: Target) -> None:
        self.chips = [ChipMemory(target.chip) for _ in range(target.chips)]
        self.lock = threading.RLock()


def dram_stats(memory: ChipMemory, chip: Chip) -> MemoryStats:
    dram, banks = memory.dram.settled(), chip.dram_banks
    return MemoryStats(dram.used * banks, dram.peak * banks, dram.capacity * banks)


@dataclass(slots=True, eq=False)
class Storage:
    """Shared by a tensor and its views. A write in place swaps the contents, so no host array is ever changed."""

    allocation: Allocation | None
    contents: Contents
    is_staged: bool = False


@dataclass(slots=True, eq=False)
class Tensor:
    storage: Storage
    shape: Shape

    def read(self) -> Contents:
        return self.storage.contents.reshaped(self.shape)


# From the tensors of `op.inputs` to the values of its results.
Evaluate = Callable[[Sequence[Tensor]], Sequence[Contents]]
# Evaluates only once there is room for the results.
Launch = Callable[[ChipMemory, Sequence[Tensor], Evaluate], Sequence[Tensor]]


def place(memory: ChipMemory, chip: Chip, contents: Contents, spec: TensorSpec) -> Tensor:
    is_staged = spec.memory == STAGED  # such a tensor has no pages until its first use rearranges it
    size = ceil_div(stored_bytes(spec), chip.dram_banks) if is_staged else bank_bytes(spec, chip)
    return Tensor(Storage(memory.allocate(Request(spec, size)), contents, is_staged), spec.shape)


def launcher(op: DeviceOp, chip: Chip) -> Launch:
    """Refuses an op that the rules refuse."""
    demand, shapes = Demand.of(op, chip), [value.spec.shape for value in op.results]
    if op.shares_storage and not op.writes_in_place:  # such a call keeps the values in their order
        return lambda memory, tensors, evaluate: [Tensor(tensors[0].storage, shapes[0])]
    spoiled = [index for index in op.padding_spoiled if has_padding(op.sources[index])]

    def launch(memory: ChipMemory, tensors: Sequence[Tensor], evaluate: Evaluate) -> list[Tensor]:
        places = memory.launch(demand, tensors[0].storage.allocation if tensors else None)
        try:
            results = []
            for index, contents in enumerate(evaluate(tensors)):
                results.append(Tensor(Storage(places.get(index), contents), shapes[index]))
        finally:
            places.clear()  # a traceback must not keep device memory alive
        for storage in (tensors[index].storage for index in spoiled):
            storage.contents = storage.contents.padded_with(UNDEFINED)
        if op.frees_input:
            tensors[0].storage.contents = Contents.undefined(op.sources[0])
        for index, given in demand.reused.items():  # every holder of the input sees the write, as on the chip
            tensors[given].storage.contents = results[index].storage.contents
            results[index].storage = tensors[given].storage
        return results

    return _with_staged_weights(op, chip, launch) if op.staged_forms else launch


def _with_staged_weights(op: DeviceOp, chip: Chip, convolve: Launch) -> Launch:
    weights = op.staged_forms.items()

    def launch(memory: ChipMemory, tensors: Sequence[Tensor], evaluate: Evaluate) -> Sequence[Tensor]:
        for index, form in weights:
            if (storage := tensors[index].storage).is_staged:
                storage.allocation = None
                storage.allocation = memory.allocate(Request(form, bank_bytes(form, chip)))
                storage.is_staged = False
        return convolve(memory, tensors, evaluate)

    return launch
