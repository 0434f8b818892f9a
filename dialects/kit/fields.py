"""The kinds of field that declare an op."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ttc.dialects.kit.attributes import Spelling, spell

REQUIRED: Any = object()


@dataclass(frozen=True)
class Field:
    kind: str  # "operand", "operands", "attribute", "result" (a part of the result's type) or "regions"
    default: Any = REQUIRED
    spelling: Spelling = spell
    reading: Callable[[Any], Any] = lambda value: value  # from the plain value in a text


def attr(spelling: Spelling, *, default: Any = REQUIRED) -> Any:
    """An attribute with a spelling of its own."""
    return Field("attribute", default, spelling)


def from_result() -> Any:
    """`shape`, `dtype`, `layout` or `spec`: given to the builder, and stored in the result's type alone."""
    return Field("result")


def regions() -> Any:
    """A tuple of blocks."""
    return Field("regions")
