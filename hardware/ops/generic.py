"""The call that runs a kernel of our own. It finds each tile by its number, wherever the tensor lies."""

import functools
import os
from collections.abc import Sequence
from typing import Any

from ttc.hardware.costs.cost import Cost
from ttc.hardware.costs.kernel import Machine
from ttc.hardware.expressions import Call, Input, OpenDevice
from ttc.hardware.footprint import Scratch
from ttc.hardware.kernels import cost
from ttc.hardware.kernels.by_blocks import run_blocks
from ttc.hardware.kernels.by_formula import run_formula
from ttc.hardware.kernels.by_threads import run_threads
from ttc.hardware.kernels.ir import DST_REGISTERS, Kernel, decode
from ttc.hardware.kernels.ops import COPIES, PRODUCTS
from ttc.hardware.kernels.overwriting import overwritable_inputs
from ttc.hardware.kernels.verify import check_form, verify
from ttc.hardware.ops import settings
from ttc.hardware.ops.definition import DeviceOp
from ttc.hardware.targets import Chip
from ttc.hardware.tensors import DRAM, TILE_BYTES, TensorSpec, ceil_div, has_padding
from ttc.hardware.values.contents import Contents


class GenericOp(DeviceOp, name="ttnn.generic_op"):
    """The simulator runs the kernel's IR, and a card the C++ of its threads."""

    inputs_: tuple[TensorSpec, ...]
    kernel: str  # encoded
    overwrites: tuple[int, ...] | None = None  # for each result, the input in whose memory it is made, or -1
    sources_: tuple[str, ...] | None = None
    takes_shards = True

    @functools.cached_property
    def decoded(self) -> Kernel:
        return decode(self.kernel)

    def infer(self) -> Sequence[TensorSpec]:
        given = tuple(spec[:2] for spec in self.inputs_)
        self.require(given == self.decoded.inputs, "has other inputs than its kernel takes")
        return [TensorSpec(shape, dtype, "tile", DRAM) for shape, dtype in self.decoded.outputs]

    @property
    def reused_inputs(self) -> dict[int, int]:
        return {result: given for result, given in enumerate(self.overwrites or ()) if given >= 0}

    def rule(self, chip: Chip) -> Scratch:
        kernel, specs, pairs = self.decoded, self.specs, self.reused_inputs
        verify(kernel, chip)
        same = len(self.results) == len(kernel.outputs) and tuple(spec[:2] for spec in specs) == kernel.tensors
        self.require(same, "has other tensors than its kernel was made for")
        self.require_layout("tile", *specs)
        in_banks = any(spec.memory.is_sharded and spec.memory.buffer != "l1" for spec in specs)
        self.require(not in_banks, "takes shards only in L1")
        is_whole = self.overwrites is None or len(self.overwrites) == len(self.results)
        self.require(is_whole, "needs a position in `overwrites` for each result")
        for result, index in pairs.items():
            fits = index in overwritable_inputs(kernel)[result] and specs[index] == self.results[result].spec
            is_alone = list(pairs.values()).count(index) == 1
            self.require(fits and is_alone, f"cannot write result {result} over input {index}")
        return Scratch(sum(buffer.bytes for buffer in kernel.buffers))

    def cost(self, machine: Machine) -> Cost:
        return cost.estimate(self.decoded, self.specs, machine)

    @functools.cached_property
    def _run(self) -> Any:
        kernel = self.decoded
        if os.environ.get("TTC_KERNEL_THREADS") == "1" or not (kernel.formula or kernel.work):
            return functools.partial(run_threads, kernel)
        return functools.partial(run_formula if kernel.formula else run_blocks, kernel)

    @property
    def padding_needed(self) -> dict[int, float]:
        return {index: 0.0 for index in sorted(self.decoded.zero_padded) if has_padding(self.inputs_[index])}

    def compute(self, inputs: list[Contents]) -> Contents | tuple[Contents, ...]:
        if not self.decoded.moves_bits:  # the unpacker too makes an infinity of a NaN; a scalar goes past it
            pairs = zip(inputs, self.inputs_)
            inputs = [x.packed() if spec.dtype == "bfloat16" and spec.size > 1 else x for x, spec in pairs]
        return self._run(inputs)

    @property
    def keeps_nan(self) -> bool:
        return self.decoded.moves_bits or super().keeps_nan

    def expression(self) -> Call:
        """For `launch_kernel`, which describes the program to ttnn.generic_op."""
        kernel, sources = self.decoded, list(self.sources_ or ())
        check_form(kernel)
        self.require(len(sources) == len(kernel.threads), "needs the C++ of each thread")
        copied, factors = kernel.buffers_of(*COPIES), kernel.buffers_of(*PRODUCTS)
        # As unsigned integers, the unpacker and the packer leave the bits alone.
        carriers = {"int32": "uint32", "bfloat16": "uint16" if kernel.moves_bits else "bfloat16"}
        arguments = {
            "device": OpenDevice(),
            "results": [[s.shape, settings.dtype(s.dtype), settings.memory_config(s.memory)] for _, s in self.results],
            "cores": settings.first_cores(kernel.cores, (kernel.columns, ceil_div(kernel.cores, kernel.columns))),
            "buffers": [
                [
                    settings.dtype(dtype if at in factors else carriers.get(dtype, dtype)),
                    n,
                    TILE_BYTES[dtype],
                    at in copied and dtype != "bfloat16",
                ]
                for at, (dtype, n, *_) in enumerate(kernel.buffers)
            ],
            "full_dst": kernel.registers > DST_REGISTERS // 2,
        }
        if kernel.semaphores:
            arguments["semaphores"] = kernel.semaphores
        if self.reused_inputs:
            arguments["overwrites"] = [list(pair) for pair in self.reused_inputs.items()]
        tensors = list(map(Input, range(len(self.inputs_))))
        return Call("generic_op", (tensors,), arguments | {"sources": sources}, wrapper="launch_kernel")
