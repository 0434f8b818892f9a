"""What all generated kernels share: their buffers, how tiles and scalars come in, and the limits of a core."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from ttc.dialects.ttkernel import Operand, ThreadBuilder
from ttc.hardware.errors import CompileError
from ttc.hardware.kernels import ir
from ttc.hardware.kernels.ir import CircularBuffer, Kernel, KernelTensor
from ttc.hardware.kernels.streams import Stream
from ttc.hardware.targets import TILE, Chip
from ttc.passes.kernels import lower_thread

DOUBLE = 2  # one tile is moved while the other is worked on
Tensors = tuple[KernelTensor, ...]


def place_of_element(tensor: KernelTensor, index: int) -> tuple[int, int, int]:
    """The tile, row and column."""
    (height, width), (down, across) = ir.as_matrices(tensor.shape)[-2:], ir.tile_counts(tensor.shape)[-2:]
    matrix, row, column = index // (height * width), index // width % height, index % width
    return (matrix * down + row // TILE) * across + column // TILE, row % TILE, column % TILE


class Generator:
    """Terms go by their numbers in the stream."""

    _copies_at_each_use = False

    def __init__(self, stream: Stream, inputs: Tensors, outputs: Tensors) -> None:
        self._stream, self._terms, self._inputs, self._outputs = stream, stream.terms, inputs, outputs
        self.buffers: list[CircularBuffer] = []
        self._elements = {
            number: self._input_buffer(number, 1) for number, term in enumerate(self._terms) if term.name == "element"
        }

    def reader(self) -> None:
        raise NotImplementedError

    def compute(self) -> None:
        raise NotImplementedError

    def writer(self) -> None:
        raise NotImplementedError

    def kernel(self, name: str, pieces: int, chip: Chip) -> Kernel | None:
        """For so many pieces of work. None where it needs more registers, buffers or code than a core has."""
        if ir.code_bytes(term.name for term in self._terms) > ir.MAX_CODE_BYTES:
            return None
        try:
            threads = tuple(map(self._built, (self.reader, self.compute, self.writer)))
        except CompileError:
            return None
        cores, buffers = min(pieces, chip.cores), tuple(self.buffers)
        grid = min(cores, chip.grid[0]), cores
        kernel = Kernel(name, *grid, self._inputs, self._outputs, buffers, threads, formula=self._stream)
        size = ir.code_bytes(each.name for each in ir.walk(kernel.thread("compute")))
        return kernel if len(buffers) <= ir.MAX_BUFFERS and size <= ir.MAX_CODE_BYTES else None

    def _built(self, build: Callable[[], None]) -> tuple[ir.Instruction, ...]:
        self._thread = ThreadBuilder()
        build()
        return lower_thread(self._thread)

    def _buffer(self, dtype: str, tiles: int, name: str) -> int:
        self.buffers.append(CircularBuffer(dtype, tiles, name))
        return len(self.buffers) - 1

    def _input_buffer(self, leaf: int, tiles: int) -> int:
        tensor = self._terms[leaf].detail[0]
        return self._buffer(self._inputs[tensor].dtype, tiles, f"in{tensor}")

    def _place(self, element: int) -> tuple[int, int, int]:
        tensor, index = self._terms[element].detail
        return place_of_element(self._inputs[tensor], index)

    def _read_elements(self) -> None:
        if self._elements:
            self._read(self._elements, {number: self._place(number)[0] for number in self._elements})

    def _read(self, buffers: Mapping[int, int], tiles: Mapping[int, Operand]) -> None:
        for number, tile in tiles.items():
            self._thread.emit("cb_reserve_back", buffers[number], 1)
            self._thread.emit("noc_async_read_tile", tile, self._terms[number].detail[0], buffers[number])
        self._thread.emit("noc_async_read_barrier")
        for number in tiles:
            if self._terms[number].name == "tensor":
                _, shape, _, _, extent = self._terms[number].detail
                for name, dim in ("spread_first_column", -1), ("spread_first_row", -2):
                    if extent[dim] < shape[dim]:
                        self._thread.emit(name, buffers[number])
            self._thread.emit("cb_push_back", buffers[number], 1)

    def _take_words(self) -> None:
        """The bits of each constant, and of each scalar that is read."""
        self._words = {number: term.detail[0] for number, term in enumerate(self._terms) if term.name == "bits"}
        for number, buffer in self._elements.items():
            self._take_word(number, buffer, *self._place(number)[1:])

    def _take_word(self, number: int, buffer: int, row: int = 0, column: int = 0) -> None:
        self._thread.emit("cb_wait_front", buffer, 1)
        self._words[number] = self._thread.emit("read_tile_value", buffer, row, column)
        self._thread.emit("cb_pop_front", buffer, 1)

    def _load(self, number: int, at: Operand) -> int:
        """Brings a term that is not worked out here into a register, at a turn of the loop."""
        raise NotImplementedError

    def _evaluate(self, numbers: Iterable[int], roots: Iterable[int], at: Operand = 0) -> list[int]:
        """Works out these terms, and gives the registers of the roots. Any other enters DST when it is needed."""
        registers: dict[int, int] = {}

        def register(number: int) -> int:
            if number in self._words:
                return self._thread.tile("fill_tile", self._words[number])
            if number not in registers and self._copies_at_each_use:
                return self._load(number, at)
            if number not in registers:
                registers[number] = self._load(number, at)
            return registers[number]

        for number in numbers:
            name, operands, _ = self._terms[number]
            # Tiles before numbers, since copying one in would make a number take up a real register.
            given = {each: register(each) for each in sorted(set(operands), key=self._words.__contains__)}
            registers[number] = self._thread.tile(name, *map(given.__getitem__, operands))
        return [register(root) for root in roots]

    def _give(self, numbers: Iterable[int], packed: Sequence[tuple[int, int]], at: Operand = 0) -> None:
        """Works out these terms, and pushes each packed one into its buffer."""
        self._thread.emit("tile_regs_acquire")
        registers = self._evaluate(numbers, [number for number, _ in packed], at)
        self._thread.pack([(register, buffer) for register, (_, buffer) in zip(registers, packed)])

    def _write(self, tile: Operand, buffers: Mapping[int, int]) -> None:
        """`buffers` are by the position of their output."""
        for output, buffer in buffers.items():
            self._thread.emit("cb_wait_front", buffer, 1)
            self._thread.emit("noc_async_write_tile", tile, len(self._inputs) + output, buffer)
        self._thread.emit("noc_async_write_barrier")
        for buffer in buffers.values():
            self._thread.emit("cb_pop_front", buffer, 1)
