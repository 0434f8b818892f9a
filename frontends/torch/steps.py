"""A graph for one set of shapes, as a list of ATen ops that each have a rule.

A value that is known only when the program runs is a fake tensor: a shape and a type. A constant is a real tensor.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch._subclasses import FakeTensor

from ttc.runtime.errors import CompileError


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


@dataclass(frozen=True)
class Draw:
    """Random numbers. They come from PyTorch's generator at each call, so seeds mean what they do in eager mode."""

    sample: Callable[[], torch.Tensor]
    result: torch.Tensor
    origin: Origin


@dataclass
class Trace:
    inputs: list[torch.Tensor] = field(default_factory=list)
    draws: list[Draw] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)
    updates: dict[int, torch.Tensor] = field(default_factory=dict)  # the new value of the input at each position


def is_constant(tensor: torch.Tensor) -> bool:
    return not isinstance(tensor, FakeTensor)
