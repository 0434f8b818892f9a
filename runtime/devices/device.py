"""What the executor needs of a device."""

import abc
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ttc.hardware import dtypes
from ttc.hardware.mesh import ONE_CHIP, Mesh
from ttc.hardware.ops import DeviceOp
from ttc.hardware.packing import unpack
from ttc.hardware.program import Program, Weight
from ttc.hardware.targets import Target
from ttc.hardware.tensors import TensorSpec
from ttc.hardware.tracing import Trace

# A device's own tensor object. Its memory is freed when the last reference to it, or to a view of it, goes.
Handle = Any
# Takes the handles of `Operation.inputs`, in order, and gives those of its results.
Kernel = Callable[..., Sequence[Handle]]


def zeros(spec: TensorSpec) -> np.ndarray:
    """Stands in for values where a device has none, and takes no memory."""
    return np.broadcast_to(np.zeros((), dtypes.numpy_dtype(spec.dtype)), spec.shape)


def unpacked(weight: Weight, spec: TensorSpec) -> np.ndarray:
    """On a mesh, with each chip's part along a first dimension."""
    parts, chips = [unpack(weight.read(block), spec) for block in range(weight.part_count)], len(weight.blocks)
    if len(parts) > 1:
        return np.stack([parts[block] for block in weight.blocks])
    return np.broadcast_to(parts[0], (chips, *spec.shape)) if chips > 1 else parts[0]


class MemoryStats(NamedTuple):
    """Of one chip's DRAM, over all banks; in a mesh, of the fullest chip's."""

    bytes_in_use: int
    peak_bytes_in_use: int
    bytes_limit: int


class Device(abc.ABC):
    """On a mesh of several chips, a handle is a tensor on all of them, a spec describes one chip's part, and an array
    has one more dimension in front, with each chip's part in the order of the mesh's positions."""

    name: str
    has_values = True  # without values, the executor runs every branch and loop body once, and no host op
    can_trace = False

    def __init__(self, target: Target, mesh: Mesh = ONE_CHIP) -> None:
        self.target, self.mesh = target, mesh
        self.own_positions = list(range(mesh.size))  # those of the mesh that this process runs
        self.lock = threading.RLock()  # held for a whole program, and for each transfer

    def begin(self, program: Program) -> None:  # noqa: B027
        """Called before each run of a program."""

    @abc.abstractmethod
    def upload(self, array: np.ndarray, spec: TensorSpec) -> Handle:
        """`array` has the spec's shape, its format's carrier type and any strides. It is never written to."""

    def upload_packed(self, weight: Weight, spec: TensorSpec) -> Handle:
        """The weight's bytes are those of a tensor of `spec`."""
        array, carrier = unpacked(weight, spec), dtypes.carrier(spec.dtype)
        if self.mesh.size > 1 and weight.part_count == 1:
            return self.upload(np.broadcast_to(dtypes.cast(array[0, ...], carrier), array.shape), spec)
        return self.upload(dtypes.cast(array, carrier), spec)

    @abc.abstractmethod
    def download(self, handle: Handle) -> np.ndarray:
        """The values, in the format's carrier type. The caller does not write to them."""

    @abc.abstractmethod
    def bind(self, op: DeviceOp) -> Kernel:
        """Check a `ttnn.*` op and do all the work that does not depend on values."""

    def traced(self, body: Kernel, trace: Trace, name: str) -> Kernel:
        """`body`, which runs the region of `trace`, replayed from a recording."""
        return body

    def synchronize(self) -> None:  # noqa: B027
        """Waits until all that was enqueued has run."""

    @abc.abstractmethod
    def storage_id(self, handle: Handle) -> object:
        """Equal for two live tensors exactly where they share memory."""

    @abc.abstractmethod
    def memory_stats(self) -> MemoryStats: ...


def on_chips(device: Device, spec: TensorSpec) -> TensorSpec:
    """How the host holds a tensor of this device: on a mesh, with the chips as a first dimension."""
    return spec._replace(shape=(device.mesh.size, *spec.shape)) if device.mesh.size > 1 else spec
