"""The simulated device: joins each op's NumPy kernel to the checks and the memory of the real one."""

from __future__ import annotations

import numpy as np

from ttc.hardware.mesh import ONE_CHIP, Mesh
from ttc.hardware.ops import DeviceOp
from ttc.hardware.targets import Target
from ttc.hardware.tensors import TensorSpec
from ttc.hardware.values.contents import Contents
from ttc.runtime.devices.device import Device, Kernel, MemoryStats
from ttc.runtime.devices.sim.memory import Evaluate, SystemMemory, Tensor, dram_stats, launcher, place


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
            return dram_stats(self._memory, self.target.chip)

    def bind(self, op: DeviceOp) -> Kernel:
        launch, evaluate, memory = launcher(op, self.target.chip), evaluator(op), self._memory
        return lambda *tensors: launch(memory, tensors, evaluate)


def evaluator(op: DeviceOp) -> Evaluate:
    evaluate = op.evaluator()
    return lambda tensors: evaluate([tensor.read() for tensor in tensors])
