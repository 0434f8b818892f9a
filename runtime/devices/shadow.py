"""Runs each call on the simulator too, from the real call's own inputs, to find where a device and `sim` part."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from ttc.hardware import dtypes
from ttc.hardware.formats import BLOCK_FLOAT_GROUP
from ttc.hardware.kernels.ops import PRODUCTS
from ttc.hardware.ops import DeviceOp, experts, matmul, normalization, rotary, sliding
from ttc.hardware.ops.collectives import Collective
from ttc.hardware.ops.elementwise import CALL_OF, Elementwise
from ttc.hardware.ops.generic import GenericOp
from ttc.hardware.ops.layouts import FillPadding
from ttc.hardware.program import Value
from ttc.hardware.tensors import STAGED, TensorSpec
from ttc.runtime.devices.device import Device, Handle, Kernel
from ttc.runtime.devices.sim import MeshSimulator, Simulator

# How far rounding may take one element, by `distances`: in most calls, and in those that are rough in that format.
_ROUNDING = {"float32": (1e-4, 2e-2), "bfloat16": (2**-6, 0.125), "bfloat8_b": (0.25, 0.25), "bfloat4_b": (1, 1)}
_TINY = 2.0**-110  # beside it, flushing a denormal is a rounding
_ON_MATRIX_UNIT = (
    matmul.Matmul
    | experts.SparseMatmul
    | sliding.SlidingWindow
    | normalization.ByStatistics
    | rotary.RotaryEmbedding
    | Collective
)


@dataclass(frozen=True)
class Parting:
    """A result in which the device and the simulator differ by more than rounding."""

    op: DeviceOp
    result: TensorSpec
    count: int  # of such elements
    place: tuple[int, ...]  # of the worst
    on_device: float
    simulated: float

    def __str__(self) -> str:
        operands = ", ".join(map(str, self.op.sources))
        return (
            f"{self.op.location or 'unknown line'}: the device and the simulator part at {self.op.name}({operands})\n"
            f"  {self.count} of the elements of {self.result} differ by more than rounding\n"
            f"  at {list(self.place)} the device has {self.on_device:.8g}, and the simulator {self.simulated:.8g}"
        )


def distances(got: np.ndarray, wanted: np.ndarray, device_format: str) -> np.ndarray:
    """Each difference over the wanted value plus a typical one. Infinite where a NaN or an infinity disagrees."""
    with np.errstate(invalid="ignore"):
        got, wanted = got.astype(np.float64), wanted.astype(np.float64)
        sizes = np.abs(wanted[np.isfinite(wanted) & (wanted != 0)])
        own = _in_blocks(np.abs(wanted)) if device_format in dtypes.BLOCK_FLOATS else np.abs(wanted)
        apart = np.abs(got - wanted) / (own + (max(np.median(sizes), _TINY) if sizes.size else 1))
    is_alike = (got == wanted) | (np.isnan(got) & np.isnan(wanted))
    if device_format == "bfloat16":  # the simulator's infinity may stand for a NaN of either sign
        is_alike |= (wanted == math.inf) & ~np.isfinite(got)
    return np.where(is_alike, 0, np.where(np.isnan(apart), math.inf, apart))


def _in_blocks(sizes: np.ndarray) -> np.ndarray:
    """A block float is rounded to the exponent of its largest neighbour, however small it is itself."""
    width = sizes.shape[-1]
    largest = np.fmax.reduceat(sizes, range(0, width, BLOCK_FLOAT_GROUP), -1)
    return np.fmax(sizes, largest.repeat(BLOCK_FLOAT_GROUP, -1)[..., :width] / 4)


def _is_rough(op: DeviceOp, device_format: str) -> bool:
    if device_format != "float32":  # it rounds more than once
        return not isinstance(op, Elementwise) or bool(
            op.function_name in ("erfc", "pow") or getattr(op, "activations", None)
        )
    if isinstance(op, GenericOp):
        return bool(op.decoded.buffers_of(*PRODUCTS))
    return isinstance(op, _ON_MATRIX_UNIT | CALL_OF["erfc"])


def _allowance(op: DeviceOp, result: TensorSpec) -> float:
    if not dtypes.is_float(result.dtype):
        return 0
    return max(_ROUNDING[spec.dtype][_is_rough(op, spec.dtype)] for spec in op.specs if dtypes.is_float(spec.dtype))


def _parting(op: DeviceOp, got: Iterable[np.ndarray], wanted: Iterable[np.ndarray]) -> Parting | None:
    for (_, spec), on_device, simulated in zip(op.results, got, wanted, strict=True):
        apart = distances(on_device, simulated, spec.dtype)
        if count := int((apart > _allowance(op, spec)).sum()):
            place = tuple(map(int, np.unravel_index(apart.argmax(), apart.shape)))
            return Parting(op, spec, count, place, on_device[place].item(), simulated[place].item())
    return None


class Shadow:
    """Stands in for a device. The program goes on with the device's values, so no call inherits a difference."""

    can_trace = False  # a replay would go past it

    def __init__(self, device: Device) -> None:
        self._device = device
        self._simulator = (MeshSimulator if device.mesh.size > 1 else Simulator)(device.target, device.mesh)
        self._staged: dict[Handle, np.ndarray] = {}  # a convolution's weights cannot be read back
        self.calls = 0
        self.parting: Parting | None = None  # the first; later calls are not compared

    def __getattr__(self, name: str) -> Any:
        return getattr(self._device, name)

    def as_device(self) -> Device:
        return cast(Device, self)

    def upload(self, array: np.ndarray, spec: TensorSpec) -> Handle:
        handle = self._device.upload(array, spec)
        if spec.memory == STAGED:
            self._staged[handle] = array
        return handle

    def bind(self, op: DeviceOp) -> Kernel:
        real, simulated = self._device.bind(op), self._simulator.bind(op)
        fills = [(index, self._fill(op.sources[index], value)) for index, value in op.padding_needed.items()]

        def compared(*handles: Handle) -> Sequence[Handle]:
            if self.parting:
                return real(*handles)
            operands = list(map(self._twin, handles, op.sources))
            for index, fill in fills:
                fill(operands[index])
            twins, results = simulated(*operands), real(*handles)
            got, wanted = map(self._device.download, results), map(self._simulator.download, twins)
            self.calls, self.parting = self.calls + 1, _parting(op, got, wanted)
            return results

        return compared

    def _fill(self, spec: TensorSpec, value: float) -> Kernel:
        """The simulator gets the padding that a call needs, so it parts from a device that was given other."""
        return self._simulator.bind(FillPadding(spec, value, results=(Value(0, spec),)))

    def _twin(self, handle: Handle, spec: TensorSpec) -> Handle:
        array = self._staged[handle] if spec.memory == STAGED else self._device.download(handle)
        return self._simulator.upload(array, spec)
