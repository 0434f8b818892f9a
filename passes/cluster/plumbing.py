"""What all generated kernels share: their buffers, how tiles and scalars come in, and the limits of a core."""

from __future__ import annotations

from collections.abc import Mapping

from ttc.dialects.ttkernel import ThreadBuilder
from ttc.runtime.errors import CompileError
from ttc.runtime.hardware.targets import TILE, Chip
from ttc.runtime.kernels import ir
from ttc.runtime.kernels.ir import CircularBuffer, Kernel, KernelTensor, Operand
from ttc.runtime.kernels.streams import Stream

DOUBLE = 2  # one tile is moved while the other is worked on
Tensors = tuple[KernelTensor, ...]


class Generator:
    """Terms go by their numbers in the stream."""

    def __init__(self, stream: Stream, inputs: Tensors, outputs: Tensors) -> None:
        self._terms, self._inputs, self._outputs = stream.terms, inputs, outputs
        self.buffers: list[CircularBuffer] = []
        self._elements = {
            number: self._input_buffer(number, 1) for number, term in enumerate(self._terms) if term.name == "element"
        }

    def reader(self) -> tuple[ir.Instruction, ...]:
        raise NotImplementedError

    def compute(self) -> tuple[ir.Instruction, ...]:
        raise NotImplementedError

    def writer(self) -> tuple[ir.Instruction, ...]:
        raise NotImplementedError

    def kernel(self, name: str, pieces: int, chip: Chip) -> Kernel | None:
        """For so many pieces of work. None where it needs more registers, buffers or code than a core has."""
        try:
            threads = self.reader(), self.compute(), self.writer()
        except CompileError:
            return None
        cores, buffers = min(pieces, chip.cores), tuple(self.buffers)
        kernel = Kernel(name, min(cores, chip.grid[0]), cores, self._inputs, self._outputs, buffers, threads)
        size = ir.code_bytes(each.name for each in ir.walk(kernel.thread("compute")))
        return kernel if len(buffers) <= ir.MAX_BUFFERS and size <= ir.MAX_CODE_BYTES else None

    def _buffer(self, dtype: str, tiles: int, name: str) -> int:
        self.buffers.append(CircularBuffer(dtype, tiles, name))
        return len(self.buffers) - 1

    def _input_buffer(self, leaf: int, tiles: int) -> int:
        tensor = self._terms[leaf].detail[0]
        return self._buffer(self._inputs[tensor].dtype, tiles, f"in{tensor}")

    def _place(self, element: int) -> tuple[int, int, int]:
        """The tile, row and column."""
        tensor, index = self._terms[element].detail
        shape = ir.as_matrices(self._inputs[tensor].shape)
        (height, width), (down, across) = shape[-2:], ir.tile_counts(shape)[-2:]
        matrix, row, column = index // (height * width), index // width % height, index % width
        return (matrix * down + row // TILE) * across + column // TILE, row % TILE, column % TILE

    def _read_elements(self, thread: ThreadBuilder) -> None:
        if self._elements:
            self._read(thread, self._elements, {number: self._place(number)[0] for number in self._elements})

    def _read(self, thread: ThreadBuilder, buffers: Mapping[int, int], tiles: Mapping[int, Operand]) -> None:
        for number, tile in tiles.items():
            thread.emit("cb_reserve_back", buffers[number], 1)
            thread.emit("noc_async_read_tile", tile, self._terms[number].detail[0], buffers[number])
        thread.emit("noc_async_read_barrier")
        for number in tiles:
            if self._terms[number].name == "tensor":
                _, shape, _, _, extent = self._terms[number].detail
                for name, dim in ("spread_first_column", -1), ("spread_first_row", -2):
                    if extent[dim] < shape[dim]:
                        thread.emit(name, buffers[number])
            thread.emit("cb_push_back", buffers[number], 1)

    def _take_words(self, thread: ThreadBuilder) -> dict[int, Operand]:
        """The bits of each constant, and of each scalar that is read."""
        words = {number: term.detail[0] for number, term in enumerate(self._terms) if term.name == "bits"}
        for number, buffer in self._elements.items():
            words[number] = take_word(thread, buffer, *self._place(number)[1:])
        return words

    def _write(self, thread: ThreadBuilder, tile: Operand, buffers: Mapping[int, int]) -> None:
        """`buffers` are by the position of their output."""
        for output, buffer in buffers.items():
            thread.emit("cb_wait_front", buffer, 1)
            thread.emit("noc_async_write_tile", tile, len(self._inputs) + output, buffer)
        thread.emit("noc_async_write_barrier")
        for buffer in buffers.values():
            thread.emit("cb_pop_front", buffer, 1)


def take_word(thread: ThreadBuilder, buffer: int, row: int, column: int) -> str:
    thread.emit("cb_wait_front", buffer, 1)
    word = thread.emit("read_tile_value", buffer, row, column)
    thread.emit("cb_pop_front", buffer, 1)
    return word
