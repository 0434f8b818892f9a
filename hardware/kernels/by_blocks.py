"""The fast way to run a block kernel: its description, with each op once for a whole block and many pieces of work.

An integer is an array here. Its first axis is that of the pieces, and each open `each` loop has one of the others.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ttc.hardware import formats
from ttc.hardware.errors import DeviceError
from ttc.hardware.kernels import tiles
from ttc.hardware.kernels.ir import MAX_EACH_DEPTH, Instruction, Kernel, buffers_of, steering_values
from ttc.hardware.kernels.ops import ARITHMETIC, COPIES, EACH, LOOP, PACKS, PARALLEL, READ_AT, WRITE_AT
from ttc.hardware.kernels.threads import subblock_offsets
from ttc.hardware.targets import TILE
from ttc.hardware.values.contents import Contents

_TILES_AT_ONCE = 1024  # in the largest buffer, for all the pieces that run together


def check_blocks(kernel: Kernel) -> None:
    """Follows every index, without values."""
    _Walk(kernel).run()


def run_blocks(kernel: Kernel, inputs: Sequence[Contents]) -> tuple[Contents, ...]:
    tensors = tiles.tensors_of(kernel, inputs)
    _ValuedWalk(kernel, tensors).run()
    return tiles.results_of(kernel, tensors)


def _along(axis: int, values: Any) -> np.ndarray:
    return np.reshape(values, [-1 if each == axis else 1 for each in range(1 + MAX_EACH_DEPTH)])


def _require(holds: object, instruction: Instruction, cause: str, remedy: str = "") -> None:
    if not holds:
        raise DeviceError(cause, location=instruction.location, remedy=remedy)


class _Walk:
    """A subclass that has values overrides `compute` and `clear`."""

    def __init__(self, kernel: Kernel) -> None:
        assert kernel.work
        self.kernel, (self.buffers, self._body) = kernel, kernel.work
        self._values: dict[str, Any] = {}
        self._pieces = _along(0, 0)
        self._filled = [np.zeros((1, buffer.tiles), bool) for buffer in self.buffers]
        self._writes = [np.zeros(output.tiles + 1, np.int32) for output in kernel.outputs]

    def compute(self, instruction: Instruction, operands: Sequence[Any]) -> Any:
        return 0

    def clear(self, buffer: int, pieces: int) -> None:
        self._filled[buffer] = np.zeros((pieces, self.buffers[buffer].tiles), bool)

    def place(self, buffer: int, index: Any) -> tuple[Any, Any]:
        """What is made before the pieces begin is there once for all."""
        return self._pieces if len(self._filled[buffer]) > 1 else _along(0, 0), index

    def run(self) -> None:
        self._block(self._body, 0)
        for number, counts in enumerate(self._writes):
            if (wrong := np.flatnonzero(counts[:-1] != 1)).size:
                who = "two pieces of work write" if counts[wrong[0]] else "nothing writes"
                raise DeviceError(f"{who} tile {wrong[0]} of output {number}", location=self.kernel.location)

    def _block(self, body: Sequence[Instruction], depth: int) -> None:
        values = self._values
        for each in body:
            name, operands = each.name, [values[x] if isinstance(x, str) else x for x in each.operands]
            if name in ARITHMETIC:
                is_defined = not name.endswith("ui") or (np.min(operands[0]) >= 0 and np.min(operands[1]) > 0)
                _require(is_defined, each, "a division needs a dividend from 0 up and a positive divisor")
                values[each.result] = ARITHMETIC[name](*operands)
            elif name == LOOP:
                for turn in _turns(each, operands):
                    values[each.result] = turn
                    self._block(each.body, depth)
            elif name == EACH:
                _require(depth < MAX_EACH_DEPTH, each, f"a block has at most {MAX_EACH_DEPTH} dimensions")
                values[each.result] = _along(depth + 1, np.array(_turns(each, operands), int))
                self._block(each.body, depth + 1)
            elif name == PARALLEL:
                self._share(each)
            else:
                self._check(each, operands)
                values[each.result] = self.compute(each, operands)

    def _share(self, loop: Instruction) -> None:
        """Pieces run together where their loops take the same turns."""
        grid, body = grid_of(loop)
        steering, own = steering_values(body), buffers_of(body, READ_AT, *PACKS)
        apart, together = ([name for name in grid if (name in steering) == is_apart] for is_apart in (True, False))
        counts = [grid[name] for name in together]
        most = max(1, _TILES_AT_ONCE // max((self.buffers[buffer].tiles for buffer in own), default=1))
        for fixed in itertools.product(*(range(grid[name]) for name in apart)):
            for first in range(0, math.prod(counts), most):
                pieces = np.arange(first, min(first + most, math.prod(counts)))
                self._values.update(zip(apart, fixed))
                self._values.update(zip(together, np.unravel_index(_along(0, pieces), counts or [1])))
                self._pieces = _along(0, pieces - first)
                for buffer in own:
                    self.clear(buffer, len(pieces))
                self._block(body, 0)

    def _check(self, instruction: Instruction, operands: Sequence[Any]) -> None:
        name = instruction.name
        if name in (READ_AT, WRITE_AT):
            tile, tensor = np.asarray(operands[0]), self.kernel.tensors[operands[1]]
            is_inside = tile.min() >= -1 and tile.max() < tensor.tiles
            _require(is_inside, instruction, f"a block lies outside its {tensor.dtype}{list(tensor.shape)}")
            if name == WRITE_AT:
                everywhere = np.broadcast_arrays(tile, *self.place(*operands[2:]))[0]
                np.add.at(self._writes[operands[1] - len(self.kernel.inputs)], everywhere.ravel(), 1)
            self._touch(instruction, *operands[2:], writes=name == READ_AT)
        elif name == "require_within":
            low, high = np.min(operands[0]), np.max(operands[0])
            cause = f"the index {low if low < 0 else high} is out of range: it must lie from 0 to {operands[1] - 1}"
            _require(low >= 0 and high < operands[1], instruction, cause)
        elif name == "require_whole_tiles":
            cause = f"this part begins inside a tile: its start in the last two dimensions must be a multiple of {TILE}"
            _require(not np.any(operands[0] % TILE), instruction, cause)
        elif name in COPIES or name == "read_value_at":
            self._touch(instruction, *operands[:2])
        elif name == "pack_tile_at":
            self._touch(instruction, *operands[1:], writes=True)
        elif name == "pack_block":
            for offset in subblock_offsets(instruction):
                self._touch(instruction, operands[0], operands[1] + offset, writes=not np.all(operands[2]))
        elif name == "matmul_block":
            height, width, step, _ = instruction.attributes[0]
            self._touch(instruction, operands[0], operands[2] + (height - 1) * step)
            self._touch(instruction, operands[1], operands[3] + width - 1)

    def _touch(self, instruction: Instruction, buffer: int, index: Any, *, writes: bool = False) -> None:
        label, index = f"'{self.buffers[buffer].name}'", np.asarray(index)
        _require(index.min() >= 0 and index.max() < self.buffers[buffer].tiles, instruction, f"reaches outside {label}")
        if writes:
            self._filled[buffer][self.place(buffer, index)] = True
        else:
            is_filled = self._filled[buffer][self.place(buffer, index)].all()
            _require(is_filled, instruction, f"{label} is read before it is written", "Give it a first value.")


def grid_of(loop: Instruction) -> tuple[dict[str, int], Sequence[Instruction]]:
    """The counters of a nest of parallel loops, with their counts, and what each piece of work does."""
    grid, body = {}, (loop,)
    while len(body) == 1 and body[0].name == PARALLEL:
        start, count, step = body[0].operands
        _require((start, step) == (0, 1) and type(count) is int and count > 0, loop, "a parallel loop needs a count")
        grid[body[0].result], body = count, body[0].body  # type: ignore[assignment]
    return grid, body


def _turns(loop: Instruction, bounds: Sequence[Any]) -> range:
    _require(
        not any(map(np.ndim, bounds)) and bounds[2] > 0, loop, "a loop's bounds must be the same for a whole block"
    )
    return range(*map(int, bounds))


class _ValuedWalk(_Walk):
    def __init__(self, kernel: Kernel, tensors: Sequence[np.ndarray]) -> None:
        super().__init__(kernel)
        self._tensors = tensors
        self._l1 = [np.empty((1, buffer.tiles, TILE, TILE), np.int32) for buffer in self.buffers]
        self._dst: dict[int, np.ndarray] = {}
        self._factors: list[tuple[np.ndarray, np.ndarray]] = []  # of the steps along a product's depth

    def clear(self, buffer: int, pieces: int) -> None:
        super().clear(buffer, pieces)
        if len(self._l1[buffer]) < pieces:
            self._l1[buffer] = np.empty((pieces, *self._l1[buffer].shape[1:]), np.int32)

    def _get(self, buffer: int, index: Any) -> np.ndarray:
        return self._l1[buffer][self.place(buffer, index)]

    def _set(self, buffer: int, index: Any, values: np.ndarray) -> None:
        self._l1[buffer][self.place(buffer, index)] = values

    def compute(self, instruction: Instruction, operands: Sequence[Any]) -> Any:
        name = instruction.name
        if tiles.run_in_registers(instruction, operands, self._dst):
            return 0
        if name == READ_AT:
            self._set(operands[2], operands[3], self._tensors[operands[1]][operands[0]])
        elif name == WRITE_AT:
            targets = np.broadcast_arrays(operands[0], *self.place(*operands[2:]))[0]
            self._tensors[operands[1]][targets] = self._get(*operands[2:])
        elif name.startswith("spread_first"):
            self._set(operands[0], operands[1], tiles.spread(name, self._get(*operands)))
        elif name in COPIES:
            block = self._get(*operands[:2])
            self._dst[operands[2]] = block if name == "copy_tile" else block.mT.copy()
        elif name == "pack_tile_at":
            self._set(
                operands[1], operands[2], tiles.in_buffer(self._dst[operands[0]], self.buffers[operands[1]].dtype)
            )
        elif name == "matmul_block":
            self._factors.append(self._step_of_product(instruction, *operands))
        elif name == "pack_block":
            self._finish_product(instruction, *operands)
        elif name == "read_value_at":
            return self._l1[operands[0]][(*self.place(*operands[:2]), *operands[2:])]
        return 0

    def _step_of_product(self, op: Instruction, left: int, right: int, top: Any, first: Any) -> tuple[Any, Any]:
        height, width, step, is_transposed = op.attributes[0]
        row = [self._get(right, first + column) for column in range(width)]
        column = np.concatenate([self._get(left, top + index * step) for index in range(height)], -2)
        return column, np.concatenate([tile.mT for tile in row] if is_transposed else row, -1)

    def _finish_product(self, op: Instruction, buffer: int, first: Any, adds: Any) -> None:
        """A second copy of the same sums finds them in the first register."""
        if self._factors:
            lefts, rights = zip(*self._factors)
            product = tiles.product(np.concatenate(lefts, -1), np.concatenate(rights, -2))
            self._dst[0], self._factors = formats.computed(product, "float32"), []
        for register, offset in enumerate(subblock_offsets(op)):
            top, left = (TILE * at for at in divmod(register, op.attributes[0][1]))
            total = self._dst[0][..., top : top + TILE, left : left + TILE]
            if np.any(adds):
                earlier = np.where(np.asarray(adds)[..., None, None], self._get(buffer, first + offset), 0)
                total = tiles.added(total, earlier)
            self._set(buffer, first + offset, tiles.in_buffer(total, self.buffers[buffer].dtype))
