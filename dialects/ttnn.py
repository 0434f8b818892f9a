"""TTNN: an op for each definition in `hardware/ops/`, with its name, its fields and its bases.

An op is built with its result interleaved in DRAM, and `place` moves it.
"""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING
from typing import Any, ClassVar

from ttc.dialects.kit import Op, Tensor, TensorOp, attr
from ttc.dialects.kit.attributes import spell
from ttc.dialects.kit.fields import REQUIRED, Field
from ttc.dialects.kit.module import symbol
from ttc.dialects.ttkernel import KernelDefinition
from ttc.hardware import attributes, ops
from ttc.hardware.ops.definition import Refusal
from ttc.hardware.program import Argument, Value
from ttc.hardware.tensors import TensorSpec


class DeviceOp(Op):
    definition: ClassVar[type[ops.DeviceOp]]

    def _specs(self, moved: Mapping[Tensor, TensorSpec]) -> dict[str, Any]:
        fields = self.arguments()
        for name in self._operand_fields:
            if isinstance(given := fields[name], Tensor):
                fields[name] = moved.get(given, given.spec)
            elif isinstance(given, tuple):
                fields[name] = tuple(moved.get(each, each.spec) for each in given)
        return fields

    def infer(self) -> TensorSpec | Sequence[TensorSpec]:
        try:
            return self.definition.of(self._specs({})).infer()
        except Refusal as refusal:
            self.require(False, refusal.complaint)
            raise

    def record(self, number: Callable[[Tensor], int] = id) -> Any:
        return self.moved({}, number)

    def moved(self, specs: Mapping[Tensor, TensorSpec], number: Callable[[Tensor], int] = id) -> Any:
        """The call as it would be with these tensors in other memories."""
        ids = tuple(map(number, self.operands))
        results = tuple(Value(number(each), specs.get(each, each.spec)) for each in self.results)
        return self.definition.of(self._specs(specs) | {"ids": ids, "results": results})


class GenericOp(DeviceOp, name=ops.generic.GenericOp.name):
    """In the IR, its kernel is an op of the module."""

    inputs: tuple[Tensor, ...]
    kernel: KernelDefinition = attr(symbol)
    overwrites: tuple[int, ...] | None = None
    definition = ops.generic.GenericOp

    def _specs(self, moved: Mapping[Tensor, TensorSpec]) -> dict[str, Any]:
        fields, kernel = super()._specs(moved), self.kernel.kernel
        return {"inputs_": fields["inputs"], "kernel": kernel.encoded, "decoded": kernel, "overwrites": self.overwrites}


def _field(argument: Argument) -> Field:
    default = REQUIRED if argument.default is MISSING else argument.default
    return Field(argument.kind, default, _spell, functools.partial(attributes.typed, hint=argument.hint))


def _spell(value: Any) -> str:
    return spell(attributes.plain(value))


def op_of(definition: Any) -> Any:
    if definition.__name__ in globals():
        return globals()[definition.__name__]
    bases, name = tuple(map(op_of, definition.__bases__)), vars(definition).get("name", "")
    has_one_result = definition.infer.__annotations__["return"] != Sequence[TensorSpec]
    if name and has_one_result and not issubclass(bases[0], TensorOp):
        bases += (TensorOp,)
    body = {
        "definition": definition,
        "has_effects": definition.has_effects,
        "fields": {key: _field(argument) for key, argument in definition.arguments.items()},
        "_has_segments": any(
            each.kind == "operand" and each.hint is not TensorSpec for each in definition.arguments.values()
        ),
    }
    made = types.new_class(definition.__name__, bases, {"name": name}, lambda namespace: namespace.update(body))
    globals()[definition.__name__] = made
    return made


for _call in ops.CALLS.values():
    op_of(_call)


def __getattr__(name: str) -> Any:
    """Tells a type checker that the classes which `op_of` made are here."""
    raise AttributeError(f"ttnn has no op {name}")
