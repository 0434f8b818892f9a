"""The products of a compiled program that have weights: what each costs, and what rounding its weight does to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from ttc.compiler.accuracy.recording import numbered
from ttc.compiler.failures import Compilation
from ttc.compiler.pipeline import compile_source
from ttc.dialects import ttcore, ttnn
from ttc.dialects.kit import Module, Tensor
from ttc.hardware import formats
from ttc.hardware.estimate import estimate
from ttc.hardware.ops import DeviceOp
from ttc.hardware.program import Program
from ttc.hardware.targets import target_named
from ttc.hardware.tensors import Shape
from ttc.passes.weights.names import WeightNames
from ttc.runtime.devices.device import Device, Handle, Kernel

Layer = tuple[str, ...]  # the names of the weights of one product, which have one format

_SAMPLED_ROWS, _SAMPLED_COLUMNS = 64, 512


@dataclass(frozen=True)
class Compiled:
    program: Program
    layers: Mapping[int, Layer]  # by the id of each product's result
    shapes: Mapping[Layer, Shape]  # in the program's order
    ns: Mapping[Layer, float]


def compile_with_layers(compilation: Compilation) -> Compiled:
    modules: list[Module] = []
    source, options = compilation.source, compilation.options
    program = compile_source(
        source, options, name=compilation.name, shapes=compilation.shapes, watch=lambda _, x, __: modules.append(x)
    )
    function, chip = modules[-1].functions[0], target_named(program.target).chip
    names, known = WeightNames(function), program.weight_formats
    layers, shapes, ns = {}, {}, dict[Layer, float]()
    for op, number in numbered(function.block, program.main):
        weight = _loaded(op.operands[1]) if isinstance(op, ttnn.Matmul | ttnn.SparseMatmul) else None
        if weight and (layer := tuple(name for name in names.of(weight) if name in known)):
            assert op.producer
            layers[number], shapes[layer] = layer, weight.shape
            ns[layer] = ns.get(layer, 0) + estimate(op.producer.record(), chip).ns
    return Compiled(program, layers, shapes, ns)


def _loaded(x: Tensor) -> Tensor | None:
    while isinstance(x, ttnn.ToMemoryConfig):
        x = x.operands[0]
    return x if isinstance(x, ttcore.Load | ttcore.LoadCached) else None


class Probe:
    """Stands in for a device, and measures how far bfloat4_b would move each product, on the operands that it meets."""

    can_trace = False  # a replay would go past it

    def __init__(self, device: Device, layers: Mapping[int, Layer]) -> None:
        self._device, self._layers = device, layers
        self.errors: dict[Layer, float] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._device, name)

    def as_device(self) -> Device:
        return cast(Device, self)

    def bind(self, op: DeviceOp) -> Kernel:
        kernel, layer = self._device.bind(op), self._layers.get(op.results[0].id) if op.results else None
        if not layer or getattr(op, "transpose_a", False) or getattr(op, "transpose_b", False):
            return kernel

        def probed(*handles: Handle) -> Sequence[Handle]:
            if layer not in self.errors:
                self.errors[layer] = _squared_error(*map(self._device.download, handles[:2]))
            return kernel(*handles)

        return probed


@np.errstate(all="ignore")
def _squared_error(operand: np.ndarray, weight: np.ndarray) -> float:
    """Relative, and row by row, so that one row of huge values does not hide the others."""
    rows = operand.reshape(-1, operand.shape[-1])
    rows = rows[:: -(-len(rows) // _SAMPLED_ROWS)]
    weight = weight.reshape(-1, *weight.shape[-2:])[0]
    groups = np.arange(weight.shape[1]) // formats.BLOCK_FLOAT_GROUP
    weight = np.ascontiguousarray(weight[:, groups % -(-weight.shape[1] // _SAMPLED_COLUMNS) == 0])
    moved, whole = (np.square(rows @ x).sum(1) for x in (formats.stored(weight, "bfloat4_b") - weight, weight))
    return float(np.nan_to_num(moved / whole, posinf=0).mean())
