"""An ATen graph as a function of tensors. It compiles one program for each set of shapes that it is called with."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import weakref
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import jax  # noqa: F401  (it quietens the logs of jaxlib, if it is imported first)
import torch

from ttc.compiler.cache import compile_cached
from ttc.frontends.torch import arrays, integers
from ttc.frontends.torch.errors import as_eager
from ttc.frontends.torch.mirrors import Mirrors
from ttc.frontends.torch.precision import current_precisions
from ttc.frontends.torch.recorders import record
from ttc.frontends.torch.results import Results
from ttc.frontends.torch.stablehlo import Signature, write_stablehlo
from ttc.frontends.torch.steps import Trace
from ttc.frontends.torch.storage import memory
from ttc.frontends.torch.tracing import trace_graph
from ttc.frontends.torch.weights import is_ternary
from ttc.frontends.torch_options import Settings
from ttc.hardware.ops import DeviceOp
from ttc.hardware.program import HostOp
from ttc.runtime.buffer import Buffer
from ttc.runtime.devices import device_for
from ttc.runtime.executor import Executable
from ttc.runtime.host.checks import CheckError


@dataclass(frozen=True)
class _Variant:
    trace: Trace
    results: Results
    widths: integers.Widths
    executable: Executable
    dtypes: Sequence[torch.dtype]  # in which the program takes its inputs
    ternary: Collection[int]  # the weights that it keeps in four bits, and so holds for as long as they stay ternary

    @functools.cached_property
    def checks_first(self) -> bool:
        """Whether the host has done all of its work before the device starts."""
        ops = itertools.dropwhile(lambda op: not isinstance(op, DeviceOp), self.executable.program.main.walk())
        return not any(isinstance(op, HostOp) for op in ops)


class CompiledGraph:
    def __init__(
        self,
        graph: torch.fx.GraphModule,
        name: str,
        settings: Settings,
        parameters: Collection[int] = (),
        names: Sequence[str] = (),
        *,
        on_device: bool = False,
    ) -> None:
        """`parameters` are the positions of the arguments that are expected to stay the same from call to call.

        With `on_device`, results stay on the device `tt`. An argument that lies there has its storage's own layout.
        """
        self._wrap = memory.holding if on_device else _on_cpu
        self._graph, self._name, self._settings, self._parameters = graph, name, settings, parameters
        self._names, self._seen_ternary = names, weakref.WeakSet[Buffer]()
        self._variants: dict[Hashable, list[_Variant]] = {}
        self._mirrors = Mirrors(compare_values=settings.compare_weights)

    def __call__(self, *arguments: Any) -> list[Any]:
        tensors = [x for x in arguments if isinstance(x, torch.Tensor)]
        held = [None if x.is_cpu else memory.memory_of(x) for x in tensors]
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            layouts = tuple(own.layout if own else (x.shape, x.stride(), x.dtype) for x, own in zip(tensors, held))
            numbers = [x for x in arguments if not isinstance(x, torch.Tensor)] if len(tensors) < len(arguments) else ()
            magnitudes = [own.magnitude if own else integers.magnitude(x) for x, own in zip(tensors, held)]
            variant = self._variant(arguments, (layouts, *numbers), magnitudes)
            inputs = self._mirrors.buffers(tensors, held, variant.dtypes)
            changed = [position for position in variant.ternary if inputs[position] not in self._seen_ternary]
            if not all(is_ternary(memory.on_host(tensors[position])) for position in changed):
                self._variants.clear()
                return self(*arguments)
            self._seen_ternary.update(inputs[position] for position in changed)
            return self._run(variant, tensors, inputs)

    def _variant(self, arguments: Sequence[Any], key: Hashable, magnitudes: Sequence[int]) -> _Variant:
        variants = self._variants.setdefault((key, current_precisions()), [])
        for variant in variants:
            if variant.widths.covers(magnitudes):
                return variant
        trace = variants[0].trace if variants else trace_graph(self._graph, arguments)
        widths, results = integers.choose_widths(trace, magnitudes), Results(trace)
        tensors = [position for position, x in enumerate(arguments) if isinstance(x, torch.Tensor)]
        parameters = {n for n, position in enumerate(tensors) if position in self._parameters}
        ternary = {
            n for n in parameters if n not in results.updated and is_ternary(memory.on_host(arguments[tensors[n]]))
        }
        names = [self._names[position] for position in tensors if position < len(self._names)]
        signature = Signature(self._name, results.computed, results.updated, parameters, {}, names, ternary=ternary)
        resident = {n for n, position in enumerate(tensors) if not arguments[position].is_cpu}
        signature = dataclasses.replace(signature, changing=resident - parameters - set(results.updated))
        source = write_stablehlo(trace, widths, signature, composites=self._settings.composites)
        program = compile_cached(source, self._settings.options)
        record(program)
        executable = Executable(program, device_for(program))
        variants.append(_Variant(trace, results, widths, executable, [*map(widths.dtype_of, trace.inputs)], ternary))
        return variants[-1]

    def _run(self, variant: _Variant, tensors: Sequence[torch.Tensor], inputs: list[Buffer]) -> list[Any]:
        trace, updated, dtype_of = variant.trace, variant.results.updated, variant.widths.dtype_of
        inputs += [Buffer.from_host(arrays.to_numpy(draw.sample().to(dtype_of(draw.result)))) for draw in trace.draws]
        # A call that fails changes no argument, and one that lies on the device has no other copy.
        may_fail = bool(trace.checks) and not variant.checks_first
        passed = Counter(inputs)
        donated = [n for n in updated if passed[inputs[n]] == 1 and (tensors[n].is_cpu or not may_fail)]
        for position in donated if trace.checks else ():
            inputs[position] = inputs[position].twin()
        try:
            buffers = variant.executable(inputs, donate=donated)
        except CheckError as error:
            raise as_eager(error) from None
        for position, buffer in zip(updated, buffers):
            self._mirrors.update(tensors[position], buffer)
        return variant.results.assemble(tensors, buffers[len(updated) :], self._wrap)


def _on_cpu(buffer: Buffer, like: torch.Tensor) -> torch.Tensor:
    return arrays.dense_like(like).copy_(arrays.from_numpy(buffer.numpy()))
