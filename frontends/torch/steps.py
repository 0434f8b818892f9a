"""A graph for one set of shapes, as a list of ATen ops that each have a rule.

A value that is known only when the program runs is a fake tensor: a shape and a type. A constant is a real tensor.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch._subclasses import FakeTensor

from ttc.frontends.checks import Failure, within
from ttc.hardware.errors import CompileError


class Origin(NamedTuple):
    """The op that the user's graph has, and the line that made it."""

    op: str
    file: str = ""
    line: int = 0

    @property
    def location(self) -> str:
        return f"{self.file}:{self.line}:1" if self.file else ""

    def refuse(self, cause: str, remedy: str) -> CompileError:
        return CompileError(f"'{self.op}' {cause}", location=self.location, remedy=remedy)


@dataclass(frozen=True)
class Step:
    op: torch._ops.OpOverload
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    results: Sequence[torch.Tensor | None]
    origin: Origin
    is_widened: bool = False  # a part of an op on narrower floats, which needs no more than their digits


@dataclass(frozen=True)
class Draw:
    """Random numbers. They come from PyTorch's generator at each call, so seeds mean what they do in eager mode."""

    sample: Callable[[], torch.Tensor]
    result: torch.Tensor
    origin: Origin


class Condition(NamedTuple):
    """Each of `values` must lie within `ends`, or be `also`. Without `ends`, each must be true."""

    values: torch.Tensor
    ends: tuple[float, float] | None
    failure: Failure
    also: int | None = None

    def holds(self, values: Any) -> Any:
        """For these values as a NumPy or JAX array."""
        inside = within(values, *self.ends) if self.ends else values
        return inside if self.also is None else inside | within(values, self.also, self.also)


class Check(NamedTuple):
    condition: Condition
    branches: Sequence[tuple[torch.Tensor, bool]]  # it counts only where each of these predicates has this value
    origin: Origin


@dataclass
class Trace:
    inputs: list[torch.Tensor] = field(default_factory=list)
    draws: list[Draw] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)
    updates: dict[int, torch.Tensor] = field(default_factory=dict)  # the new value of the input at each position


def is_constant(tensor: torch.Tensor) -> bool:
    return not isinstance(tensor, FakeTensor)
