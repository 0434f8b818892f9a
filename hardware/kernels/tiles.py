"""Tensors as tiles, and what a core does to them. Each function takes one tile, or an array of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ttc.hardware import dtypes, formats
from ttc.hardware.costs.constants import FIDELITY_PASSES
from ttc.hardware.kernels.ir import Instruction, Kernel, as_matrices, corner_map, tile_counts
from ttc.hardware.kernels.tile_math import TILE_OPS, packed
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import Shape
from ttc.hardware.values.contents import Contents
from ttc.hardware.values.matrix_unit import MatrixUnit

POISON = 0x7FDE0000  # a NaN in both float formats, and a large integer: what padding and unwritten memory hold
_MATRIX_UNIT = MatrixUnit(FIDELITY_PASSES["HiFi4"], accumulates_in_float32=True)
_REDUCTIONS = {"sfpu_reduce_row_sum": np.add, "sfpu_reduce_row_max": np.maximum}


def poisoned(*shape: int) -> np.ndarray:
    return np.full(shape, POISON, np.int32)


def _tiled(array: np.ndarray, padding: int) -> np.ndarray:
    (*_, height, width), (*_, down, across) = as_matrices(array.shape), tile_counts(array.shape)
    matrices = array.reshape(-1, height, width).view(np.int32)
    if height % TILE or width % TILE:
        matrices = np.pad(matrices, [(0, 0), (0, -height % TILE), (0, -width % TILE)], constant_values=padding)
    tiles = np.zeros((len(matrices) * down * across + 1, TILE, TILE), np.int32)
    tiles[:-1].reshape(-1, across, TILE, TILE)[...] = matrices.reshape(-1, TILE, across, TILE).swapaxes(1, 2)
    return tiles


def _untiled(tiles: np.ndarray, shape: Shape) -> np.ndarray:
    (*_, height, width), (*_, down, across) = as_matrices(shape), tile_counts(shape)
    padded = tiles.reshape(-1, across, TILE, TILE).swapaxes(1, 2).reshape(-1, down * TILE, across * TILE)
    return np.ascontiguousarray(padded[:, :height, :width]).reshape(shape)


def tensors_of(kernel: Kernel, inputs: Sequence[Contents]) -> list[np.ndarray]:
    """The tiles of the inputs, and then of the outputs. Each has one more, for tile -1."""
    paddings = (0 if n in kernel.zero_padded and x.padding == 0 else POISON for n, x in enumerate(inputs))
    given = [_tiled(x.array, padding) for x, padding in zip(inputs, paddings)]
    return given + [poisoned(output.tiles + 1, TILE, TILE) for output in kernel.outputs]


def results_of(kernel: Kernel, tensors: Sequence[np.ndarray]) -> tuple[Contents, ...]:
    pairs = zip(tensors[len(kernel.inputs) :], kernel.outputs)
    return tuple(Contents(_untiled(tiles[:-1], shape).view(dtypes.carrier(dtype))) for tiles, (shape, dtype) in pairs)


def numbers(register: np.ndarray) -> np.ndarray:
    return formats.flushed(register.view(np.float32))


def added(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return formats.computed(numbers(a) + numbers(b), "float32")


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    unit = _MATRIX_UNIT
    return unit.multiply(unit.left(numbers(left), "float32"), unit.right(numbers(right), "float32"))


def spread(op_name: str, tile: np.ndarray) -> np.ndarray:
    return tile[..., :1, :] if "row" in op_name else tile[..., :1]


def in_buffer(register: np.ndarray, dtype: str) -> np.ndarray:
    return packed(register, dtype).view(np.int32)


def run_in_registers(instruction: Instruction, operands: Sequence[Any], dst: dict[int, np.ndarray]) -> bool:
    """Does an op that needs no buffer, and says whether it was one. A register may hold less, which broadcasts."""
    name = instruction.name
    if op := TILE_OPS.get(name):
        dst[operands[-1]] = op(*[numbers(dst[each]) if op.is_arithmetic else dst[each] for each in operands[:-1]])
    elif name == "fill_tile":
        dst[operands[1]] = np.asarray(operands[0]).astype(np.int32)[..., None, None]
    elif name == "iota_tile":
        (down, across), corner = instruction.attributes[2][-2:], corner_map(*instruction.attributes)(operands[0])
        ramp = np.add.outer(np.arange(TILE if down else 1) * down, np.arange(TILE if across else 1) * across)
        dst[operands[1]] = np.asarray(corner).astype(np.int32)[..., None, None] + ramp.astype(np.int32)
    elif name == "sfpu_add_bcast_col":
        dst[operands[0]] = added(dst[operands[0]], dst[operands[1]][..., :1])
    elif name in _REDUCTIONS:
        given = numbers(dst[operands[0]])
        given = np.broadcast_to(given, (*given.shape[:-1], TILE))
        dst[operands[0]] = tile = poisoned(*given.shape).view(np.float32)
        tile[..., 0] = _REDUCTIONS[name].reduce(given, axis=-1)
    else:
        return False
    return True
