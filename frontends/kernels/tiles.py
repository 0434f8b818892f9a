"""Math on tiles of 32 x 32, in float32 whatever their buffers hold."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any, NoReturn

from ttc.dialects.ttkernel import Operand
from ttc.frontends.kernels.integers import operand
from ttc.frontends.kernels.tracing import Thread, current_thread, refusal
from ttc.hardware.targets import TILE
from ttc.passes.kernels.blocks.lanes import bits_of

_MOST_TILES = 1 << 19  # along a dimension, so that float32 holds the number of each row and column


def _compute() -> Thread:
    return current_thread("math on a tile, or a name for one,", "compute")


def register_of(value: Any) -> int:
    if isinstance(value, Tile):
        return value.register()
    if not isinstance(value, numbers.Real):
        raise refusal(f"expected a tile or a number, but got a {type(value).__name__}")
    return _compute().tile("fill_tile", bits_of(float(value), "float32"))


def _apply(name: str, *values: Any) -> Register:
    return Register(_compute().tile(name, *map(register_of, values)))


def _operators(name: str) -> tuple[Callable[..., Register], Callable[..., Register]]:
    return lambda left, right: _apply(name, left, right), lambda right, left: _apply(name, left, right)


class Tile:
    """A comparison gives 1.0 where it holds, and 0.0 elsewhere."""

    def register(self) -> int:
        """The DST register that holds it."""
        raise NotImplementedError

    __add__, __radd__ = _operators("add_binary_tile")
    __sub__, __rsub__ = _operators("sub_binary_tile")
    __mul__, __rmul__ = _operators("mul_binary_tile")
    __truediv__, __rtruediv__ = _operators("div_binary_tile")
    __pow__, __rpow__ = _operators("power_binary_tile")
    __lt__, __gt__ = _operators("lt_binary_tile")
    __le__, __ge__ = _operators("le_binary_tile")
    __eq__, __ne__ = _operators("eq_binary_tile")[0], _operators("ne_binary_tile")[0]  # type: ignore[assignment]

    def __neg__(self) -> Tile:
        return _apply("negative_tile", self)

    def __abs__(self) -> Tile:
        return _apply("abs_tile", self)

    def __matmul__(self, other: Any) -> Tile:
        if not isinstance(self, Buffered) or not isinstance(other, Buffered):
            raise refusal(
                "the matrix unit reads its operands from buffers", "Write `a.pop() @ b.pop()` or `a[i] @ b[j]`."
            )
        return Product(self, other)

    def __bool__(self) -> NoReturn:
        raise refusal("Python cannot test a tile", "Choose between values with where().")


class Register(Tile):
    def __init__(self, number: int) -> None:
        self._number, self._pushes = number, _compute().pushes

    def register(self) -> int:
        if self._pushes != _compute().pushes:
            raise refusal("this tile was lost at a push, which empties DST", "Push it into a buffer of its own.")
        _compute().reads.append(self)
        return self._number


class Buffered(Tile):
    """A tile that is still in its buffer."""

    def __init__(self, buffer: int, index: Operand) -> None:
        self.buffer, self.index = buffer, index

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


def full(value: float) -> Tile:
    return Register(register_of(value))


def _numbers(index: Any, shape: tuple[int, int], steps: tuple[int, int]) -> Tile:
    ramp = _compute().tile("iota_tile", operand(index), attributes=(shape, (0,), steps))
    return _apply("typecast_to_fp32_tile", Register(ramp))


def column_numbers(index: Any) -> Tile:
    """The column of each element, in column `index` of tiles: for masking a tensor's padding."""
    return _numbers(index, (TILE, _MOST_TILES * TILE), (0, 1))


def row_numbers(index: Any) -> Tile:
    return _numbers(index, (_MOST_TILES * TILE, TILE), (1, 0))


def where(test: Tile, if_true: Tile | float, if_false: Tile | float) -> Tile:
    return _apply("where_tile", test, if_true, if_false)


def maximum(a: Tile | float, b: Tile | float) -> Tile:
    return _apply("binary_max_tile", a, b)


def minimum(a: Tile | float, b: Tile | float) -> Tile:
    return _apply("binary_min_tile", a, b)


def _reduce(name: str, tile: Tile) -> Tile:
    column, spread = _apply("copy_dest_values", tile), full(0)
    _compute().emit(name, column.register())
    _compute().emit("sfpu_add_bcast_col", spread.register(), column.register())
    return spread


def row_sum(tile: Tile) -> Tile:
    """Each row's sum, in all its columns."""
    return _reduce("sfpu_reduce_row_sum", tile)


def row_max(tile: Tile) -> Tile:
    return _reduce("sfpu_reduce_row_max", tile)


def _function(name: str) -> Callable[[Tile], Tile]:
    return lambda tile: _apply(f"{name}_tile", tile)


exp, log, sqrt, rsqrt, sin, cos = map(_function, ("exp", "log", "sqrt", "rsqrt", "sin", "cos"))
relu, gelu, silu, sigmoid, tanh, erf = map(_function, ("relu", "gelu", "silu", "sigmoid", "tanh", "erf"))
