"""Runs a kernel on symbols that gives each core whole rows of tiles, and passes along each row several times."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ttc.runtime.hardware.targets import TILE
from ttc.runtime.kernels.ir import Instruction, Kernel, KernelTensor, tile_counts, walk
from ttc.runtime.kernels.ops import LOOP
from ttc.runtime.kernels.tracer import Stream, Term, Tracer, expect, tiling

NEGATIVE_ZERO, NEGATIVE_INFINITY = -0x8000_0000, -0x0080_0000  # as the bits of a float32
_ONCE, _EACH_ROW, _EACH_TILE = range(3)  # how deep in loops
# What a reduction is made of. None of them has a meaning apart from the tile that holds it.
_UNFINISHED = ("carried", "columns", "lanes", "first_column")


class RowReduction(NamedTuple):
    combine: str  # folds the tiles of a row into one
    finish: str  # folds the columns of that one
    identity: int


ROW_REDUCTIONS = {
    "row_sum": RowReduction("add_binary_tile", "sfpu_reduce_row_sum", NEGATIVE_ZERO),
    "row_max": RowReduction("binary_max_tile", "sfpu_reduce_row_max", NEGATIVE_INFINITY),
}


def column_numbers(width: int) -> tuple[tuple[int, ...], ...]:
    """The attributes of the `iota_tile` that masks the padding of a row."""
    return (1, width), (0,), (0, 1)


class RowTracer(Tracer):
    """The outer counter is ("row",) and an inner one ("column",). A pass's tiles are one entry of a buffer's queue."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        shapes = [each.attributes[0] for each in walk(kernel.thread("reader")) if each.name == "source_tile"]
        self.domain = KernelTensor(shapes[0], "float32")
        self._width, self._columns = shapes[0][-1], tile_counts(shapes[0])[-1]
        self._numbers: dict[Term, int] = {}
        self._uses: dict[int, list[str]] = {}  # what the present pass does to each buffer
        self._has_packed = False

    def stream(self) -> Stream:
        """Each term once, however many passes work it out."""
        shape, terms, outputs = super().stream()
        needed = set(outputs)
        for number in reversed(range(len(terms))):
            if number in needed:
                expect(terms[number].name not in _UNFINISHED)
                needed.update(terms[number].terms)
        new = {old: number for number, old in enumerate(sorted(needed))}
        kept = tuple(terms[old]._replace(terms=tuple(new[each] for each in terms[old].terms)) for old in new)
        return Stream(shape, kept, tuple(new[old] for old in outputs))

    def _term(self, name: str, terms: Sequence[int] = (), *detail: Any) -> int:
        term = Term(name, tuple(terms), detail)
        if term not in self._numbers:
            self._numbers[term] = super()._term(name, terms, *detail)
        return self._numbers[term]

    def _loop(self, loop: Instruction, bounds: list[Any], values: dict[str, Any], depth: int) -> None:
        if depth == _EACH_ROW:
            expect(bounds == [0, self._columns, 1] and not self._has_packed)  # results leave in the last pass
            self._pass(loop, values)
            return
        rows = self.domain.tiles // self._columns
        expect(depth == _ONCE and bounds == [("work_begin", rows), ("work_end", rows), 1] and LOOP not in values)
        values[LOOP], self._registers = True, {}
        self.run(loop.body, values | {loop.result: ("row",)}, _EACH_ROW)
        self._registers, self._has_packed = {}, False

    def _pass(self, loop: Instruction, values: dict[str, Any]) -> None:
        before, self._uses = self._registers, {}
        self._registers = {register: self._term("carried", (), register) for register in before}
        self.run(loop.body, values | {loop.result: ("column",)}, _EACH_TILE)
        for uses in self._uses.values():
            expect(set(uses) in ({"push"}, {"indexed"}, {"front", "pop"}))
            expect(uses.count("push") + uses.count("pop") <= 1)
        self._has_packed = any(each.name == "pack_tile" for each in loop.body)
        self._registers = {register: self._folded(register, start) for register, start in before.items()}

    def _folded(self, register: int, start: int) -> int:
        """A register that outlives a pass must gather all its tiles, less their padding."""
        name, operands, _ = self.terms[self._registers[register]]
        kinds = {each.combine: kind for kind, each in ROW_REDUCTIONS.items()}
        identity = self._term("bits", (), ROW_REDUCTIONS[kinds[name]].identity)
        expect(start == identity and operands[0] == self._term("carried", (), register))
        value = operands[1]
        if self._width % TILE:
            inside = self._term("lt_int32_tile", [self._term("columns"), self._term("bits", (), self._width)])
            masked = self.terms[value]
            expect(masked.name == "where_int32_tile" and masked.terms[::2] == (inside, identity))
            value = masked.terms[1]
        return self._term("lanes", [value], kinds[name])

    def _step(self, instruction: Instruction, operands: list[Any], depth: int) -> Any:
        step: Any = (instruction.name, *operands)
        match step:
            case "arith.muli", ("row",), self._columns:
                return ("first",)
            case "arith.addi", ("first",), ("column",):
                return ("tile",)
            case "arith.addi", ("column",), 1:
                return ("count",)
            case "source_tile", ("first",) if instruction.attributes[3][-1] == 1:
                return super()._step(instruction, [("tile",)], depth)
            case "iota_tile", ("first",), register if instruction.attributes[2][-1] == 0:
                return super()._step(instruction, [("tile",), register], depth)
            case "iota_tile", ("column",), register if instruction.attributes == column_numbers(self._width):
                self._registers[register] = self._term("columns")
            case "sfpu_reduce_row_sum" | "sfpu_reduce_row_max" as name, register:
                lanes = self.terms[self._registers[register]]
                expect(lanes.name == "lanes" and ROW_REDUCTIONS[lanes.detail[0]].finish == name)
                self._registers[register] = self._term("first_column", lanes.terms, *lanes.detail)
            case "sfpu_add_bcast_col", register, source:
                column = self.terms[self._registers[source]]
                expect(column.name == "first_column")
                expect(self._registers[register] == self._term("bits", (), NEGATIVE_ZERO))
                self._registers[register] = self._term(column.detail[0], column.terms)
            case "noc_async_write_tile", ("row",), tensor, buffer if depth == _EACH_ROW:
                expect(tiling(self.kernel.tensors[tensor].shape) == tiling((*self.domain.shape[:-1], 1)))
                self.outputs[tensor] = self._tile(buffer, depth)
            case _:
                return self._buffer_step(instruction, operands, depth)
        return None

    def _buffer_step(self, instruction: Instruction, operands: list[Any], depth: int) -> Any:
        step: Any = (instruction.name, *operands)
        match step:
            case "copy_tile", buffer, 0, register if self.queues[buffer][0][0] == _EACH_ROW == depth - 1:
                self._registers[register] = self._tile(buffer, _EACH_ROW)
                return None
            case "copy_tile", buffer, ("column",), register:
                self._uses.setdefault(buffer, []).append("indexed")
                self._registers[register] = self._tile(buffer, _EACH_TILE)
                return None
            case "cb_pop_front", buffer, self._columns if self.queues[buffer][0][0] == _EACH_TILE == depth + 1:
                del self.queues[buffer][0]
                return None
            case ("copy_tile", buffer, *_) | ("noc_async_write_tile", _, _, buffer) if depth == _EACH_TILE:
                self._uses.setdefault(buffer, []).append("front")
            case "cb_push_back" | "cb_pop_front" as name, buffer, _ if depth == _EACH_TILE:
                self._uses.setdefault(buffer, []).append(name.split("_")[1])
        return super()._step(instruction, operands, depth)
