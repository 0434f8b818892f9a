"""Math on tiles of 32 x 32, in int32 or else in float32, whatever floats their buffers hold."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any, NoReturn

from ttc.dialects.ttkernel import Operand
from ttc.frontends.kernels.integers import Integer, operand
from ttc.frontends.kernels.tracing import Thread, current_thread, refusal
from ttc.hardware.arithmetic import FUNCTIONS
from ttc.hardware.targets import TILE
from ttc.passes.kernels.blocks.lanes import bits_of

_MOST_TILES = 1 << 19  # along a dimension, so that float32 holds the number of each row and column


def _compute() -> Thread:
    return current_thread("math on a tile, or a name for one,", "compute")


def register_of(value: Any, is_integer: bool = False) -> int:
    """A number takes the type that is asked for, and a tile must have it."""
    if isinstance(value, Tile):
        if value.is_integer != is_integer:
            given, wanted = ("floats", "integers")[:: -1 if value.is_integer else 1]
            raise refusal(
                f"expected a tile of {wanted}, but got one of {given}", "Convert it with to_float() or to_int()."
            )
        return value.register()
    if isinstance(value, Integer):
        filled = _compute().tile("fill_tile", value.value)
        return filled if is_integer else _compute().tile("typecast_to_fp32_tile", filled)
    if not isinstance(value, numbers.Integral if is_integer else numbers.Real):
        raise refusal(
            f"expected a tile or {'an integer' if is_integer else 'a number'}, but got a {type(value).__name__}"
        )
    return _compute().tile("fill_tile", bits_of(value, "int32" if is_integer else "float32"))  # type: ignore[arg-type]


def _are_integers(*values: Any) -> bool:
    return next((value.is_integer for value in values if isinstance(value, Tile)), False)


def _apply(function: str, *values: Any) -> Register:
    """By its name in the table of functions."""
    is_integer = _are_integers(*values)
    if not (tile := FUNCTIONS[function].on_integers if is_integer else FUNCTIONS[function].on_floats):
        kind, other = ("floats", "to_float") if is_integer else ("integers", "to_int")
        raise refusal(f"{function} is for tiles of {kind}", f"Convert with {other}().")
    return Register(_compute().tile(tile.name, *(register_of(value, is_integer) for value in values)), is_integer)


def _both_ways(function: Callable[[Any, Any], Tile]) -> tuple[Callable[..., Tile], Callable[..., Tile]]:
    return function, lambda right, left: function(left, right)


def _operators(name: str) -> tuple[Callable[..., Tile], Callable[..., Tile]]:
    return _both_ways(lambda left, right: _apply(name, left, right))


def _divide(a: Any, b: Any) -> Tile:
    if _are_integers(a, b):
        raise refusal("/ is for tiles of floats", "Use //, or convert with to_float().")
    return _apply("div", a, b)


def _modulo(a: Any, b: Any) -> Tile:
    """With the sign of `b`, as in Python."""
    if not _are_integers(a, b):
        raise refusal("// and % are for tiles of integers", "Convert with to_int().")
    rest = _apply("fmod", a, b)
    return where((rest != 0) & ((rest ^ b) < 0), rest + b, rest)


class Tile:
    """Of float32 or of int32. A comparison gives 1 in that type where it holds, and 0 elsewhere."""

    is_integer = False

    def register(self) -> int:
        """The DST register that holds it."""
        raise NotImplementedError

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("subtract")
    __mul__, __rmul__ = _operators("multiply")
    __pow__, __rpow__ = _operators("pow")
    __truediv__, __rtruediv__ = _both_ways(_divide)
    __mod__, __rmod__ = _both_ways(_modulo)
    __floordiv__, __rfloordiv__ = _both_ways(lambda a, b: _apply("div", a - _modulo(a, b), b))
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__ = _operators("bitwise_right_shift")
    __lt__, __gt__ = _operators("lt")
    __le__, __ge__ = _operators("le")
    __eq__, __ne__ = _operators("eq")[0], _operators("ne")[0]  # type: ignore[assignment]

    def __neg__(self) -> Tile:
        return 0 - self if self.is_integer else _apply("neg", self)

    def __abs__(self) -> Tile:
        return maximum(self, -self) if self.is_integer else _apply("abs", self)

    def __matmul__(self, other: Any) -> Tile:
        if not isinstance(self, Buffered) or not isinstance(other, Buffered):
            raise refusal(
                "the matrix unit reads its operands from buffers", "Write `a.pop() @ b.pop()` or `a[i] @ b[j]`."
            )
        return Product(self, other)

    def __bool__(self) -> NoReturn:
        raise refusal("Python cannot test a tile", "Choose between values with where().")


class Register(Tile):
    def __init__(self, number: int, is_integer: bool = False) -> None:
        self._number, self._pushes, self.is_integer = number, _compute().pushes, is_integer

    def register(self) -> int:
        if self._pushes != _compute().pushes:
            raise refusal("this tile was lost at a push, which empties DST", "Push it into a buffer of its own.")
        _compute().reads.append(self)
        return self._number


class Buffered(Tile):
    """A tile that is still in its buffer."""

    def __init__(self, buffer: int, index: Operand, is_integer: bool) -> None:
        self.buffer, self.index, self.is_integer = buffer, index, is_integer

    def register(self) -> int:
        return _compute().tile("copy_tile", self.buffer, self.index)


class Product(Tile):
    """Not yet computed, so that `total += a @ b` can accumulate in place."""

    def __init__(self, left: Buffered, right: Buffered) -> None:
        self._operands = left.buffer, right.buffer, left.index, right.index

    def register(self) -> int:
        return self.add_to(register_of(0))

    def add_to(self, register: int) -> int:
        _compute().emit("matmul_tiles", *self._operands, register)
        return register


def full(value: Any) -> Tile:
    """Of floats, but for an integer that only a core knows."""
    return Register(register_of(value, isinstance(value, Integer)), isinstance(value, Integer))


def to_float(tile: Tile) -> Tile:
    return Register(_compute().tile("typecast_to_fp32_tile", tile.register())) if _are_integers(tile) else full(tile)


def to_int(tile: Tile | int) -> Tile:
    """Floats are cut towards zero."""
    if isinstance(tile, Tile) and not tile.is_integer:
        return Register(_compute().tile("typecast_to_int32_tile", tile.register()), True)
    return Register(register_of(tile, True), True)


def _numbers(index: Any, shape: tuple[int, int], steps: tuple[int, int]) -> Tile:
    return to_float(Register(_compute().tile("iota_tile", operand(index), attributes=(shape, (0,), steps)), True))


def column_numbers(index: Any) -> Tile:
    """The column of each element, in column `index` of tiles: for masking a tensor's padding."""
    return _numbers(index, (TILE, _MOST_TILES * TILE), (0, 1))


def row_numbers(index: Any) -> Tile:
    return _numbers(index, (_MOST_TILES * TILE, TILE), (1, 0))


def where(test: Tile, if_true: Tile | float, if_false: Tile | float) -> Tile:
    is_integer, name = _are_integers(if_true, if_false), "where_int32_tile" if _are_integers(test) else "where_tile"
    registers = register_of(test, _are_integers(test)), *(register_of(x, is_integer) for x in (if_true, if_false))
    return Register(_compute().tile(name, *registers), is_integer)


def _extreme(name: str, of_indices: Callable[[Any, Any], Integer]) -> Callable[[Any, Any], Any]:
    def extreme(a: Any, b: Any) -> Any:
        is_index = not any(isinstance(x, Tile) for x in (a, b)) and any(isinstance(x, Integer) for x in (a, b))
        return of_indices(a, b) if is_index else _apply(name, a, b)

    return extreme


maximum, minimum = _extreme("maximum", Integer.greatest), _extreme("minimum", Integer.least)


def _reduce(name: str, tile: Tile) -> Tile:
    column, spread = Register(_compute().tile("copy_dest_values", register_of(tile))), full(0)
    _compute().emit(name, column.register())
    _compute().emit("sfpu_add_bcast_col", spread.register(), column.register())
    return spread


def row_sum(tile: Tile) -> Tile:
    """Each row's sum, in all its columns."""
    return _reduce("sfpu_reduce_row_sum", tile)


def row_max(tile: Tile) -> Tile:
    return _reduce("sfpu_reduce_row_max", tile)


def _function(name: str) -> Callable[[Tile], Tile]:
    return lambda tile: _apply(name, tile)


exp, log, sqrt, rsqrt, sin, cos = map(_function, ("exp", "log", "sqrt", "rsqrt", "sin", "cos"))
relu, gelu, silu, sigmoid, tanh, erf = map(_function, ("relu", "gelu", "silu", "sigmoid", "tanh", "erf"))
