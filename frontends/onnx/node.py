"""One node, as the function that translates its op sees it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np
import onnx

from ttc.frontends.onnx.draws import Draws
from ttc.frontends.onnx.offsets import Offsets
from ttc.frontends.onnx.precision import Floats
from ttc.frontends.onnx.tensors import element_type
from ttc.hardware.errors import CompileError

Array = jax.Array
# A NumPy array where it is known now, a JAX tracer where it is not, a list for a sequence, and None where it is absent.
Value = Any


class Translation(NamedTuple):
    function: Callable[..., Any]
    arity: int | None  # how many inputs it takes as JAX arrays, after the node; None for all


TRANSLATIONS: dict[str, Translation] = {}


def translates(*ops: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register a function for ops, which are written `domain.Op` unless they are ONNX's own."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        parameters = list(inspect.signature(function).parameters.values())[1:]
        takes_all = any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters)
        TRANSLATIONS.update(dict.fromkeys(ops, Translation(function, None if takes_all else len(parameters))))
        return function

    return register


@dataclass
class Node:
    """It notes what is read of it, so that an input or attribute that a translation overlooks is an error."""

    proto: onnx.NodeProto
    opset: int
    inputs: Sequence[Value]
    attributes: Mapping[str, Any]  # with the defaults of its opset; a subgraph is a function of its inputs
    floats: Floats
    offsets: Offsets
    draws: Draws
    read: set[str | int] = field(default_factory=set)

    @property
    def op(self) -> str:
        return self.proto.op_type

    def __getitem__(self, name: str) -> Any:
        if (value := self.get(name)) is None:
            raise self.refuse(f"lacks its attribute '{name}'", "Export the model again.")
        return value

    def get(self, name: str, default: Any = None) -> Any:
        self.read.add(name)
        return self.attributes.get(name, default)

    def choice(self, name: str, known: Mapping[Any, Any], default: Any = None) -> Any:
        """What `known` holds for an attribute's value."""
        if (value := self.get(name, default)) not in known:
            raise self.refuse(f"has {name}={value!r}, which is not supported", f"Use one of: {list(known)}.")
        return known[value]

    def ignore(self, *names: str | int) -> None:
        self.read.update(names)

    def input(self, index: int) -> Value:
        self.read.add(index)
        return self.inputs[index] if index < len(self.inputs) else None

    def operand(self, index: int) -> Any:
        """An input as a JAX array, in the float type that this node computes in."""
        return self.floats.operand(self.input(index))

    def dtype(self, code: int) -> np.dtype[Any]:
        """What stands for one of ONNX's element types here."""
        return self.floats.type_for(element_type(code))

    def known(self, index: int, attribute: str = "", default: Any = None) -> Any:
        """An input whose values must be known now, as a flat list; older opsets give it as an attribute."""
        value = self.input(index)
        if value is None:
            given = self.get(attribute)
            return default if given is None else np.ravel(given).tolist()
        if isinstance(value, np.ndarray):
            return value.ravel().tolist()
        if None in (values := self.offsets.known(value)):
            raise self.refuse_unknown(index)
        return values

    def refuse_unknown(self, index: int) -> CompileError:
        return self.refuse(
            f"needs the values of '{self.proto.input[index]}' when it is compiled, but they depend on an input",
            "Shapes are static: fix that input with `--constant INPUT=VALUE`, or cut the model before this node.",
        )

    def wants(self, output: int) -> bool:
        return output < len(self.proto.output) and bool(self.proto.output[output])

    def refuse(self, cause: str, remedy: str = "Run this part of the model outside ttc.") -> CompileError:
        return CompileError(f"'{self.op}' {cause}", remedy=remedy)


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is outside rank {rank}")
    return axis % rank


def along(x: Array, axis: int, rank: int) -> Array:
    """A vector, shaped to broadcast along one axis."""
    return x.reshape([-1 if d == axis_of(axis, rank) else 1 for d in range(rank)])


def widened(x: Array) -> Array:
    """For formulas of several steps: fused ops compute in float32 too, so the casts go when they are recognised."""
    return x.astype(np.float32) if is_float(x) and x.dtype.itemsize < 4 else x


def is_float(x: Any) -> bool:
    return bool(jax.numpy.issubdtype(x.dtype, np.floating))
