"""A mesh whose chips are simulated by several processes."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ttc.hardware.mesh import Mesh
from ttc.hardware.ops.collectives import Collective
from ttc.hardware.targets import Target
from ttc.hardware.values.contents import Contents
from ttc.runtime.devices.sim.memory import SystemMemory, Tensor
from ttc.runtime.devices.sim.mesh import Made, MeshSimulator, Work
from ttc.runtime.hosts import Job


class HostsSimulator(MeshSimulator):
    """It runs this process's chips. At the position of any other, a tensor has the first of these as a stand-in."""

    def __init__(self, target: Target, mesh: Mesh, system: SystemMemory, job: Job) -> None:
        """`target` is one host's, and the mesh counts the chips of all."""
        super().__init__(target, Mesh(mesh.shape, tuple(chip % target.chips for chip in mesh.chips)), system)
        self._job, self._hosts = job, [chip // target.chips for chip in mesh.chips]
        self.mesh, self.own_positions = mesh, self._positions_of(job.host)

    def _positions_of(self, host: int) -> list[int]:
        return [position for position, own in enumerate(self._hosts) if own == host]

    def _on_each_chip(self, action: Callable[[int], Made]) -> tuple[Made, ...]:
        made = dict(zip(self.own_positions, super()._on_each_chip(action)))
        return tuple(made.get(position, made[self.own_positions[0]]) for position in range(self.mesh.size))

    def _together(self, op: Collective) -> Work:
        op.require_mesh(self.mesh)
        subject = f"{op.name} of {op.inputs[0].spec} on {self.target.name}"

        def work(operands: Sequence[Sequence[Tensor]]) -> Iterator[Sequence[Contents]]:
            parts = {position: [x.read() for x in tensors] for position, tensors in zip(self.own_positions, operands)}
            own = _packed([contents for chip in parts.values() for contents in chip])
            for host, data in self._job.swap(sorted(set(self._hosts)), subject, own).items():
                stream = io.BytesIO(data)
                parts |= {position: [_next(stream) for _ in op.inputs] for position in self._positions_of(host)}
            results = op.across(self.mesh, list(zip(*(parts[position] for position in range(self.mesh.size)))))
            yield from ((results[position],) for position in self.own_positions)

        return work


def _packed(parts: Sequence[Contents]) -> bytes:
    stream = io.BytesIO()
    for contents in parts:
        np.save(stream, contents.array)
        np.save(stream, contents.padding)
    return stream.getvalue()


def _next(stream: io.BytesIO) -> Contents:
    return Contents(np.load(stream), padding=np.load(stream).item())
