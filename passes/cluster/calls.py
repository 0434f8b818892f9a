"""Each elementwise call as tile ops that give the same bits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ttc.dialects import ttnn
from ttc.dialects.kit import Op, Tensor
from ttc.hardware.arithmetic import FUNCTIONS
from ttc.hardware.kernels.ir import FORMATS
from ttc.hardware.kernels.streams import Term
from ttc.hardware.tensors import DRAM, is_view
from ttc.passes.kernels.blocks.lanes import bits_of

_MIRRORED = {"gt": "lt", "ge": "le"}
_INTEGER_TESTS = {f"{name}_int32_tile" for name in ("eq", "ne", "lt", "le")}
_LOGICAL = {f"logical_{name}": f"bitwise_{name}" for name in ("and", "or", "xor")}
_COMPOSED = (ttnn.Typecast, ttnn.Clamp, ttnn.LogicalNot, ttnn.IsFinite, ttnn.BitwiseNot, ttnn.Neg, ttnn.Abs, ttnn.Relu)


def _tile_op(function: str, dtype: str) -> str:
    tile = FUNCTIONS[function].on_integers if dtype == "int32" else FUNCTIONS[function].on_floats
    return tile.name if tile else ""


def is_plain(tensor: Tensor) -> bool:
    _, dtype, layout, memory = tensor.spec
    return dtype in FORMATS and layout == "tile" and memory == DRAM


def is_plain_view(op: Any) -> bool:
    return isinstance(op, ttnn.Reshape) and is_plain(op) and is_view(op.input_tensor.spec, op.shape)


def can_fuse(op: Op) -> bool:
    if not isinstance(op, ttnn.Elementwise) or not all(map(is_plain, (op, *op.operands))):
        return False
    name = op.record().function_name
    return isinstance(op, _COMPOSED) or name in _MIRRORED or name in _LOGICAL or bool(_tile_op(name, op.dtype))


def reduces_rows(op: Op) -> bool:
    """Whether it is a sum, mean or maximum of floats along each row."""
    if not isinstance(op, ttnn.Sum | ttnn.Mean | ttnn.Max) or not is_plain(op) or not is_plain(op.input_tensor):
        return False
    shape = op.input_tensor.shape
    return op.shape == (*shape[:-1], 1) != shape and op.dtype != "int32"


class Terms:
    """A growing formula, which holds each term once."""

    def __init__(self) -> None:
        self.numbers: dict[Term, int] = {}

    def add(self, name: str, terms: Sequence[int] = (), *detail: Any) -> int:
        return self.numbers.setdefault(Term(name, tuple(terms), detail), len(self.numbers))

    def constant(self, value: float, dtype: str) -> int:
        return self.add("bits", (), bits_of(value, dtype))

    def call(self, op: Any, operands: list[int], *, is_rounded: bool = True) -> int:
        """A bfloat16 result is rounded, just as if it had been stored. A cast always is."""
        if isinstance(op, ttnn.Reduction):
            return self._reduction(op, operands[0])
        if isinstance(op, ttnn.Typecast):
            return self._cast(op, operands[0])
        for name in getattr(op, "input_tensor_a_activations", None) or ():
            operands[0] = self.rounded(self._activation(name, operands[0], op.dtype), op.dtype)
        function = op.record().function_name
        value = self._unrounded(op, function, operands)
        for name in getattr(op, "activations", None) or ():
            value = self._activation(name, value, op.dtype)
        return self.rounded(value, op.dtype) if is_rounded and not FUNCTIONS[function].is_exact else value

    def _reduction(self, op: ttnn.Reduction, value: int) -> int:
        if isinstance(op, ttnn.Max):
            return self.add("row_max", [value])
        total = self.add("row_sum", [value])
        if isinstance(op, ttnn.Mean):
            total = self.add("div_binary_tile", [total, self.constant(op.input_tensor.shape[-1], "float32")])
        return total

    def is_negative(self, value: int, dtype: str) -> int:
        """Of an integer, as 0 and 1 in `dtype`."""
        return self._as_one(self.add("binary_logical_right_shift_tile", [value, self.constant(31, "int32")]), dtype)

    def _as_one(self, bit: int, dtype: str) -> int:
        negated = self.add("sub_int_tile", [self.constant(0, "int32"), bit])
        return self.add("bitwise_and_binary_tile", [negated, self.constant(1, dtype)])

    def rounded(self, value: int, dtype: str) -> int:
        return self.add("round_bf16_tile", [value]) if dtype == "bfloat16" else value

    def _activation(self, name: str, value: int, dtype: str) -> int:
        if dtype == "int32":
            return self.add("binary_max_int32_tile", [value, self.constant(0, dtype)])
        return self.add(_tile_op(name, dtype), [value])

    def _cast(self, op: ttnn.Typecast, value: int) -> int:
        source = op.input_tensor.dtype
        if isinstance(op, ttnn.Bitcast) or source == op.dtype:
            return value
        if op.dtype == "int32":
            return self.add("typecast_to_int32_tile", [value])
        if source == "int32" and list(self.numbers)[value].name in _INTEGER_TESTS:
            return self._as_one(value, op.dtype)
        return self.rounded(self.add("typecast_to_fp32_tile", [value]) if source == "int32" else value, op.dtype)

    def _unrounded(self, op: Any, function: str, operands: list[int]) -> int:
        def apply(name: str, *terms: int) -> int:
            return self.add(_tile_op(name, op.dtype), terms)

        def number(value: float) -> int:
            return self.constant(value, op.dtype)

        match op:  # a quotient of two bfloat16 lies too far from a tie for the inverse's error to change its rounding
            case ttnn.Div(_, int() | float() as divisor) if (
                op.dtype == "bfloat16" and 2.0**-100 < abs(divisor) < 2.0**100
            ):
                stored = np.int32(bits_of(divisor, op.dtype)).view(np.float32)
                return apply("multiply", operands[0], self.constant(1 / float(stored), "float32"))
        if _tile_op(function, op.dtype):
            return apply(function, *operands)
        if function in _MIRRORED:
            return apply(_MIRRORED[function], *operands[::-1])
        if function in _LOGICAL:
            return self.add(_tile_op(_LOGICAL[function], "int32"), [apply("ne", each, number(0)) for each in operands])
        x = operands[0]
        match op:
            case ttnn.Clamp(_, low, high):
                return apply("minimum", apply("maximum", x, number(low)), number(high))
            case ttnn.LogicalNot():
                return apply("eq", x, number(0))
            case ttnn.IsFinite():
                return apply("lt", apply("abs", x), number(np.inf))
            case ttnn.BitwiseNot():
                return apply("bitwise_xor", x, number(-1))
            case ttnn.Relu():
                return apply("maximum", x, number(0))
        negated = apply("subtract", number(0), x)
        return negated if isinstance(op, ttnn.Neg) else apply("maximum", x, negated)
