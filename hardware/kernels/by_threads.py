"""The faithful way to run a kernel: core by core, a tile at a time, through its circular buffers."""

from collections.abc import Sequence

import numpy as np

from ttc.hardware import dtypes, formats
from ttc.hardware.costs.constants import FIDELITY_PASSES
from ttc.hardware.kernels.ir import Instruction, Kernel, as_matrices, corner_map, tile_counts
from ttc.hardware.kernels.threads import Core
from ttc.hardware.kernels.tile_math import TILE_OPS, packed
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import Shape
from ttc.hardware.values.contents import Contents
from ttc.hardware.values.matrix_unit import MatrixUnit

POISON = 0x7FDE0000  # a NaN in both float formats, and a large integer: what padding and unwritten memory hold
_MATRIX_UNIT = MatrixUnit(FIDELITY_PASSES["HiFi4"], accumulates_in_float32=True)
_REDUCTIONS = {"sfpu_reduce_row_sum": np.add, "sfpu_reduce_row_max": np.maximum}


def _poisoned(*shape: int) -> np.ndarray:
    return np.full(shape, POISON, np.int32)


def _tiled(array: np.ndarray) -> np.ndarray:
    (*_, height, width), (*_, down, across) = as_matrices(array.shape), tile_counts(array.shape)
    padded = _poisoned(array.size // (height * width), down * TILE, across * TILE)
    padded[:, :height, :width] = array.reshape(-1, height, width).view(np.int32)
    return padded.reshape(-1, TILE, across, TILE).swapaxes(1, 2).reshape(-1, TILE, TILE)


def _untiled(tiles: np.ndarray, shape: Shape) -> np.ndarray:
    (*_, height, width), (*_, down, across) = as_matrices(shape), tile_counts(shape)
    padded = tiles.reshape(-1, across, TILE, TILE).swapaxes(1, 2).reshape(-1, down * TILE, across * TILE)
    return np.ascontiguousarray(padded[:, :height, :width]).reshape(shape)


def run_threads(kernel: Kernel, inputs: Sequence[Contents]) -> tuple[Contents, ...]:
    outputs = [_poisoned(output.tiles, TILE, TILE) for output in kernel.outputs]
    tensors = [*(_tiled(contents.array) for contents in inputs), *outputs]
    for index in range(kernel.cores):
        _ValuedCore(kernel, index, tensors).run()
    return tuple(
        Contents(_untiled(tiles, shape).view(dtypes.carrier(dtype)))
        for tiles, (shape, dtype) in zip(outputs, kernel.outputs)
    )


class _ValuedCore(Core):
    def __init__(self, kernel: Kernel, index: int, tensors: Sequence[np.ndarray]) -> None:
        super().__init__(kernel, index)
        self._tensors = tensors
        self._l1 = [_poisoned(buffer.tiles, TILE, TILE) for buffer in kernel.buffers]
        self._dst: dict[int, np.ndarray] = {}

    def _back(self, buffer: int) -> np.ndarray:
        return self._l1[buffer][self.rings[buffer].pushed % len(self._l1[buffer])]

    def _front(self, buffer: int, index: int = 0) -> np.ndarray:
        return self._l1[buffer][self.rings[buffer].popped % len(self._l1[buffer]) + index]

    def compute(self, instruction: Instruction, operands: Sequence[int]) -> int:
        name, dst = instruction.name, self._dst
        if op := TILE_OPS.get(name):
            dst[operands[-1]] = op(*[_numbers(dst[each]) if op.is_arithmetic else dst[each] for each in operands[:-1]])
        elif name == "noc_async_read_tile":
            self._back(operands[2])[...] = self._tensors[operands[1]][operands[0]]
        elif name == "noc_async_write_tile":
            self._tensors[operands[1]][operands[0]] = self._front(operands[2])
        elif name.startswith("spread_first"):
            tile = self._back(operands[0])
            tile[...] = tile[:1] if name.endswith("row") else tile[:, :1]
        elif name == "pack_tile":
            register, buffer = operands
            self._back(buffer)[...] = packed(dst[register], self.kernel.buffers[buffer].dtype).view(np.int32)
        elif name == "read_tile_value":
            return int(self._front(operands[0])[operands[1], operands[2]])
        else:
            dst[operands[0 if name == "sfpu_add_bcast_col" else -1]] = self._register(instruction, operands)
        return 0

    def _register(self, instruction: Instruction, operands: Sequence[int]) -> np.ndarray:
        name, dst = instruction.name, self._dst
        if name == "copy_tile":
            return self._front(*operands[:2]).copy()
        if name == "fill_tile":
            return np.full((TILE, TILE), operands[0], np.int32)
        if name == "iota_tile":
            (rows, columns), (down, across) = np.indices((TILE, TILE)), instruction.attributes[2][-2:]
            return (corner_map(*instruction.attributes)(operands[0]) + rows * down + columns * across).astype(np.int32)
        if name == "matmul_tiles":
            left, right = (_numbers(self._front(operands[side], operands[side + 2])) for side in (0, 1))
            product = _MATRIX_UNIT.multiply(_MATRIX_UNIT.left(left, "float32"), _MATRIX_UNIT.right(right, "float32"))
            return formats.computed(product + _numbers(dst[operands[4]]), "float32")
        if name == "sfpu_add_bcast_col":
            return formats.computed(_numbers(dst[operands[0]]) + _numbers(dst[operands[1]])[:, :1], "float32")
        tile = _poisoned(TILE, TILE).view(np.float32)
        tile[:, 0] = _REDUCTIONS[name].reduce(_numbers(dst[operands[0]]), axis=1)
        return tile


def _numbers(register: np.ndarray) -> np.ndarray:
    return formats.flushed(register.view(np.float32))
