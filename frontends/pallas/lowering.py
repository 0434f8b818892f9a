"""One call of a block kernel for a `pallas_call`, with the grid as its loops."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from ttc.frontends.pallas.interpreter import Interpreter
from ttc.frontends.pallas.operands import Operand, used_counters
from ttc.frontends.pallas.refs import Ref
from ttc.frontends.pallas.sources import location_of, refusing_at
from ttc.hardware.errors import CompileError, DeviceError
from ttc.hardware.kernels.by_blocks import check_blocks
from ttc.hardware.kernels.ir import Kernel
from ttc.passes.kernels.blocks import Int, Unsupported, describing
from ttc.passes.legalize.named_calls import KERNEL_TARGET

MOST_LOADED_BYTES = 1 << 18  # a larger block of an input stays in DRAM, and each read fetches its own part


def call_kernel(
    *arrays: jax.Array, jaxpr: Any, grid_mapping: Any, out_avals: Sequence[Any], **params: Any
) -> Sequence[Any]:
    location = location_of(jaxpr)
    with refusing_at(location):
        if params.get("mesh") or grid_mapping.num_index_operands or not all(type(n) is int for n in grid_mapping.grid):
            raise Unsupported(
                "a kernel's grid and blocks cannot depend on data", remedy="Use a static grid, without scalar prefetch."
            )
        if 0 in grid_mapping.grid or not all(x.size for x in (*arrays, *out_avals)):
            raise Unsupported("a kernel's grid and tensors cannot be empty")
        operands = list(map(Operand, grid_mapping.block_mappings))
        inputs, outputs = operands[: len(arrays)], operands[len(arrays) :]
        # An aliased output starts as its input.
        aliases = {output: given for given, output in params["input_output_aliases"]}
        given = [
            each.packed(x) for each, x in (*zip(inputs, arrays), *((outputs[n], arrays[aliases[n]]) for n in aliases))
        ]
        name = re.sub(r"\W", "_", params.get("name") or jaxpr.debug_info.func_name, flags=re.ASCII)
        kernel = _Call(jaxpr, grid_mapping, inputs, outputs, list(aliases)).kernel(name, location)
    types = [jax.ShapeDtypeStruct(shape, jnp.dtype(dtype)) for shape, dtype in kernel.outputs]
    return [
        each.unpacked(x)
        for each, x in zip(outputs, jax.ffi.ffi_call(KERNEL_TARGET, types)(*given, kernel=kernel.encoded))
    ]


class _Call:
    def __init__(
        self, jaxpr: Any, mapping: Any, inputs: list[Operand], outputs: list[Operand], aliased: list[int]
    ) -> None:
        self._jaxpr, self._mapping, self._inputs, self._outputs, self._aliased = (
            jaxpr,
            mapping,
            inputs,
            outputs,
            aliased,
        )
        self._grid: tuple[int, ...] = mapping.grid

    def kernel(self, name: str, location: str) -> Kernel:
        """Pallas goes through its grid in order. Steps go to different cores where they write different blocks.

        That is tried with fewer dimensions until no step reads scratch that another core wrote.
        """
        shared = sorted(set.intersection(*(used_counters(each.index_map) for each in self._outputs)))
        errors = []
        for count in range(len(shared), -1, -1):
            kernel = self._described(shared[:count], name, location)
            try:
                check_blocks(kernel)
                return kernel
            except DeviceError as error:
                errors.append(CompileError(error.cause, location=error.location or location, remedy=error.remedy))
        raise errors[0]

    def _described(self, shared: list[int], name: str, location: str) -> Kernel:
        given = [each.tensor for each in (*self._inputs, *(self._outputs[n] for n in self._aliased))]
        with describing(given, [each.tensor for each in self._outputs]) as builder:
            self._builder, builder.thread.location = builder, location
            self._counters: list[Int] = [0] * len(self._grid)
            own = [d for d in range(len(self._grid)) if d not in self._mapping.vmapped_dims]
            self._interpreter = Interpreter(
                builder, lambda axis: self._counters[own[axis]], lambda axis: self._grid[own[axis]]
            )
            self._refs: dict[Operand, Ref] = {}
            self._load(set())
            with builder.grid([self._grid[d] for d in shared]) as counters:
                for d, counter in zip(shared, counters):
                    self._counters[d] = counter
                avals = self._mapping.scratch_avals
                self._scratch = [Ref(builder, x.shape, str(x.dtype)).in_scratch("scratch") for x in avals]
                self._steps(set(shared), [d for d in range(len(self._grid)) if d not in shared])
            return builder.kernel(name, location)

    def _place(self, operand: Operand, tensor: int) -> Any:
        indices = self._interpreter.run(operand.index_map, self._counters)
        return operand.place(self._builder, tensor, indices)

    def _load(self, known: set[int]) -> None:
        """The inputs whose blocks these counters decide."""
        for number, operand in enumerate(self._inputs):
            if operand not in self._refs and used_counters(operand.index_map) <= known:
                ref = Ref(self._builder, operand.block, operand.dtype, self._place(operand, number))
                self._refs[operand] = ref if operand.block_bytes > MOST_LOADED_BYTES else ref.loaded(operand.name)

    def _steps(self, known: set[int], others: list[int]) -> None:
        builder, location = self._builder, self._builder.thread.location
        self._load(known)
        begun = [
            n
            for n, each in enumerate(self._outputs)
            if each not in self._refs and used_counters(each.index_map) <= known
        ]
        for number in begun:
            operand = self._outputs[number]
            self._refs[operand] = ref = Ref(builder, operand.block, operand.dtype).in_scratch(operand.name)
            if number in self._aliased:
                place = self._place(operand, len(self._inputs) + self._aliased.index(number))
                builder.assign({ref.whole: builder.read(Ref(builder, operand.block, operand.dtype, place).whole)})
        with contextlib.ExitStack() as stack:
            if others:
                (self._counters[others[0]],) = stack.enter_context(builder.loops([self._grid[others[0]]]))
                self._steps(known | {others[0]}, others[1:])
            else:
                self._interpreter.run(
                    self._jaxpr, [*(self._refs[each] for each in (*self._inputs, *self._outputs)), *self._scratch]
                )
        builder.thread.location = location
        for number in begun:
            operand = self._outputs[number]
            builder.store(builder.read(self._refs[operand].whole), self._place(operand, number), operand.dtype)
