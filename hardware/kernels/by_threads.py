"""The faithful way to run a kernel: core by core, a tile at a time, through its circular buffers."""

from collections.abc import Sequence

import numpy as np

from ttc.hardware import formats
from ttc.hardware.kernels import tiles
from ttc.hardware.kernels.cores import in_turn
from ttc.hardware.kernels.ir import Instruction, Kernel
from ttc.hardware.kernels.ops import COPIES, READ_AT, WRITE_AT
from ttc.hardware.kernels.threads import Core, subblock_offsets
from ttc.hardware.targets import TILE
from ttc.hardware.values.contents import Contents


def run_threads(kernel: Kernel, inputs: Sequence[Contents]) -> tuple[Contents, ...]:
    tensors = tiles.tensors_of(kernel, inputs)
    for _ in in_turn(kernel, lambda index: _ValuedCore(kernel, index, tensors)):
        pass
    return tiles.results_of(kernel, tensors)


class _ValuedCore(Core):
    def __init__(self, kernel: Kernel, index: int, tensors: Sequence[np.ndarray]) -> None:
        super().__init__(kernel, index)
        self._tensors = tensors
        self._l1 = [tiles.poisoned(buffer.tiles, TILE, TILE) for buffer in kernel.buffers]
        self._dst: dict[int, np.ndarray] = {}

    def _back(self, buffer: int, index: int = 0) -> np.ndarray:
        return self._l1[buffer][self.rings[buffer].pushed % len(self._l1[buffer]) + index]

    def _front(self, buffer: int, index: int = 0) -> np.ndarray:
        return self._l1[buffer][self.rings[buffer].popped % len(self._l1[buffer]) + index]

    def receive(self, sender: Core, buffer: int, count: int) -> None:
        assert isinstance(sender, _ValuedCore)
        for index in range(count):
            self._back(buffer, index)[...] = sender._back(buffer, index)

    def compute(self, instruction: Instruction, operands: Sequence[int]) -> int:
        name, dst = instruction.name, self._dst
        if tiles.run_in_registers(instruction, operands, dst):
            return 0
        if name in ("noc_async_read_tile", READ_AT):
            self._back(*operands[2:])[...] = self._tensors[operands[1]][operands[0]]
        elif name in ("noc_async_write_tile", WRITE_AT):
            self._tensors[operands[1]][operands[0]] = self._front(*operands[2:])
        elif name.startswith("spread_first"):
            self._back(*operands)[...] = tiles.spread(name, self._back(*operands))
        elif name in COPIES:
            tile = self._front(*operands[:2])
            dst[operands[2]] = (tile if name == "copy_tile" else tile.T).copy()
        elif name in ("pack_tile", "pack_tile_at"):
            self._pack(dst[operands[0]], *operands[1:])
        elif name == "pack_block":
            buffer, first, adds = operands
            for register, offset in enumerate(subblock_offsets(instruction)):
                total = dst.pop(register)
                total = tiles.added(total, self._back(buffer, first + offset)) if adds else total
                self._pack(total, buffer, first + offset)
        elif name == "matmul_tiles":
            self._multiply(*operands)
        elif name == "matmul_block":
            (height, width, step, is_transposed), (left, right, top, first) = instruction.attributes[0], operands
            for register, (row, column) in enumerate(np.ndindex(height, width)):
                self._multiply(left, right, top + row * step, first + column, register, is_transposed)
        else:
            return int(self._front(*operands[:-2])[operands[-2], operands[-1]])
        return 0

    def _step(self, instruction: Instruction, operands: Sequence[int]) -> int:
        if instruction.name == "tile_regs_release":
            self._dst.clear()
        return super()._step(instruction, operands)

    def _pack(self, register: np.ndarray, buffer: int, index: int = 0) -> None:
        self._back(buffer, index)[...] = tiles.in_buffer(register, self.kernel.buffers[buffer].dtype)

    def _multiply(self, left: int, right: int, row: int, column: int, register: int, is_transposed: int = 0) -> None:
        other = self._front(right, column)
        product = tiles.product(self._front(left, row), other.T if is_transposed else other)
        earlier = self._dst.get(register)
        self._dst[register] = formats.computed(product, "float32") if earlier is None else tiles.added(product, earlier)
