"""A use of ttnn, as data: a device evaluates it, and `--emit python` prints it.

The leaves are Python literals. Every `path` comes from a definition, never from a binary.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

Expression = Any  # one of the classes below, a literal, or a list or tuple of expressions


@dataclass(frozen=True)
class Name:
    """`ttnn.<path>`"""

    path: str


@dataclass(frozen=True)
class Call:
    """`ttnn.<path>(*arguments, **keywords)`"""

    path: str
    arguments: tuple[Expression, ...] = ()
    keywords: Mapping[str, Expression] = field(default_factory=dict)
    wrapper: str = ""  # the function of ttc's support file through which it is called, if any
    staged: tuple[Input | None, ...] = ()  # the operands that it hands back, rearranged, after its result
    must_dispatch: bool = False  # it cannot be rehearsed, so what is measured is the run itself

    def through(self, wrapper: str) -> Call:
        """Made by a function of the support file, which takes ttnn's own function first."""
        return replace(self, arguments=(Name(self.path), *self.arguments), wrapper=wrapper)


@dataclass(frozen=True)
class Input:
    """The tensor at this position of `Operation.inputs`."""

    index: int


@dataclass(frozen=True)
class OpenDevice:
    """The device on which the program runs."""
