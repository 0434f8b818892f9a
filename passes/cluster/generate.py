"""The three threads of an elementwise kernel. Each core works out the scalars once, then streams its share of tiles."""

from __future__ import annotations

import math
from collections.abc import Iterable

from ttc.dialects.ttkernel import ThreadBuilder
from ttc.passes.cluster.plumbing import DOUBLE, Generator, Tensors, take_word
from ttc.runtime.hardware.targets import Chip
from ttc.runtime.kernels import ir
from ttc.runtime.kernels.ir import Kernel, Operand
from ttc.runtime.kernels.streams import Stream


def generate(stream: Stream, inputs: Tensors, outputs: Tensors, chip: Chip) -> Kernel | None:
    """None where the formula needs more registers, buffers or code than a core has."""
    if ir.code_bytes(term.name for term in stream.terms) > ir.MAX_CODE_BYTES:
        return None
    generator = _Generator(stream, inputs, outputs)
    return generator.kernel("elementwise", generator.tiles, chip)


class _Generator(Generator):
    def __init__(self, stream: Stream, inputs: Tensors, outputs: Tensors) -> None:
        super().__init__(stream, inputs, outputs)
        self.tiles = max(output.tiles for output in outputs)
        self._scalars: dict[int, None] = {}
        for number, term in enumerate(self._terms):
            if term.name not in ("tensor", "iota") and all(operand in self._scalars for operand in term.terms):
                self._scalars[number] = None
        self._streamed = {
            number: self._input_buffer(number, DOUBLE)
            for number, term in enumerate(self._terms)
            if term.name == "tensor"
        }
        # Of each output: its term, its buffer and its position.
        self._scalar_outputs: list[tuple[int, int, int]] = []
        self._tile_outputs: list[tuple[int, int, int]] = []
        for index, (term_number, output) in enumerate(zip(stream.outputs, outputs)):
            is_scalar = math.prod(output.shape) == 1
            buffer = self._buffer(output.dtype, 1 if is_scalar else DOUBLE, f"out{index}")
            (self._scalar_outputs if is_scalar else self._tile_outputs).append((term_number, buffer, index))

    def reader(self) -> tuple[ir.Instruction, ...]:
        thread = ThreadBuilder()
        self._read_elements(thread)
        if self._streamed:
            with thread.share(self.tiles) as tile:
                tiles = {number: self._source(thread, number, tile) for number in self._streamed}
                self._read(thread, self._streamed, tiles)
        return thread.finish()

    def _source(self, thread: ThreadBuilder, number: int, tile: str) -> str:
        shape, view, _, extent = attributes = self._terms[number].detail[1:]
        return tile if shape == view == extent else thread.emit("source_tile", tile, attributes=attributes)

    def compute(self) -> tuple[ir.Instruction, ...]:
        thread = ThreadBuilder()
        words = self._take_words(thread)
        per_tile = [number for number, term in enumerate(self._terms) if term.terms and number not in self._scalars]
        used = {x for number in per_tile for x in self._terms[number].terms}.union(x for x, *_ in self._tile_outputs)
        worked_out = [number for number in self._scalars if number not in words]
        # DST is emptied after each tile, so a scalar that was worked out there comes back through a buffer.
        kept = {number: self._buffer("int32", 1, f"scalar{number}") for number in worked_out if number in used}
        if kept or self._scalar_outputs:
            self._evaluate(thread, worked_out, words, [*kept.items(), *(each[:2] for each in self._scalar_outputs)])
        words |= {number: take_word(thread, buffer, 0, 0) for number, buffer in kept.items()}
        if self._tile_outputs:
            with thread.share(self.tiles) as tile:
                self._evaluate(thread, per_tile, words, [each[:2] for each in self._tile_outputs], tile)
        return thread.finish()

    def _evaluate(
        self,
        thread: ThreadBuilder,
        numbers: Iterable[int],
        words: dict[int, Operand],
        packed: list[tuple[int, int]],
        tile: str = "",
    ) -> None:
        """A leaf enters DST when it is first needed."""
        registers: dict[int, int] = {}

        def register(number: int) -> int:
            if number in words:
                return thread.tile("fill_tile", words[number])
            if number in self._streamed and number not in registers:
                thread.emit("cb_wait_front", self._streamed[number], 1)
                registers[number] = thread.tile("copy_tile", self._streamed[number], 0)
                thread.emit("cb_pop_front", self._streamed[number], 1)
            elif number not in registers:
                registers[number] = thread.tile("iota_tile", tile, attributes=self._terms[number].detail)
            return registers[number]

        thread.emit("tile_regs_acquire")
        for number in numbers:
            name, operands, _ = self._terms[number]
            # Tiles before numbers, since copying one in would make a number take up a real register.
            given = {operand: register(operand) for operand in sorted(set(operands), key=words.__contains__)}
            registers[number] = thread.tile(name, *map(given.__getitem__, operands))
        thread.pack([(register(number), buffer) for number, buffer in packed])

    def writer(self) -> tuple[ir.Instruction, ...]:
        thread = ThreadBuilder()
        for _, buffer, output in self._scalar_outputs:
            thread.emit("cb_wait_front", buffer, 1)
            with thread.loop(thread.emit("core_index"), 1):  # on the first core alone
                thread.emit("noc_async_write_tile", 0, len(self._inputs) + output, buffer)
                thread.emit("noc_async_write_barrier")
            thread.emit("cb_pop_front", buffer, 1)
        if self._tile_outputs:
            with thread.share(self.tiles) as tile:
                self._write(thread, tile, {output: buffer for _, buffer, output in self._tile_outputs})
        return thread.finish()
