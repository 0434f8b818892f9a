"""Runs the threads of a kernel that treats every tile alike once, on symbols, to find its formula."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ttc.runtime.hardware.targets import TILE
from ttc.runtime.hardware.tensors import Shape
from ttc.runtime.kernels.ir import Instruction, Kernel, as_matrices, tile_counts
from ttc.runtime.kernels.ops import LANEWISE, LOOP

_WITHOUT_EFFECT = ("cb_reserve_back", "cb_wait_front", "noc_async_read_barrier", "noc_async_write_barrier")


class Term(NamedTuple):
    """A lanewise op on earlier terms, a "row_sum" or "row_max" of one, or a leaf.

    The leaves are "bits" (a constant), "element" (a tensor and a flat index), "stored" (a format and a term),
    "iota" (as `iota_tile`) and "tensor" (its number, then the attributes of `source_tile`).
    """

    name: str
    terms: tuple[int, ...] = ()
    detail: tuple[Any, ...] = ()


class Stream(NamedTuple):
    shape: Shape  # each output has these tiles, or one element for each row, or one in all
    terms: tuple[Term, ...]
    outputs: tuple[int, ...]


class Irregular(Exception):
    pass


class _Page(NamedTuple):
    """A tile whose number is a constant."""

    tensor: int
    tile: int


def tiling(shape: Shape) -> tuple[int, int, int]:
    """Equal for shapes whose elements lie at the same places of the same tiles."""
    *_, height, width = as_matrices(shape)
    return math.prod(shape), width, height if height % TILE else 0


def expect(holds: object) -> None:
    if not holds:
        raise Irregular


class Tracer:
    """An integer is a number, or a tuple: ("tile",) for the loop's counter, or the op that made it and its details."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.domain = kernel, max(kernel.outputs, key=lambda tensor: math.prod(tensor.shape))
        self.terms: list[Term] = []
        self.outputs: dict[int, int] = {}
        self.queues: list[list[tuple[int, Any]]] = [[] for _ in kernel.buffers]  # how deep in loops, and what
        self._backs: dict[int, Any] = {}
        self._unspread: dict[int, set[str]] = {}
        self._registers: dict[int, int] = {}

    def stream(self) -> Stream:
        for body in self.kernel.threads:
            self.run(body, {}, 0)
        expect(not any(self.queues))
        outputs = tuple(self.outputs[index] for index in range(len(self.kernel.inputs), len(self.kernel.tensors)))
        return Stream(self.domain.shape, tuple(self.terms), outputs)

    def _term(self, name: str, terms: Sequence[int] = (), *detail: Any) -> int:
        self.terms.append(Term(name, tuple(terms), detail))
        return len(self.terms) - 1

    def _front(self, buffer: int, depth: int) -> Any:
        pushed_at, content = self.queues[buffer][0]
        expect(pushed_at == depth)
        return content

    def _tile(self, buffer: int, depth: int) -> int:
        expect(isinstance(content := self._front(buffer, depth), int))
        return content

    def run(self, body: Sequence[Instruction], values: dict[str, Any], depth: int) -> None:
        for instruction in body:
            name = instruction.name
            operands: list[Any] = [values.get(each, each) for each in instruction.operands]
            if name in LANEWISE:
                self._registers[operands[-1]] = self._term(name, [self._registers[each] for each in operands[:-1]])
            elif name == LOOP:
                self._loop(instruction, operands, values, depth)
            elif name == "tile_regs_release":
                self._registers = {}
            elif name not in _WITHOUT_EFFECT and not name.startswith("tile_regs"):
                values[instruction.result] = self._step(instruction, operands, depth)

    def _loop(self, loop: Instruction, bounds: list[Any], values: dict[str, Any], depth: int) -> None:
        expect(not depth)
        if bounds == [("core_index",), 1, 1]:  # once, on the first core
            expect(all(each.name.startswith("noc_async_write") for each in loop.body))
            self.run(loop.body, values | {loop.result: 0}, 0)
            return
        expect(bounds == [("work_begin", self.domain.tiles), ("work_end", self.domain.tiles), 1])
        expect(LOOP not in values)  # a second loop would see a buffer's tiles in another order
        values[LOOP], self._registers = True, {}
        self.run(loop.body, values | {loop.result: ("tile",)}, 1)
        self._registers = {}

    def _step(self, instruction: Instruction, operands: list[Any], depth: int) -> Any:
        step: Any = (instruction.name, *operands)
        match step:
            case ("core_index",) | ("work_begin" | "work_end", int()):
                return step
            case "source_tile", ("tile",):
                expect(tiling(instruction.attributes[0]) == tiling(self.domain.shape))
                return "source_tile", *instruction.attributes
            case "noc_async_read_tile", tile, tensor, buffer:
                self._backs[buffer] = self._read(tile, tensor, buffer)
            case "spread_first_row" | "spread_first_column" as name, buffer:
                self._unspread[buffer].remove(name)
            case "cb_push_back", buffer, 1:
                expect(not self._unspread.pop(buffer, None))
                self.queues[buffer].append((depth, self._backs.pop(buffer)))
            case "cb_pop_front", buffer, 1:
                self._front(buffer, depth)
                del self.queues[buffer][0]
            case "copy_tile", buffer, 0, register:
                self._registers[register] = self._tile(buffer, depth)
            case "pack_tile", register, buffer:
                dtype = self.kernel.buffers[buffer].dtype
                self._backs[buffer] = self._term("stored", [self._registers[register]], dtype)
            case "read_tile_value", buffer, int(row), int(column) if not depth:
                content = self._front(buffer, depth)
                return "value", self._element(content, row, column) if isinstance(content, _Page) else content
            case "fill_tile", int(bits), register:
                self._registers[register] = self._term("bits", (), bits)
            case "fill_tile", ("value", term), register:
                self._registers[register] = term
            case "iota_tile", ("tile",), register if tiling(instruction.attributes[0]) == tiling(self.domain.shape):
                self._registers[register] = self._term("iota", (), *instruction.attributes)
            case "noc_async_write_tile", tile, tensor, buffer:
                shape = self.kernel.tensors[tensor].shape
                is_whole = tile == ("tile",) and tiling(shape) == tiling(self.domain.shape)
                expect(is_whole or (tile == 0 and not depth and math.prod(shape) == 1))
                self.outputs[tensor] = self._tile(buffer, depth)
            case _:
                raise Irregular
        return None

    def _read(self, tile: Any, tensor: int, buffer: int) -> _Page | int:
        if isinstance(tile, int):
            return _Page(tensor, tile)
        own = as_matrices(self.kernel.tensors[tensor].shape)
        expect(tile[0] in ("tile", "source_tile"))
        shape, view, start, extent = tile[1:] or (own, own, (0,) * len(own), own)
        expect(tiling(view) == tiling(own) and tiling(shape) == tiling(self.domain.shape))
        spreads = zip(("spread_first_row", "spread_first_column"), extent[-2:], shape[-2:])
        self._unspread[buffer] = {name for name, size, whole in spreads if size < whole}
        return self._term("tensor", (), tensor, shape, view, start, extent)

    def _element(self, page: _Page, row: int, column: int) -> int:
        shape = as_matrices(self.kernel.tensors[page.tensor].shape)
        down, across = tile_counts(shape)[-2:]
        row, column = page.tile // across % down * TILE + row, page.tile % across * TILE + column
        expect(row < shape[-2] and column < shape[-1] and page.tile < self.kernel.tensors[page.tensor].tiles)
        index = (page.tile // (down * across) * shape[-2] + row) * shape[-1] + column
        return self._term("element", (), page.tensor, index)
