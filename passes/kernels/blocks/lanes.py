"""TTIR's elementwise ops as tile ops. A boolean is the integer 0 or 1, and bfloat16 is rounded after each op."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ttc.dialects import ttir
from ttc.dialects.ttkernel import ThreadBuilder
from ttc.hardware import dtypes, formats
from ttc.hardware.arithmetic import FUNCTIONS
from ttc.hardware.kernels.tile_math import LOOSE_PRODUCT
from ttc.passes.kernels.blocks.arrays import FORMATS, Unsupported

_FUNCTIONS = {f"ttir.{row.ttir or name}": name for name, row in FUNCTIONS.items()}
_MIRRORED = {"gt": "lt", "ge": "le"}
_SIGN = -(1 << 31)
BIT_OF_ONE = 29  # it is set in 1.0


def bits_of(value: float, dtype: str) -> int:
    """A number in a register, as the signed integer with its bits."""
    if not dtypes.is_float(dtype):
        return (int(value) + (1 << 31)) % (1 << 32) - (1 << 31)
    with np.errstate(over="ignore"):
        return int(formats.stored(np.array([value], np.float32), dtype).view(np.int32)[0])


def function_name(op_name: str) -> str:
    return _FUNCTIONS.get(op_name, op_name)


def keeps_bits(op: Any) -> bool:
    """Whether it is a conversion that leaves its register as it is."""
    if not isinstance(op, ttir.Conversion) or not {op.dtype, op.input.dtype} <= set(FORMATS):
        return False
    is_alike = dtypes.is_float(op.dtype) == dtypes.is_float(op.input.dtype) and op.dtype not in ("bool", "bfloat16")
    return is_alike or not isinstance(op, ttir.Typecast)


def check_lanes(op: Any) -> None:
    Lanes(_DryRun()).apply(op, [0] * len(op.operands))


def has_lanes(op: Any) -> bool:
    try:
        check_lanes(op)
    except Unsupported:
        return False
    return True


class _DryRun(ThreadBuilder):
    def __init__(self) -> None:
        pass

    def tile(self, name: str, *operands: Any, attributes: Any = ()) -> int:
        return 0


class Lanes:
    """Takes and gives registers."""

    def __init__(self, thread: ThreadBuilder) -> None:
        self._tile = thread.tile

    def number(self, value: float, dtype: str) -> int:
        return self._tile("fill_tile", bits_of(value, dtype))

    def apply(self, op: Any, operands: Sequence[int]) -> int:
        if not isinstance(op, ttir.Elementwise):
            raise Unsupported(f"a kernel cannot have '{op.name}'")
        for dtype in {x.dtype for x in (op, *op.operands)} - set(FORMATS):
            raise Unsupported(f"a kernel has no {dtype}", remedy=f"Use {', '.join(FORMATS)}.")
        if isinstance(op, ttir.Conversion):
            return self._converted(op, operands[0])
        if isinstance(op, ttir.Where):
            return self._tile("where_int32_tile", *operands)
        name, dtype = function_name(op.name), op.operands[0].dtype
        if isinstance(op, ttir.Comparison):
            return self._compared(name, dtype, *operands)
        value = self._function(name, dtype, operands)
        return value if op.dtype != "bfloat16" or FUNCTIONS[name].is_exact else self._tile("round_bf16_tile", value)

    def _plain(self, name: str, dtype: str, *operands: int) -> int:
        row = FUNCTIONS.get(name)
        if not (tile := row and (row.on_floats if dtypes.is_float(dtype) else row.on_integers)):
            raise Unsupported(f"a kernel has no {name} of {dtype}")
        return self._tile(tile.name, *operands)

    def _signed(self, value: int, dtype: str) -> int:
        """In the same order."""
        return self._plain("bitwise_xor", dtype, value, self.number(_SIGN, dtype)) if dtype == "uint32" else value

    def _compared(self, name: str, dtype: str, a: int, b: int) -> int:
        if name in _MIRRORED:
            name, a, b = _MIRRORED[name], b, a
        truth = self._plain(name, dtype, self._signed(a, dtype), self._signed(b, dtype))
        if not dtypes.is_float(dtype):
            return truth
        return self._plain("logical_right_shift", "int32", truth, self.number(BIT_OF_ONE, "int32"))

    def _function(self, name: str, dtype: str, operands: Sequence[int]) -> int:
        x, is_float = operands[0], dtypes.is_float(dtype)
        match name:
            case "logical_not" | "bitwise_not":
                return self._plain("bitwise_xor", dtype, x, self.number(1 if dtype == "bool" else -1, dtype))
            case "logical_and" | "logical_or" | "logical_xor":
                return self._plain(name.replace("logical", "bitwise"), dtype, *operands)
            case "multiply" if is_float:
                return self._tile(LOOSE_PRODUCT, *operands)
            case "isfinite":
                return self._compared("lt", dtype, self._plain("abs", dtype, x), self.number(np.inf, dtype))
            case "maximum" | "minimum":
                return self._signed(self._plain(name, dtype, *(self._signed(each, dtype) for each in operands)), dtype)
            case "neg" | "abs" if not is_float:
                negated = self._plain("subtract", dtype, self.number(0, dtype), x)
                return negated if name == "neg" else self._plain("maximum", dtype, x, negated)
            case "div" | "fmod" if dtype == "uint32":
                raise Unsupported("a kernel cannot divide uint32")
            case "div" | "fmod" if not is_float:  # for a divisor of zero, as on the CPU; the library gives leftovers
                result = self._plain(name, dtype, *operands)
                return self._tile(
                    "where_int32_tile", operands[1], result, self.number(-1, dtype) if name == "div" else x
                )
        return self._plain(name, dtype, *operands)

    def _converted(self, op: ttir.Conversion, x: int) -> int:
        source, result = op.input.dtype, op.dtype
        if keeps_bits(op):
            return x
        if result == "bool":
            return self._compared("ne", source, x, self.number(0, source))
        if dtypes.is_float(source) != dtypes.is_float(result):
            if "uint32" in (source, result):
                raise Unsupported(f"a kernel cannot convert {source} to {result}", remedy="Go through int32.")
            x = self._to_integer(x) if result == "int32" else self._tile("typecast_to_fp32_tile", x)
        return self._tile("round_bf16_tile", x) if result == "bfloat16" and source != "bool" else x

    def _to_integer(self, x: int) -> int:
        """The library's cast makes a large number of a NaN."""
        is_number = self._plain("eq", "float32", x, x)
        return self._tile(
            "where_int32_tile", is_number, self._tile("typecast_to_int32_tile", x), self.number(0, "int32")
        )
