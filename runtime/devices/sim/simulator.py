"""The simulated device: joins each op's NumPy kernel to the checks and the memory of the real one."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ttc.runtime.devices.device import Device, Kernel, MemoryStats
from ttc.runtime.devices.sim import elementwise, generic, indexing, layers, movement, reductions, transformer
from ttc.runtime.devices.sim.contents import Builder, Contents
from ttc.runtime.devices.sim.launch import Evaluate, Tensor, launcher, place
from ttc.runtime.devices.sim.memory import SystemMemory
from ttc.runtime.errors import DeviceError
from ttc.runtime.hardware.mesh import ONE_CHIP, Mesh
from ttc.runtime.hardware.targets import Target
from ttc.runtime.hardware.tensors import TensorSpec
from ttc.runtime.program import Operation

KERNELS: dict[str, Builder] = {
    name: build
    for family in (elementwise, generic, movement, indexing, reductions, layers, transformer)
    for name, build in family.KERNELS.items()
}


class Simulator(Device):
    """One chip. Without `system` it has memory of its own."""

    name = "sim"

    def __init__(self, target: Target, mesh: Mesh = ONE_CHIP, system: SystemMemory | None = None) -> None:
        super().__init__(target, mesh)
        system = system or SystemMemory(target)
        self.lock, self._memory = system.lock, system.chips[mesh.chips[0]]

    def upload(self, array: np.ndarray, spec: TensorSpec) -> Tensor:
        with self.lock:
            return place(self._memory, self.target.chip, Contents.stored(array, spec), spec)

    def download(self, handle: Tensor) -> np.ndarray:
        return handle.read().array

    def storage_id(self, handle: Tensor) -> object:
        return id(handle.storage)

    def memory_stats(self) -> MemoryStats:
        with self.lock:
            return self._memory.dram_stats()

    def bind(self, op: Operation) -> Kernel:
        launch, evaluate, memory = launcher(op, self.target.chip), evaluator(op), self._memory
        return lambda *tensors: launch(memory, tensors, evaluate)


def evaluator(op: Operation) -> Evaluate:
    """The op's kernel, taking tensors in the order of `op.inputs`."""
    if op.name not in KERNELS:
        raise DeviceError(f"the simulator has no op '{op.name}'", remedy="Compile the program again with this ttc.")
    compute = KERNELS[op.name](op)
    places: dict[str, int | slice] = {}
    start = 0
    for name, given in op.operands.items():
        count = len(given) if isinstance(given, list) else 1
        places[name] = slice(start, start + count) if isinstance(given, list) else start
        start += count

    def run(tensors: Sequence[Tensor]) -> Sequence[Contents]:
        inputs = [tensor.read() for tensor in tensors]
        results = compute(**{name: inputs[place] for name, place in places.items()})
        return results if isinstance(results, tuple) else (results,)

    return run
