"""What the lanewise ops of a kernel compute: the formulas of the ttnn calls, on registers of 32 untyped bits."""

from typing import NamedTuple

import numpy as np

from ttc.runtime.devices.sim import functions
from ttc.runtime.devices.sim.arrays import expand
from ttc.runtime.devices.sim.elementwise import BINARY, UNARY
from ttc.runtime.devices.sim.functions import Formula
from ttc.runtime.hardware import formats
from ttc.runtime.hardware.targets import TILE


class TileOp(NamedTuple):
    formula: Formula
    reads: type  # np.float32 or np.int32
    is_arithmetic: bool = False  # it reads denormals as zero, and gives a new array without any

    def __call__(self, *operands: np.ndarray, result_format: str = "float32") -> np.ndarray:
        """The operands of arithmetic must have been flushed."""
        value = self.formula(*[operand.view(self.reads) for operand in operands])
        if value.dtype == bool:
            return value.astype(self.reads)
        return formats.computed(value, result_format) if self.is_arithmetic and value.dtype.kind == "f" else value


def _rows(calls: dict[str, str], reads: type) -> dict[str, TileOp]:
    formulas = UNARY | BINARY
    return {name: TileOp(formulas[f"ttnn.{call}"], reads, reads is np.float32) for name, call in calls.items()}


_FUNCTIONS = "relu exp expm1 log log1p sqrt rsqrt sin cos tanh sigmoid silu erf erfc floor ceil".split()  # noqa: SIM905
_COMPARISONS = "eq", "ne", "lt", "le"
_ON_FLOATS = {
    **{f"{name}_tile": name for name in _FUNCTIONS},
    **{f"{name}_binary_tile": name for name in _COMPARISONS},
    "recip_tile": "reciprocal",
    "add_binary_tile": "add",
    "sub_binary_tile": "subtract",
    "mul_binary_tile": "multiply",
    "power_binary_tile": "pow",
    "binary_max_tile": "maximum",
    "binary_min_tile": "minimum",
}
_ON_INTEGERS = {
    **{f"{name}_int32_tile": name for name in _COMPARISONS},
    **{f"bitwise_{name}_binary_tile": f"bitwise_{name}" for name in ("and", "or", "xor")},
    "add_int_tile": "add",
    "sub_int_tile": "subtract",
    "mul_int_tile": "multiply",
    "binary_max_int32_tile": "maximum",
    "binary_min_int32_tile": "minimum",
    "binary_left_shift_tile": "bitwise_left_shift",
    "binary_right_shift_tile": "bitwise_right_shift",
    "binary_logical_right_shift_tile": "logical_right_shift",
}
TILE_OPS: dict[str, TileOp] = {
    **_rows(_ON_FLOATS, np.float32),
    **_rows(_ON_INTEGERS, np.int32),
    "div_binary_tile": TileOp(np.divide, np.float32, True),
    "gelu_tile": TileOp(functions.gelu, np.float32, True),
    "gelu_tanh_tile": TileOp(functions.gelu_tanh, np.float32, True),
    "typecast_to_int32_tile": TileOp(lambda x: x.astype(np.int32), np.float32),
    "typecast_to_fp32_tile": TileOp(lambda x: x.astype(np.float32), np.int32),
    "round_bf16_tile": TileOp(lambda x: formats.computed(np.array(x, order="C"), "bfloat16"), np.float32),
    "copy_dest_values": TileOp(lambda x: x, np.int32),
    "abs_tile": TileOp(np.abs, np.float32),
    "negative_tile": TileOp(np.negative, np.float32),
    "where_tile": TileOp(functions.select, np.float32),
    "where_int32_tile": TileOp(functions.select, np.int32),
}


def reduce_rows(name: str, width: int, values: np.ndarray) -> np.ndarray:
    """In a kernel's order: tile onto tile, then along the one that is left. The values must have been flushed."""
    rows = expand(values.view(np.float32), (*values.shape[:-1], width))
    if name == "row_max":
        return np.maximum.reduce(rows, -1, keepdims=True)
    if padding := -width % TILE:
        rows = np.concatenate([rows, np.full((*rows.shape[:-1], padding), -0.0, np.float32)], -1)
    lanes = np.add.reduce(np.ascontiguousarray(rows).reshape(*rows.shape[:-1], -1, TILE), -2)
    return formats.computed(np.add.reduce(lanes, -1, keepdims=True), "float32")


def packed(register: np.ndarray, device_format: str) -> np.ndarray:
    if device_format == "int32":
        return register.view(np.int32)
    return formats.stored(register.view(np.float32), device_format)
