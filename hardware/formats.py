"""Rounding to the device's number formats. The values of every float format are carried as float32."""

import ml_dtypes
import numpy as np

from ttc.hardware.tensors import round_up

FLOAT32_MANTISSA_BITS = 23
BLOCK_FLOAT_GROUP = 16  # neighbours in a row that share one exponent
BLOCK_FLOAT_MAGNITUDE_BITS = {"bfloat8_b": 7, "bfloat4_b": 3}  # the leading bit included
MANTISSA_BITS = {"float32": FLOAT32_MANTISSA_BITS, "bfloat16": 7, "bfloat8_b": 6, "bfloat4_b": 2}

CACHED_ELEMENTS = 1 << 15  # passes over this many values, and a few temporaries, stay in a host core's cache
_FEW_ELEMENTS = 1 << 12  # below this, the number of NumPy calls matters more than their speed
_SMALLEST_NORMAL = np.finfo(np.float32).smallest_normal
_JUST_BELOW_ONE = np.nextafter(np.float32(1), np.float32(0))


def stored(values: np.ndarray, device_format: str) -> np.ndarray:
    """`values` as the host packs them. They are not written to, and what the format can hold keeps its bits."""
    if device_format in BLOCK_FLOAT_MAGNITUDE_BITS:
        return _to_block_float(values, device_format, ties_to_even=True)
    if device_format == "bfloat16" and np.bitwise_or.reduce(values.view(np.uint32), axis=None) & 0xFFFF:
        values = np.array(values, order="C")
        with np.errstate(invalid="ignore"):  # about signalling NaNs
            for piece in _pieces(values):
                _round_to_bfloat16(piece)
    return values


def computed(values: np.ndarray, device_format: str, *, is_cast: bool = False) -> np.ndarray:
    """A result of arithmetic as the chip writes it: denormals flushed, then rounded. May overwrite `values`.

    Except in a cast, the packer rounds each value of a bfloat8_b on its own, and then again to the shared exponent.
    """
    if device_format not in MANTISSA_BITS:
        return values
    if not values.flags.c_contiguous:
        values = np.array(values, order="C")
    for piece in _pieces(values):
        if _has_abnormal(piece):
            _flush(piece)
        if device_format == "bfloat16":
            _round_to_bfloat16(piece)
        elif device_format == "bfloat8_b" and not is_cast:
            _round_away(piece, MANTISSA_BITS[device_format])
    if device_format in BLOCK_FLOAT_MAGNITUDE_BITS:
        return _to_block_float(values, device_format, ties_to_even=False)  # the packer rounds ties away from zero
    return values


def flushed(values: np.ndarray) -> np.ndarray:
    """Operands as arithmetic reads them: denormals are zero and every NaN is quiet. A copy only where that differs."""
    if any(map(_has_abnormal, _pieces(values))):
        return computed(np.array(values, order="C"), "float32")
    return values


def truncated(values: np.ndarray, mantissa_bits: int) -> np.ndarray:
    """`values` cut to their leading mantissa bits. A quiet NaN stays one, as its first mantissa bit is set."""
    mask = np.int32(-1 << (FLOAT32_MANTISSA_BITS - mantissa_bits))
    return (values.view(np.int32) & mask).view(np.float32)


def _pieces(values: np.ndarray) -> list[np.ndarray]:
    """Flat runs of the values, which are views where the array has no gaps."""
    flat = values.ravel("K")
    if flat.size <= CACHED_ELEMENTS:
        return [flat]
    return [flat[start : start + CACHED_ELEMENTS] for start in range(0, flat.size, CACHED_ELEMENTS)]


@np.errstate(under="raise", invalid="raise")
def _has_abnormal(values: np.ndarray) -> bool:
    """One pass: this product underflows for every denormal, and is invalid for every signalling NaN."""
    try:
        values * _JUST_BELOW_ONE
    except FloatingPointError:
        return True
    return False


@np.errstate(all="ignore")
def _flush(values: np.ndarray) -> None:
    values *= np.abs(values) >= _SMALLEST_NORMAL


def _round_to_bfloat16(values: np.ndarray) -> None:
    """To nearest, ties to even, in place."""
    if values.size < _FEW_ELEMENTS or np.isnan(values.max()):  # a carry out of a NaN's payload would make it a number
        values[...] = values.astype(ml_dtypes.bfloat16)
        return
    bits = values.view(np.uint32)
    increment = bits >> 16
    increment &= 1
    increment += 0x7FFF
    bits += increment
    bits &= 0xFFFF0000


def _round_away(values: np.ndarray, mantissa_bits: int) -> None:
    """To nearest, ties away from zero, in place."""
    raised = values.view(np.uint32) + np.uint32(1 << (FLOAT32_MANTISSA_BITS - mantissa_bits - 1))
    np.copyto(values, truncated(raised.view(np.float32), mantissa_bits), where=~np.isnan(values))


def _to_block_float(values: np.ndarray, device_format: str, *, ties_to_even: bool) -> np.ndarray:
    width = values.shape[-1] if values.ndim else 1
    rows = values.reshape(-1, width)
    padded = np.zeros((len(rows), round_up(width, BLOCK_FLOAT_GROUP)), np.float32)
    padded[:, :width] = rows
    for piece in _pieces(padded):
        _round_groups(piece.reshape(-1, BLOCK_FLOAT_GROUP), BLOCK_FLOAT_MAGNITUDE_BITS[device_format], ties_to_even)
    return np.ascontiguousarray(padded[:, :width]).reshape(values.shape)


def _round_groups(groups: np.ndarray, magnitude_bits: int, ties_to_even: bool) -> None:
    """In place."""
    shared, magnitude = block_codes(groups, magnitude_bits, ties_to_even=ties_to_even)
    rounded = block_values(shared, np.where(groups.view(np.int32) < 0, -magnitude, magnitude), magnitude_bits)
    np.copyto(groups, rounded, where=np.isfinite(groups))


def block_codes(groups: np.ndarray, magnitude_bits: int, *, ties_to_even: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each group's largest exponent, and its magnitudes: aligned by truncation, rounded to nearest and saturated."""
    bits = groups.view(np.int32)
    exponent = (bits >> FLOAT32_MANTISSA_BITS) & 0xFF
    shared = exponent.max(axis=1, keepdims=True)
    hidden_bit = 1 << FLOAT32_MANTISSA_BITS
    aligned = np.where(exponent, bits & (hidden_bit - 1) | hidden_bit, 0) >> (shared - exponent)
    dropped = FLOAT32_MANTISSA_BITS + 1 - magnitude_bits
    if ties_to_even:
        aligned -= ~aligned >> dropped & 1
    return shared, np.minimum((aligned + (1 << dropped - 1)) >> dropped, (1 << magnitude_bits) - 1)


@np.errstate(all="ignore")
def block_values(shared: np.ndarray, signed: np.ndarray, magnitude_bits: int) -> np.ndarray:
    values = np.ldexp(signed.astype(np.float32), shared - 127 - (magnitude_bits - 1))
    _flush(values)
    return values
