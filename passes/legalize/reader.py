"""Walks StableHLO and hands each op, with its operands as TTIR tensors, to the function that builds it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jaxlib.mlir import ir

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.kit.attributes import decode
from ttc.dialects.kit.graph import located
from ttc.dialects.kit.locations import describe
from ttc.dialects.kit.types import parse_type
from ttc.hardware.errors import CompileError
from ttc.hardware.mesh import ONE_CHIP, Mesh
from ttc.hardware.tensors import TensorSpec

MAX_CALL_DEPTH = 64

Handler = Callable[["Source"], Tensor | Sequence[Any]]
HANDLERS: dict[str, Handler] = {}
# Ops that mean the same on whole tensors as on scalars, and so may stand in the body of a reduce, sort or scatter.
LANEWISE: set[str] = set()
_SCALAR_MOVES = ("stablehlo.reshape", "stablehlo.broadcast_in_dim")
# These may have effects, or a result that is no tensor. Any other op with an empty result needs no work.
_ALWAYS_BUILT = {"func.call", "sdy.manual_computation", "spmd.part"} | {
    f"stablehlo.{name}"
    for name in ("custom_call", "composite", "while", "case", "if", "tuple", "get_tuple_element", "async_start")
}


def handles(*names: str, lanewise: bool = False) -> Callable[[Handler], Handler]:
    """Register a function for ops, which are StableHLO's unless their name has a dialect."""

    def register(handler: Handler) -> Handler:
        for name in names:
            full_name = name if "." in name else f"stablehlo.{name}"
            HANDLERS[full_name] = handler
            if lanewise:
                LANEWISE.add(full_name)
        return handler

    return register


@dataclass(frozen=True)
class Reader:
    functions: Mapping[str, Any]
    values: dict[Any, Any]  # by StableHLO value: a tensor, or a Python tuple of them
    specs: dict[Any, TensorSpec]  # by MLIR type
    caller: Any = None  # the location of the call that is being inlined
    depth: int = 0
    lanewise: bool = False
    mesh: Mesh = ONE_CHIP

    def spec_of(self, value: Any) -> TensorSpec:
        if (spec := self.specs.get(value.type)) is None:
            spec = self.specs[value.type] = parse_type(str(value.type))
        return spec

    def run(self, block: Any, arguments: Sequence[Any]) -> list[Any]:
        """Build the block's ops at the cursor, and give what it returns."""
        values = self.values
        values.update(zip(block.arguments, arguments))
        *body, terminator = (view.operation for view in block.operations)
        for op in body:
            location = op.location if self.caller is None else ir.Location.callsite(op.location, [self.caller])
            try:
                with located(location):
                    results = self._build(Source(self, op, op.name, [values[v] for v in op.operands], location))
            except CompileError as error:
                error.location = error.location or describe(location)
                raise
            values.update(zip(op.results, [results] if isinstance(results, Tensor) else results, strict=True))
        return [values[value] for value in terminator.operands]

    def _build(self, op: Source) -> Tensor | Sequence[Any]:
        if op.name not in HANDLERS:
            raise op.refuse("is not supported", "docs/ops.md lists what is. Run this part on the CPU, outside the jit.")
        if self.lanewise and op.name not in LANEWISE:
            if op.name in _SCALAR_MOVES and op.spec.size == 1:
                return op.operands[0]
            raise op.refuse("is not supported in the body of a reduce, sort or scatter", "Use elementwise ops there.")
        if len(op.handle.results) == 1 and op.name not in _ALWAYS_BUILT and op.spec.size == 0:
            return ttir.Full(0, op.spec.shape, op.spec.dtype)
        return HANDLERS[op.name](op)


@dataclass
class Source:
    """One StableHLO op."""

    reader: Reader
    handle: Any
    name: str
    operands: list[Any]
    location: Any

    @property
    def spec(self) -> TensorSpec:
        return self.reader.spec_of(self.handle.results[0])

    @property
    def specs(self) -> list[TensorSpec]:
        return [self.reader.spec_of(result) for result in self.handle.results]

    def raw(self, name: str) -> Any:
        return self.handle.attributes[name]

    def attribute(self, name: str, default: Any = None) -> Any:
        return decode(self.raw(name)) if name in self.handle.attributes else default

    def enum(self, name: str) -> str:
        """LT, from `#stablehlo<comparison_direction LT>`."""
        return self.attribute(name, "").rstrip(">").replace("<", " ").rpartition(" ")[2]

    def block(self, index: int = 0) -> Any:
        return self.handle.regions[index].blocks[0]

    def run_lanewise(self, arguments: Sequence[Tensor], region: int = 0) -> list[Tensor]:
        """Apply a region, which is written for scalars, to whole tensors. Its results may still need broadcasting."""
        return dataclasses.replace(self.reader, lanewise=True).run(self.block(region), arguments)

    def call(self, name: str) -> list[Any]:
        """Inline a function on this op's operands."""
        function = self.reader.functions.get(name)
        if function is None or not len(function.regions[0].blocks):
            raise self.refuse(f"calls '{name}', which has no body", "Put its definition in the same file.")
        if self.reader.depth >= MAX_CALL_DEPTH:
            raise self.refuse(f"nests calls more than {MAX_CALL_DEPTH} deep", "Write recursion as a while loop.")
        callee = dataclasses.replace(self.reader, values={}, caller=self.location, depth=self.reader.depth + 1)
        return callee.run(function.regions[0].blocks[0], self.operands)

    def refuse(self, cause: str, remedy: str) -> CompileError:
        return CompileError(f"'{self.name}' {cause}", location=describe(self.location), remedy=remedy)
