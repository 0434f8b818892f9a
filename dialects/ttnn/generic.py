"""The call that runs a kernel of our own."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

from ttc.dialects.kit import Op, Tensor, attr
from ttc.dialects.kit.module import symbol
from ttc.dialects.ttkernel import KernelDefinition
from ttc.runtime.hardware.tensors import DRAM, TensorSpec
from ttc.runtime.program import Operation


class GenericOp(Op, name="ttnn.generic_op"):
    """`overwrites` holds, for each result, the position of the input in whose memory it is made, or -1."""

    inputs: tuple[Tensor, ...]
    kernel: KernelDefinition = attr(symbol)
    overwrites: tuple[int, ...] | None = None

    def infer(self) -> Sequence[TensorSpec]:
        kernel = self.kernel.kernel
        given = tuple(tensor.spec[:2] for tensor in self.inputs)
        self.require(given == kernel.inputs, "has other inputs than its kernel takes")
        return [TensorSpec(shape, dtype, "tile", DRAM) for shape, dtype in kernel.outputs]

    def record(self, number: Callable[[Tensor], int] = id) -> Operation:
        record = super().record(number)
        return dataclasses.replace(record, attributes={**record.attributes, "kernel": self.kernel.kernel.encoded})
