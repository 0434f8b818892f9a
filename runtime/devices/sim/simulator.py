"""The simulated device: joins each op's NumPy kernel to the checks and the memory of the real one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ttc.runtime.devices.device import Device, Kernel, MemoryStats
from ttc.runtime.devices.sim import elementwise, generic, indexing, layers, movement, reductions, transformer
from ttc.runtime.devices.sim.contents import Builder, Contents
from ttc.runtime.devices.sim.memory import Allocation, ChipMemory
from ttc.runtime.errors import DeviceError
from ttc.runtime.hardware import rules
from ttc.runtime.hardware.plan import rearranged_weights
from ttc.runtime.hardware.targets import Target
from ttc.runtime.hardware.tensors import STAGED, Shape, TensorSpec, bank_bytes, ceil_div, stored_bytes
from ttc.runtime.program import Operation

KERNELS: dict[str, Builder] = {
    name: build
    for family in (elementwise, generic, movement, indexing, reductions, layers, transformer)
    for name, build in family.KERNELS.items()
}


@dataclass(slots=True, eq=False)
class _Storage:
    """Shared by a tensor and its views. A write in place swaps the contents, so no host array is ever changed."""

    allocation: Allocation | None
    contents: Contents
    is_staged: bool = False


@dataclass(slots=True, eq=False)
class _Tensor:
    storage: _Storage
    shape: Shape

    def read(self) -> Contents:
        return self.storage.contents.reshaped(self.shape)


class Simulator(Device):
    name = "sim"

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._memory = ChipMemory(target.chip)

    def upload(self, array: np.ndarray, spec: TensorSpec) -> _Tensor:
        chip, is_staged = self.target.chip, spec.memory == STAGED
        # A staged tensor has no pages until its first use rearranges it.
        size = ceil_div(stored_bytes(spec), chip.dram_banks) if is_staged else bank_bytes(spec, chip)
        with self.lock:
            allocation = self._memory.allocate(spec.memory.buffer, size, spec)
        return _Tensor(_Storage(allocation, Contents.stored(array, spec), is_staged), spec.shape)

    def download(self, handle: _Tensor) -> np.ndarray:
        return handle.read().array

    def storage_id(self, handle: _Tensor) -> object:
        return id(handle.storage)

    def memory_stats(self) -> MemoryStats:
        with self.lock:
            return self._memory.dram_stats()

    def bind(self, op: Operation) -> Kernel:
        rules.check(op, self.target.chip)
        if op.name not in KERNELS:
            raise DeviceError(f"the simulator has no op '{op.name}'", remedy="Compile the program again with this ttc.")
        if op.name == transformer.UPDATE_CACHE:
            return self._in_place(op)
        if rules.shares_storage(op):  # such a call keeps the values in their order
            shape = op.result.shape
            return lambda tensor: [_Tensor(tensor.storage, shape)]
        return self._with_staged_weights(op) if op.name == "ttnn.conv2d" else self._allocating(op)

    def _allocating(self, op: Operation) -> Kernel:
        chip, memory, specs = self.target.chip, self._memory, [value.spec for value in op.results]
        compute, scratch = _on_tensors(op), rules.scratch(op, chip)
        requests = [(spec.memory.buffer, bank_bytes(spec, chip), spec) for spec in specs]
        reused = rules.overwritten(op)

        def launch(*tensors: _Tensor) -> list[_Tensor]:
            allocations = []
            try:
                for index, request in enumerate(requests):
                    allocations.append(None if index in reused else memory.allocate(*request))
                memory.check_launch(op.name, scratch)
                results = [
                    _Tensor(_Storage(allocation, contents), spec.shape)
                    for allocation, contents, spec in zip(allocations, compute(tensors), specs)
                ]
                for index, given in reused.items():  # every holder of the input sees the write, as on the chip
                    tensors[given].storage.contents = results[index].storage.contents
                    results[index].storage = tensors[given].storage
                return results
            finally:
                allocations.clear()  # a traceback must not keep device memory alive

        return launch

    def _in_place(self, op: Operation) -> Kernel:
        compute, scratch = _on_tensors(op), rules.scratch(op, self.target.chip)
        place = list(op.operands).index("cache_tensor")

        def launch(*tensors: _Tensor) -> list[_Tensor]:
            self._memory.check_launch(op.name, scratch)
            (tensors[place].storage.contents,) = compute(tensors)
            return [tensors[place]]

        return launch

    def _with_staged_weights(self, op: Operation) -> Kernel:
        convolve, forms = self._allocating(op), rearranged_weights(op)
        weights = [(place, forms[value.id]) for place, value in enumerate(op.inputs) if value.id in forms]

        def launch(*tensors: _Tensor) -> Sequence[_Tensor]:
            for place, form in weights:
                if (storage := tensors[place].storage).is_staged:
                    storage.allocation = None
                    storage.allocation = self._memory.allocate("dram", bank_bytes(form, self.target.chip), form)
                    storage.is_staged = False
            return convolve(*tensors)

        return launch


def _on_tensors(op: Operation) -> Callable[[Sequence[_Tensor]], Sequence[Contents]]:
    """The op's kernel, taking tensors in the order of `op.inputs`."""
    compute = KERNELS[op.name](op)
    places: dict[str, int | slice] = {}
    start = 0
    for name, given in op.operands.items():
        count = len(given) if isinstance(given, list) else 1
        places[name] = slice(start, start + count) if isinstance(given, list) else start
        start += count

    def run(tensors: Sequence[_Tensor]) -> Sequence[Contents]:
        inputs = [tensor.read() for tensor in tensors]
        results = compute(**{name: inputs[place] for name, place in places.items()})
        return results if isinstance(results, tuple) else (results,)

    return run
