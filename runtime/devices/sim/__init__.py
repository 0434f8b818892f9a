import functools

from ttc.hardware.mesh import Mesh
from ttc.hardware.targets import Target
from ttc.runtime.devices.device import Device
from ttc.runtime.devices.sim.memory import SystemMemory
from ttc.runtime.devices.sim.mesh import MeshSimulator
from ttc.runtime.devices.sim.simulator import Simulator

__all__ = ["MeshSimulator", "Simulator", "simulate"]

_memory_of = functools.cache(SystemMemory)


def simulate(target: Target, mesh: Mesh) -> Device:
    """These chips of the process's one simulated system of this target."""
    return (MeshSimulator if mesh.size > 1 else Simulator)(target, mesh, _memory_of(target))
