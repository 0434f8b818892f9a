import functools

from ttc.hardware.mesh import Mesh
from ttc.hardware.targets import Target
from ttc.runtime.devices.device import Device
from ttc.runtime.devices.sim.hosts import HostsSimulator
from ttc.runtime.devices.sim.memory import SystemMemory
from ttc.runtime.devices.sim.mesh import MeshSimulator
from ttc.runtime.devices.sim.simulator import Simulator
from ttc.runtime.hosts import Job

__all__ = ["MeshSimulator", "Simulator", "simulate", "simulate_with_others"]

_memory_of = functools.cache(SystemMemory)


def simulate(target: Target, mesh: Mesh) -> Device:
    """These chips of the process's one simulated system of this target."""
    return (MeshSimulator if mesh.size > 1 else Simulator)(target, mesh, _memory_of(target))


@functools.cache
def simulate_with_others(target: Target, mesh: Mesh, job: Job) -> Device:
    """This process's part of a mesh over several hosts, each with a system of this target."""
    return HostsSimulator(target, mesh, _memory_of(target), job)
