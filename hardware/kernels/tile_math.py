"""What the lanewise ops of a kernel compute: the formulas of the ttnn calls, on registers of 32 untyped bits."""

import functools
from typing import NamedTuple

import numpy as np

from ttc.hardware import formats
from ttc.hardware.arithmetic import BINARY, FUNCTIONS, UNARY, Tile
from ttc.hardware.targets import TILE
from ttc.hardware.values import quirks
from ttc.hardware.values.arrays import expand
from ttc.hardware.values.formulas import Formula, truncating_divide

FROM_BITS, TO_BITS = "from_bf16_bits_tile", "to_bf16_bits_tile"
# It stays in the vector unit, where a sum may take it unrounded. `mul_binary_tile` goes through DST to prevent that.
LOOSE_PRODUCT = "mul_loose_tile"
_KEEPING_BITS = ("abs", "neg", "where")


class TileOp(NamedTuple):
    """Lane by lane, from DST registers to one. Comparisons give 0 and 1 in their operands' format."""

    formula: Formula
    reads: type  # np.float32 or np.int32
    instructions: int = 6
    operands: int = 1
    is_arithmetic: bool = False  # it reads denormals as zero, and gives a new array without any

    def __call__(self, *operands: np.ndarray, result_format: str = "float32") -> np.ndarray:
        """The operands of arithmetic must have been flushed."""
        value = self.formula(*[operand.view(self.reads) for operand in operands])
        if value.dtype == bool:
            return value.astype(self.reads)
        return formats.computed(value, result_format) if self.is_arithmetic and value.dtype.kind == "f" else value


def _with_plain_nan(formula: Formula, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    value = formula(a, b)
    return np.where(np.isnan(value), np.float32(np.nan), value) if quirks.has_nan(value) else value


def _formula(name: str, tile: Tile) -> Formula:
    """The library's functions have their faults in a kernel too. Our own extremes give a NaN without a sign."""
    exact = FUNCTIONS[name].formula
    if tile is FUNCTIONS[name].on_integers and name in ("div", "fmod"):
        return truncating_divide if name == "div" else exact
    if tile.header:
        return quirks.LIBRARY.get(name, exact)
    return functools.partial(_with_plain_nan, exact) if name in ("maximum", "minimum") else exact


TILE_OPS = {
    tile.name: TileOp(
        _formula(name, tile),
        reads,
        tile.instructions or function.instructions,
        1 if name in UNARY else 2 if name in BINARY else 3,
        reads is np.float32 and name not in _KEEPING_BITS,
    )
    for name, function in FUNCTIONS.items()
    for tile, reads in ((function.on_floats, np.float32), (function.on_integers, np.int32))
    if tile
} | {
    "typecast_to_int32_tile": TileOp(lambda x: x.astype(np.int32), np.float32),
    "typecast_to_fp32_tile": TileOp(lambda x: x.astype(np.float32), np.int32),
    "round_bf16_tile": TileOp(lambda x: formats.computed(np.array(x, order="C"), "bfloat16"), np.float32),
    LOOSE_PRODUCT: TileOp(np.multiply, np.float32, FUNCTIONS["multiply"].instructions, 2, is_arithmetic=True),
    "copy_dest_values": TileOp(lambda x: x, np.int32, instructions=1),
    # They change no value: see `Kernel.moves_bits`.
    **dict.fromkeys((FROM_BITS, TO_BITS), TileOp(lambda x: x, np.float32, instructions=2)),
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
