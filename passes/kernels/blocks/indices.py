"""Integers that are known only on a core, with Python's operators. What is known sooner stays a Python integer."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ttc.dialects.kit import Tensor
from ttc.dialects.ttkernel import Operand, ThreadBuilder
from ttc.hardware.kernels.ops import ARITHMETIC


def _apply(name: str, a: Int, b: Int) -> Int:
    if isinstance(a, int) and isinstance(b, int):
        return ARITHMETIC[f"arith.{name}"](a, b)
    match name, a, b:
        case ("addi" | "subi", _, 0) | ("muli" | "divui", _, 1):
            return a
        case ("addi", 0, _) | ("muli", 1, _):
            return b
        case ("muli", 0, _) | ("muli", _, 0) | ("remui", _, 1):
            return 0
    thread = next(x.thread for x in (a, b) if isinstance(x, Index))
    return Index(thread, thread.emit(f"arith.{name}", operand(a), operand(b)))


def _operators(name: str) -> tuple[Callable[[Any, Int], Int], Callable[[Any, Int], Int]]:
    return lambda left, right: _apply(name, left, right), lambda right, left: _apply(name, left, right)


class Index:
    """`//` and `%` need a dividend from 0 up."""

    def __init__(self, thread: ThreadBuilder, value: Tensor) -> None:
        self.thread, self.value = thread, value

    __add__, __radd__ = _operators("addi")
    __sub__, __rsub__ = _operators("subi")
    __mul__, __rmul__ = _operators("muli")
    __floordiv__, __rfloordiv__ = _operators("divui")
    __mod__, __rmod__ = _operators("remui")


Int = Index | int


def operand(value: Int) -> Operand:
    return value.value if isinstance(value, Index) else value


def least(a: Int, b: Int) -> Int:
    return _apply("minsi", a, b)


def greatest(a: Int, b: Int) -> Int:
    return _apply("maxsi", a, b)


def is_positive(value: Int) -> Int:
    """As 0 and 1."""
    return greatest(least(value, 1), 0)


def linear(first: Int, indices: Iterable[Int], steps: Iterable[int]) -> Int:
    for index, step in zip(indices, steps):
        first = first + index * step
    return first


def unravel(number: Int, counts: Sequence[int]) -> list[Int]:
    indices = []
    for count in reversed(counts[1:]):
        indices.append(number % count)
        number = number // count
    return [number, *reversed(indices)][: len(counts)]
