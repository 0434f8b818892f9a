"""Where the real ttnn parts from the formulas by more than rounding, as seen on ttsim.

The simulator copies each fault, so that a program which lacks its remedy is as wrong there as on a chip. What the chip
leaves to chance is NaN here. Each function costs one look at its operands unless they hold such a value.
"""

import functools

import numpy as np

from ttc.hardware import formats
from ttc.hardware.values import formulas
from ttc.hardware.values.formulas import Formula

LARGEST_ANGLE = 2.0**19
LARGEST_SIGNED_EXPONENT = 32767  # the parity of an exponent is found in 16 bits
LARGEST_EXPONENT = 2.0**100
LARGEST_QUOTIENT = 2.0**23
_INFINITY, _NAN = 2.0**128, 1.5 * 2.0**128  # their bits, read as those of any other number
# The rough gelu is x / 2 plus a line in |x|, from a table of float16.
_GELU_KNOTS = np.array([0.5, 1, 1.5, 2, 3], np.float32)
_GELU_SLOPES = np.array([0.1928, 0.4939, 0.6188, 0.6099, 0.5402, 0.5], np.float16)
_GELU_OFFSETS = np.array([-0.00010443, -0.1604, -0.2795, -0.2635, -0.1194, 0], np.float16)
_EXP_BIAS = 32500.818359375  # 127 * 256, less what evens out the error


def has_nan(x: np.ndarray) -> bool:
    return x.dtype.kind == "f" and bool(np.isnan(x.max(initial=0)))


def packed(x: np.ndarray) -> np.ndarray:
    """The packer writes a NaN of bfloat16 as an infinity."""
    return np.where(np.isnan(x), np.float32(np.inf), x) if has_nan(x) else x


def _as_large_numbers(x: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(x), x.astype(np.float64), np.copysign(np.where(np.isnan(x), _NAN, _INFINITY), x))


def on_matrix_unit(formula: Formula, *operands: np.ndarray) -> np.ndarray:
    """It knows neither NaN nor infinity, so inf - inf is 0, and a quarter of inf is finite."""
    result = formula(*operands)
    if np.isfinite(result).all():
        return result
    return np.asarray(formula(*map(_as_large_numbers, operands))).astype(np.float32)


def ranked(x: np.ndarray, winner: float) -> np.ndarray:
    """Floats are ordered by their bits, so a NaN lies beyond the infinity of its sign, and loses at the other end."""
    return np.where(np.isnan(x) & (np.signbit(x) != (winner < 0)), np.float32(-winner), x) if has_nan(x) else x


def _extreme(formula: Formula, winner: float, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    result = formula(a, b)
    if not has_nan(result):
        return result
    return np.where(np.isnan(a) & np.isnan(b), result, formula(ranked(a, winner), ranked(b, winner)))


def _nan_gives(value: float, formula: Formula, x: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(x), np.float32(value), formula(x)) if has_nan(x) else formula(x)


def _of_angle(formula: Formula, x: np.ndarray) -> np.ndarray:
    return formula(np.where(np.abs(x) > LARGEST_ANGLE, np.float32(np.nan), x))


def _sign(x: np.ndarray) -> np.ndarray:
    return np.copysign(x != 0, x, dtype=np.float32)


def _gelu(x: np.ndarray) -> np.ndarray:
    return formulas.gelu(np.maximum(x, np.finfo(np.float32).min))


def rough_gelu(x: np.ndarray) -> np.ndarray:
    """Up to 0.025 off. Its result is cut, not rounded, to the accumulator's 16 bits."""
    size = np.abs(x)
    piece = sum((size >= knot).view(np.uint8) for knot in _GELU_KNOTS)
    line = size * _GELU_SLOPES.astype(np.float32)[piece] + _GELU_OFFSETS.astype(np.float32)[piece]
    return formats.truncated(x / 2 + line, formats.MANTISSA_BITS["bfloat16"])


def rough_exp(x: np.ndarray) -> np.ndarray:
    """Schraudolph's method, for x up to 0: a line in x gives a float's exponent and 8 more bits. Up to 3% off."""
    scaled = np.maximum(x * np.float32(256 / np.log(2)) + np.float32(_EXP_BIAS), 0)
    return np.where(np.isnan(x), x, (np.rint(scaled).astype(np.uint32) << 15).view(np.float32))


def _erfc(x: np.ndarray) -> np.ndarray:
    return formulas.special("erfc")(np.clip(ranked(x, -np.inf), -5, 5))


def _fmod(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.dtype.kind != "f":
        return formulas.fmod(a, b)
    return np.where((np.abs(a / b) < LARGEST_QUOTIENT) & np.isfinite(b), np.fmod(a, b), np.float32(np.nan))


def _power(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    result = formulas.power(a if np.isfinite(a).all() else _as_large_numbers(a), b).astype(np.float32, copy=False)
    if np.abs(b).max() <= LARGEST_SIGNED_EXPONENT:
        return result
    return np.where(np.abs(b) <= np.where(a < 0, LARGEST_SIGNED_EXPONENT, LARGEST_EXPONENT), result, np.float32(np.nan))


def _multiply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    product = a * b
    return np.where((a == 0) | (b == 0), np.float32(0), product) if has_nan(product) else product


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """By the reciprocal, which is zero for a NaN and for the largest numbers."""
    is_plain = np.abs(b) <= 2.0**126
    return a / (b if is_plain.all() else np.where(is_plain, b, np.copysign(np.float32(np.inf), b)))


# By the names of `hardware/arithmetic.py`. The first table holds for a call, and for the same function in a kernel.
LIBRARY: dict[str, Formula] = {
    "maximum": functools.partial(_extreme, formulas.maximum, np.inf),
    "minimum": functools.partial(_extreme, formulas.minimum, -np.inf),
    "relu": lambda x: formulas.relu(ranked(x, np.inf)),
    "clamp": lambda x, low, high: np.clip(ranked(ranked(x, np.inf), -np.inf), low, high),
    "sign": _sign,
    "reciprocal": functools.partial(_nan_gives, 0, np.reciprocal),
    "sigmoid": functools.partial(_nan_gives, 0, formulas.sigmoid),
    "erf": functools.partial(_nan_gives, 1, formulas.special("erf")),
    "erfc": _erfc,
    "sin": functools.partial(_of_angle, np.sin),
    "cos": functools.partial(_of_angle, np.cos),
    "tan": functools.partial(_of_angle, np.tan),
    "fmod": _fmod,
    "pow": _power,
}
IN_BFLOAT16: dict[str, Formula] = LIBRARY | {
    "add": functools.partial(on_matrix_unit, np.add),
    "subtract": functools.partial(on_matrix_unit, np.subtract),
    "multiply": _multiply,
    "div": _divide,
    "gelu": _gelu,
    "tanh": functools.partial(_nan_gives, 1, np.tanh),
}
