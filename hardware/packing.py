"""A tensor as the bytes that the device holds.

Tiles follow each other row by row, and each is four faces of 16x16. A tile of block floats opens with the 64 exponents
of its faces' rows; then each element has a sign and a magnitude, and two of bfloat4_b share a byte, the first below.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ttc.hardware import dtypes, formats
from ttc.hardware.formats import BLOCK_FLOAT_GROUP, BLOCK_FLOAT_MAGNITUDE_BITS, CACHED_ELEMENTS
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import TILE_BYTES, TensorSpec, ceil_div, round_up, stored_bytes

_FACE = TILE // 2
_EXPONENTS = TILE**2 // BLOCK_FLOAT_GROUP
_TO_FACES, _FROM_FACES = (0, 3, 1, 4, 2, 5), (0, 2, 4, 1, 3, 5)


def packed_size(spec: TensorSpec) -> int:
    return stored_bytes(spec) if spec.layout == "tile" else spec.size * dtypes.numpy_dtype(spec.dtype).itemsize


def pack(array: np.ndarray, spec: TensorSpec) -> np.ndarray:
    """Rounded and padded as ttnn does it on the host. It needs little memory beside the result."""
    if spec.layout != "tile":
        return np.ascontiguousarray(dtypes.cast(array, dtypes.numpy_dtype(spec.dtype))).reshape(-1).view(np.uint8)
    matrices, packed = array.reshape(_matrices(spec)), np.empty(packed_size(spec), np.uint8)
    for rows, span in _bands(spec):
        band = matrices[rows]
        count, height, width = band.shape
        padded = np.zeros((count, round_up(height, TILE), round_up(width, TILE)), _element(spec))
        padded[:, :height, :width] = dtypes.cast(band, padded.dtype)
        faces = padded.reshape(-1, 2, _FACE, padded.shape[-1] // TILE, 2, _FACE).transpose(_TO_FACES).reshape(-1)
        packed[span] = _encoded(faces, spec.dtype) if spec.dtype in dtypes.BLOCK_FLOATS else faces.view(np.uint8)
    return packed


def unpack(packed: np.ndarray, spec: TensorSpec) -> np.ndarray:
    """A new array, in the spec's own type; block floats are float32."""
    if spec.layout != "tile":
        return packed.view(_element(spec)).reshape(spec.shape).copy()
    matrices = np.empty(_matrices(spec), _element(spec))
    for rows, span in _bands(spec):
        band, tiles = matrices[rows], packed[span]
        count, height, width = band.shape
        faces = _decoded(tiles, spec.dtype) if spec.dtype in dtypes.BLOCK_FLOATS else tiles.view(band.dtype)
        padded = faces.reshape(-1, ceil_div(width, TILE), 2, 2, _FACE, _FACE).transpose(_FROM_FACES)
        band[...] = padded.reshape(count, -1, round_up(width, TILE))[:, :height, :width]
    return matrices.reshape(spec.shape)


def _element(spec: TensorSpec) -> np.dtype[Any]:
    return dtypes.numpy_dtype("float32" if spec.dtype in dtypes.BLOCK_FLOATS else spec.dtype)


def _matrices(spec: TensorSpec) -> tuple[int, int, int]:
    *leading, height, width = (1, 1, *spec.shape)
    return math.prod(leading), height, width


def _bands(spec: TensorSpec) -> Iterator[tuple[tuple[slice, slice], slice]]:
    """Rows of tiles, as many at a time as a core's cache holds: where they are in the matrices, and in the bytes."""
    count, height, width = _matrices(spec)
    down, across = ceil_div(height, TILE), ceil_div(width, TILE)
    at_once, row_bytes = max(1, CACHED_ELEMENTS // (max(across, 1) * TILE**2)), across * TILE_BYTES[spec.dtype]
    together = max(1, at_once // max(down, 1))
    for first in range(0, count * bool(across), together):
        for top in range(0, down, at_once):
            start, rows = first * down + top, min(together, count - first) * min(at_once, down - top)
            place = slice(first, first + together), slice(top * TILE, (top + at_once) * TILE)
            yield place, slice(start * row_bytes, (start + rows) * row_bytes)


def _encoded(faces: np.ndarray, device_format: str) -> np.ndarray:
    groups, bits = faces.reshape(-1, BLOCK_FLOAT_GROUP), BLOCK_FLOAT_MAGNITUDE_BITS[device_format]
    exponents, magnitudes = formats.block_codes(groups, bits, ties_to_even=True)
    codes: np.ndarray = magnitudes.astype(np.uint8)
    codes |= (np.signbit(groups) & (codes > 0)).view(np.uint8) << bits
    if device_format == "bfloat4_b":
        codes = codes[:, ::2] | codes[:, 1::2] << 4
    exponents = exponents.astype(np.uint8).reshape(-1, _EXPONENTS)
    return np.concatenate([exponents, codes.reshape(len(exponents), -1)], axis=1).reshape(-1)


def _decoded(packed: np.ndarray, device_format: str) -> np.ndarray:
    tiles, bits = packed.reshape(-1, TILE_BYTES[device_format]), BLOCK_FLOAT_MAGNITUDE_BITS[device_format]
    exponents, codes = tiles[:, :_EXPONENTS].reshape(-1, 1).astype(np.int32), tiles[:, _EXPONENTS:]
    if device_format == "bfloat4_b":
        codes = np.stack([codes & 0xF, codes >> 4], axis=-1)
    codes = codes.reshape(-1, BLOCK_FLOAT_GROUP)
    magnitudes = (codes & (1 << bits) - 1).astype(np.int32)
    return formats.block_values(exponents, np.where(codes >> bits, -magnitudes, magnitudes), bits)
