"""The matrix unit's arithmetic: which mantissa bits it multiplies, and how it adds the products up."""

import functools
from dataclasses import dataclass

import numpy as np

from ttc.hardware import formats
from ttc.hardware.targets import FACE, TILE
from ttc.hardware.values.arrays import once_each
from ttc.hardware.values.quirks import on_matrix_unit

# Each operand's mantissa is split in two. The passes multiply high by high, high by low, low by high and low by low.
LEFT_HIGH_BITS, LEFT_BITS = 6, 10  # SrcB
RIGHT_HIGH_BITS, RIGHT_BITS = 4, 9  # SrcA


@dataclass(frozen=True)
class MatrixUnit:
    passes: int
    accumulates_in_float32: bool

    def left(self, numbers: np.ndarray, device_format: str) -> np.ndarray:
        """The bits of a left operand that some pass reads."""
        return _cut(numbers, device_format, LEFT_BITS if self.passes > 2 else LEFT_HIGH_BITS)

    def right(self, numbers: np.ndarray, device_format: str) -> np.ndarray:
        return _cut(numbers, device_format, RIGHT_BITS if self.passes > 1 else RIGHT_HIGH_BITS)

    def multiply(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The matrix product, as a new array, of operands that came through `left` and `right`."""
        return on_matrix_unit(self._multiply, left, right)

    def _multiply(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        if self.accumulates_in_float32 and self.passes != 3:
            return _matmul(left, right)  # the passes add up to the whole product
        # Numbers beyond float32's range come as float64. Beside them, the order of rounding is of no account.
        return self._pass_by_pass(left, right) if left.dtype == np.float32 else _matmul(left, right)

    def _pass_by_pass(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        left_high, right_high = formats.truncated(left, LEFT_HIGH_BITS), formats.truncated(right, RIGHT_HIGH_BITS)
        pairs = [(a, b) for a in (left_high, left - left_high) for b in (right_high, right - right_high)]
        pairs = pairs[:1] + [(a, b) for a, b in pairs[1 : self.passes] if a.any() and b.any()]
        if self.accumulates_in_float32:
            return functools.reduce(np.add, (_matmul(a, b) for a, b in pairs))
        depth, total = left.shape[-1], np.zeros((), np.float32)
        for tile in range(0, depth, TILE):
            for a, b in pairs:
                for face in range(tile, min(tile + TILE, depth), FACE):  # one step adds a face of products
                    step = _matmul(a[..., face : face + FACE], b[..., face : face + FACE, :])
                    total = formats.computed(np.add(step, total, out=step), "bfloat16")
        return total


def _cut(numbers: np.ndarray, device_format: str, mantissa_bits: int) -> np.ndarray:
    if formats.MANTISSA_BITS[device_format] <= mantissa_bits:
        return numbers
    return once_each(lambda values: formats.truncated(values, mantissa_bits), numbers)


def _matmul(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    left, right = _for_blas(left), _for_blas(right)
    if right.ndim == 2 and left.ndim > 2:  # one large product is faster than one for each batch
        return (left.reshape(-1, left.shape[-1]) @ right).reshape(*left.shape[:-1], -1)
    return np.matmul(left, right)


def _for_blas(operand: np.ndarray) -> np.ndarray:
    """BLAS takes matrices whose rows or columns are dense. For any other, NumPy falls back to a slow loop."""
    strides = operand.strides[-2:]
    return operand if operand.itemsize in strides and min(strides) > 0 else np.ascontiguousarray(operand)
