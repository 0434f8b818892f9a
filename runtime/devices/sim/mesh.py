"""Several simulated chips in lockstep, each with its own memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from ttc.hardware.errors import DeviceError
from ttc.hardware.mesh import Mesh
from ttc.hardware.ops import DeviceOp
from ttc.hardware.ops.collectives import Collective
from ttc.hardware.targets import Target
from ttc.hardware.tensors import TensorSpec
from ttc.hardware.values.contents import Contents
from ttc.runtime.devices.device import Device, Kernel, MemoryStats
from ttc.runtime.devices.sim.memory import SystemMemory, Tensor, dram_stats, launcher, place
from ttc.runtime.devices.sim.simulator import evaluator

Made = TypeVar("Made")
OnMesh = tuple[Tensor, ...]  # one tensor, at each position of the mesh
# From each chip's operands to each chip's results, worked out no sooner than they are asked for.
Work = Callable[[Sequence[Sequence[Tensor]]], Iterator[Sequence[Contents]]]


class MeshSimulator(Device):
    """Chips that hold equal values share them on the host, and what they compute from them is computed once."""

    name = "sim"

    def __init__(self, target: Target, mesh: Mesh, system: SystemMemory | None = None) -> None:
        super().__init__(target, mesh)
        system = system or SystemMemory(target)
        self.lock, self._memories = system.lock, [system.chips[chip] for chip in mesh.chips]

    def upload(self, array: np.ndarray, spec: TensorSpec) -> OnMesh:
        if array.strides[0]:
            parts = [Contents.stored(array[position, ...], spec) for position in range(self.mesh.size)]
        else:
            parts = [Contents.stored(array[0, ...], spec)] * self.mesh.size
        with self.lock:
            return self._on_each_chip(lambda at: place(self._memories[at], self.target.chip, parts[at], spec))

    def download(self, handle: OnMesh) -> np.ndarray:
        first, *others = parts = [tensor.read() for tensor in handle]
        if all(other is first for other in others):
            return np.broadcast_to(first.array, (len(parts), *first.array.shape))
        return np.stack([part.array for part in parts])

    def storage_id(self, handle: OnMesh) -> object:
        return id(handle[0].storage)

    def memory_stats(self) -> MemoryStats:
        with self.lock:
            return MemoryStats(*map(max, zip(*(dram_stats(memory, self.target.chip) for memory in self._memories))))

    def bind(self, op: DeviceOp) -> Kernel:
        launch = launcher(op, self.target.chip)
        work = self._together(op) if isinstance(op, Collective) else _apart(op)

        def run(*handles: OnMesh) -> list[OnMesh]:
            operands = [[handle[position] for handle in handles] for position in range(self.mesh.size)]
            values = work([operands[position] for position in self.own_positions])
            return list(
                zip(*self._on_each_chip(lambda at: launch(self._memories[at], operands[at], lambda _: next(values))))
            )

        return run

    def _together(self, op: Collective) -> Work:
        op.require_mesh(mesh := self.mesh)

        def work(operands: Sequence[Sequence[Tensor]]) -> Iterator[Sequence[Contents]]:
            for contents in op.across(mesh, [[tensor.read() for tensor in tensors] for tensors in zip(*operands)]):
                yield (contents,)

        return work

    def _on_each_chip(self, action: Callable[[int], Made]) -> tuple[Made, ...]:
        made = []
        try:
            for position in self.own_positions:
                made.append(action(position))
            return tuple(made)
        except DeviceError as error:
            cause = f"chip {self.mesh.chips[self.own_positions[len(made)]]}: {error.cause}"
            raise DeviceError(cause, location=error.location, remedy=error.remedy) from None
        finally:
            made.clear()  # a traceback must not keep device memory alive


def _apart(op: DeviceOp) -> Work:
    evaluate = evaluator(op)

    def work(operands: Sequence[Sequence[Tensor]]) -> Iterator[Sequence[Contents]]:
        known: dict[tuple[Contents, ...], Sequence[Contents]] = {}
        for tensors in operands:
            key = tuple(tensor.read() for tensor in tensors)
            if key not in known:
                known[key] = evaluate(tensors)
            yield known[key]

    return work
