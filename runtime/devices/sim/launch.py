"""What a call does to one chip's memory, whatever its values are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ttc.runtime.devices.sim.contents import Contents
from ttc.runtime.devices.sim.memory import Allocation, ChipMemory
from ttc.runtime.devices.sim.transformer import UPDATE_CACHE
from ttc.runtime.hardware import rules
from ttc.runtime.hardware.plan import rearranged_weights
from ttc.runtime.hardware.rules.collectives import POINT_TO_POINT
from ttc.runtime.hardware.targets import Chip
from ttc.runtime.hardware.tensors import STAGED, Shape, TensorSpec, bank_bytes, ceil_div, stored_bytes
from ttc.runtime.program import Operation

_WRITTEN_OPERAND = {UPDATE_CACHE: "cache_tensor", POINT_TO_POINT: "output_tensor"}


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
    return Tensor(Storage(memory.allocate(spec.memory.buffer, size, spec), contents, is_staged), spec.shape)


def launcher(op: Operation, chip: Chip) -> Launch:
    """Refuses an op that the rules refuse."""
    scratch = rules.scratch(op, chip)
    if op.name in _WRITTEN_OPERAND:
        return _in_place(op, scratch)
    if rules.shares_storage(op):  # such a call keeps the values in their order
        shape = op.result.shape
        return lambda memory, tensors, evaluate: [Tensor(tensors[0].storage, shape)]
    launch = _allocating(op, chip, scratch)
    return _with_staged_weights(op, chip, launch) if op.name == "ttnn.conv2d" else launch


def _allocating(op: Operation, chip: Chip, scratch: rules.Scratch) -> Launch:
    specs = [value.spec for value in op.results]
    requests = [(spec.memory.buffer, bank_bytes(spec, chip), spec) for spec in specs]
    reused = rules.overwritten(op)

    def launch(memory: ChipMemory, tensors: Sequence[Tensor], evaluate: Evaluate) -> list[Tensor]:
        allocations = []
        try:
            for index, request in enumerate(requests):
                allocations.append(None if index in reused else memory.allocate(*request))
            memory.check_launch(op.name, scratch)
            results = [
                Tensor(Storage(allocation, contents), spec.shape)
                for allocation, contents, spec in zip(allocations, evaluate(tensors), specs)
            ]
            for index, given in reused.items():  # every holder of the input sees the write, as on the chip
                tensors[given].storage.contents = results[index].storage.contents
                results[index].storage = tensors[given].storage
            return results
        finally:
            allocations.clear()  # a traceback must not keep device memory alive

    return launch


def _in_place(op: Operation, scratch: rules.Scratch) -> Launch:
    written = list(op.operands).index(_WRITTEN_OPERAND[op.name])

    def launch(memory: ChipMemory, tensors: Sequence[Tensor], evaluate: Evaluate) -> list[Tensor]:
        memory.check_launch(op.name, scratch)
        (tensors[written].storage.contents,) = evaluate(tensors)
        return [tensors[written]]

    return launch


def _with_staged_weights(op: Operation, chip: Chip, convolve: Launch) -> Launch:
    forms = rearranged_weights(op)
    weights = [(index, forms[value.id]) for index, value in enumerate(op.inputs) if value.id in forms]

    def launch(memory: ChipMemory, tensors: Sequence[Tensor], evaluate: Evaluate) -> Sequence[Tensor]:
        for index, form in weights:
            if (storage := tensors[index].storage).is_staged:
                storage.allocation = None
                storage.allocation = memory.allocate("dram", bank_bytes(form, chip), form)
                storage.is_staged = False
        return convolve(memory, tensors, evaluate)

    return launch
