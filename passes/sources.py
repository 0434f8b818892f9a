"""Follows floats back to where they come from, also through loops and branches."""

from collections.abc import Callable, Iterable, Sequence

from ttc.dialects import ttcore
from ttc.dialects.kit import Op, Tensor
from ttc.hardware import dtypes


def float_sources(values: Iterable[Tensor], is_followed: Callable[[Op], bool]) -> set[Tensor]:
    """The floats among `values`, and those that reach them through ops that are followed."""
    found: set[Tensor] = set()
    pending = list(values)
    while pending:
        value = pending.pop()
        if value not in found and dtypes.is_float(value.dtype):
            found.add(value)
            pending += _given(value, is_followed)
    return found


def _given(value: Tensor, is_followed: Callable[[Op], bool]) -> Sequence[Tensor]:
    op = value.producer or value.owner.parent
    siblings: Sequence[Tensor] = value.producer.results if value.producer else value.owner.arguments
    match op:
        case ttcore.While(initial, (_, body)):
            return initial[siblings.index(value)], body.results[siblings.index(value)]
        case ttcore.Case(_, branches):
            return [branch.results[siblings.index(value)] for branch in branches]
        case ttcore.Barrier(inputs):
            return [inputs[siblings.index(value)]]
    return value.producer.operands if value.producer and is_followed(value.producer) else ()
