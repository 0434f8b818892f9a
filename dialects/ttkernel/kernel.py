"""A kernel as one op with a region for each thread, and as the record that calls hold."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ttc.dialects.kit import Block, Op, regions
from ttc.dialects.kit.graph import Builder, located
from ttc.dialects.kit.module import Definition
from ttc.dialects.ttkernel.builder import ThreadBuilder, recorded
from ttc.dialects.ttkernel.ops import is_body
from ttc.hardware.errors import CompileError, DeviceError
from ttc.hardware.kernels.ir import CircularBuffer, Instruction, Kernel, KernelTensor, decode
from ttc.hardware.kernels.verify import check_form
from ttc.hardware.tensors import TensorSpec


class KernelOp(Op, name="ttkernel.kernel"):
    """Its attributes are the fields of a `Kernel`. The inputs, and then the outputs, are tensors 0, 1, and so on.

    A block kernel has its work as a fourth region, with buffers of its own.
    """

    within = "builtin.module"
    sym_name: str
    grid_columns: int
    cores: int
    inputs: tuple[Mapping[str, Any], ...]
    outputs: tuple[Mapping[str, Any], ...]
    buffers: tuple[Mapping[str, Any], ...]
    threads: tuple[Block, ...] = regions()
    formula: Sequence[Any] | None = None
    work_buffers: tuple[Mapping[str, Any], ...] | None = None

    def infer(self) -> Sequence[TensorSpec]:
        self.require(all(map(is_body, self.threads)), "needs threads without arguments, that end in 'ttkernel.end'")
        self.require(len(self.threads) <= 3 or self.work_buffers, "has more than three threads")
        return ()


@dataclasses.dataclass(frozen=True)
class KernelDefinition(Definition, name=KernelOp.name):
    """A call holds the record. The op is made from it only to be printed."""

    kernel: Kernel
    symbol: str

    @classmethod
    def of(cls, kernel: Kernel) -> KernelDefinition:
        return cls(kernel, kernel.symbol)

    def build(self, module: Builder) -> Op:
        kernel = self.kernel
        inputs, outputs, buffers, others = (
            tuple({key: value for key, value in each._asdict().items() if value != ""} for each in records)
            for records in (kernel.inputs, kernel.outputs, kernel.buffers, kernel.work.buffers if kernel.work else ())
        )
        bodies = (*kernel.threads, kernel.work.body) if kernel.work else kernel.threads
        grid, threads = (kernel.columns, kernel.cores), _blocks(bodies, module)
        with located(kernel.location):
            return KernelOp(self.symbol, *grid, inputs, outputs, buffers, threads, kernel.formula, others or None)

    def rewritten(self, rewrite: Callable[[Block], None]) -> KernelDefinition:
        """After a pass over each thread, which leaves the kernel's results as they are."""
        threads = _blocks(self.kernel.threads)
        for thread in threads:
            rewrite(thread)
        kernel = dataclasses.replace(self.kernel, threads=tuple(recorded(thread, {}) for thread in threads))
        return KernelDefinition(kernel, self.symbol)

    @classmethod
    def read(cls, op: KernelOp) -> KernelDefinition:  # type: ignore[override]
        """Text is held to the same checks as a binary."""
        try:
            inputs, outputs = ([KernelTensor(**each) for each in side] for side in (op.inputs, op.outputs))
            buffers, threads = [CircularBuffer(**each) for each in op.buffers], [recorded(x, {}) for x in op.threads]
            fields = op.sym_name, op.grid_columns, op.cores, inputs, outputs, buffers, threads[:3], op.source
            work = [[CircularBuffer(**each) for each in op.work_buffers], *threads[3:]] if op.work_buffers else []
            kernel = decode(json.dumps([*fields, op.formula, work]))
            check_form(kernel)
        except DeviceError as error:
            raise CompileError(error.cause, location=error.location, remedy=error.remedy) from None
        except TypeError as error:
            raise CompileError(f"'{op.name}' op has a malformed tensor or buffer: {error}") from error
        return cls(kernel, op.sym_name)


def _blocks(bodies: Sequence[Sequence[Instruction]], module: Builder | None = None) -> tuple[Block, ...]:
    builders = [ThreadBuilder(module) for _ in bodies]
    for builder, body in zip(builders, bodies):
        builder.replay(body, {})
    return tuple(builder.finish() for builder in builders)
