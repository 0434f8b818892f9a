"""Integers that are known only on a core: its number, loop counters, and arithmetic on them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from ttc.dialects.ttkernel import Operand
from ttc.frontends.kernels.tracing import current_thread, refusal


def operand(value: Any) -> Operand:
    if isinstance(value, Integer):
        return value.value
    if not hasattr(value, "__index__"):
        raise refusal(f"expected an integer, but got a {type(value).__name__}")
    return operator.index(value)


def _operators(name: str) -> tuple[Callable[..., Integer], Callable[..., Integer]]:
    def apply(left: Any, right: Any) -> Integer:
        if hasattr(right, "register"):  # a tile, whose own operator takes over
            return NotImplemented
        return Integer(current_thread("arithmetic").emit(f"arith.{name}", operand(left), operand(right)))

    return apply, lambda right, left: apply(left, right)


class Integer:
    def __init__(self, value: Operand) -> None:
        self.value = value

    __add__, __radd__ = _operators("addi")
    __sub__, __rsub__ = _operators("subi")
    __mul__, __rmul__ = _operators("muli")
    __floordiv__, __rfloordiv__ = _operators("divui")
    __mod__, __rmod__ = _operators("remui")

    least, greatest = _operators("minsi")[0], _operators("maxsi")[0]

    def __divmod__(self, divisor: Any) -> tuple[Integer, Integer]:
        return self // divisor, self % divisor

    def _unknown(self, *others: Any) -> NoReturn:
        cause = "this integer is known only when the kernel runs, so Python cannot test it or index with it"
        raise refusal(cause, "It takes + - * // %, min and max, and can bound a loop or choose a tile.")

    __bool__ = __index__ = __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _unknown  # type: ignore[assignment]


class Share(NamedTuple):
    pieces: Operand


def share(count: int | Integer) -> Any:
    """`for i in share(n)` goes through this core's part of `range(n)`."""
    return Share(operand(count))


def core() -> Integer:
    """This core's number, counted row by row."""
    return Integer(current_thread("core()").emit("core_index"))
