"""The three threads of an elementwise kernel. Each core works out the scalars once, then streams its share of tiles."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping

from ttc.dialects.kit import Tensor
from ttc.dialects.ttkernel import Operand
from ttc.hardware.kernels.ir import Kernel
from ttc.hardware.kernels.streams import Stream
from ttc.hardware.targets import Chip
from ttc.passes.cluster.holding import Holding, choose_holding
from ttc.passes.cluster.plumbing import DOUBLE, Generator, Tensors


def generate(stream: Stream, inputs: Tensors, outputs: Tensors, chip: Chip) -> Kernel | None:
    """None where the formula needs more registers, buffers or code than a core has."""
    holding = choose_holding(stream, inputs, chip)
    generator = (
        _HoldingGenerator(stream, inputs, outputs, holding) if holding else TileGenerator(stream, inputs, outputs)
    )
    return generator.kernel("elementwise", generator.pieces, chip)


class TileGenerator(Generator):
    def __init__(self, stream: Stream, inputs: Tensors, outputs: Tensors) -> None:
        super().__init__(stream, inputs, outputs)
        self.pieces = max(output.tiles for output in outputs)
        self._scalars: dict[int, None] = {}
        for number, term in enumerate(self._terms):
            if term.name not in ("tensor", "iota") and all(operand in self._scalars for operand in term.terms):
                self._scalars[number] = None
        self._streamed = {
            number: self._input_buffer(number, self._buffered(number))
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

    def _buffered(self, leaf: int) -> int:
        return DOUBLE

    def _each_tile(self) -> contextlib.AbstractContextManager[Tensor]:
        return self._thread.share(self.pieces)

    def _each_computed_tile(self) -> contextlib.AbstractContextManager[Tensor]:
        return self._each_tile()

    def reader(self) -> None:
        self._read_elements()
        if self._streamed:
            with self._each_tile() as tile:
                self._fetch(self._streamed, tile)

    def _fetch(self, leaves: Iterable[int], tile: Tensor) -> None:
        if tiles := {number: self._source(number, tile) for number in leaves}:
            self._read(self._streamed, tiles)

    def _source(self, number: int, tile: Tensor) -> Tensor:
        shape, view, _, extent = attributes = self._terms[number].detail[1:]
        return tile if shape == view == extent else self._thread.emit("source_tile", tile, attributes=attributes)

    def compute(self) -> None:
        self._take_words()
        per_tile = [number for number, term in enumerate(self._terms) if term.terms and number not in self._scalars]
        used = {x for number in per_tile for x in self._terms[number].terms}.union(x for x, *_ in self._tile_outputs)
        worked_out = [number for number in self._scalars if number not in self._words]
        # DST is emptied after each tile, so a scalar that was worked out there comes back through a buffer.
        kept = {number: self._buffer("int32", 1, f"scalar{number}") for number in worked_out if number in used}
        if kept or self._scalar_outputs:
            self._give(worked_out, [*kept.items(), *(each[:2] for each in self._scalar_outputs)])
        for number, buffer in kept.items():
            self._take_word(number, buffer)
        if self._tile_outputs:
            with self._each_computed_tile() as tile:
                self._give(per_tile, [each[:2] for each in self._tile_outputs], tile)

    def _load(self, number: int, at: Operand) -> int:
        if number not in self._streamed:
            return self._thread.tile("iota_tile", at, attributes=self._terms[number].detail)
        self._thread.emit("cb_wait_front", self._streamed[number], 1)
        register = self._thread.tile("copy_tile", self._streamed[number], 0)
        self._thread.emit("cb_pop_front", self._streamed[number], 1)
        return register

    def writer(self) -> None:
        for _, buffer, output in self._scalar_outputs:
            self._thread.emit("cb_wait_front", buffer, 1)
            with self._thread.loop(self._thread.emit("core_index"), 1):  # on the first core alone
                self._thread.emit("noc_async_write_tile", 0, len(self._inputs) + output, buffer)
                self._thread.emit("noc_async_write_barrier")
            self._thread.emit("cb_pop_front", buffer, 1)
        if self._tile_outputs:
            with self._each_tile() as tile:
                self._write(tile, {output: buffer for _, buffer, output in self._tile_outputs})


class _HoldingGenerator(TileGenerator):
    """Its pieces of work are runs of rows, for which it keeps the tiles that it has spread."""

    def __init__(self, stream: Stream, inputs: Tensors, outputs: Tensors, holding: Holding) -> None:
        self._rows, self._columns, self._for_a_run, self._for_a_row = holding
        super().__init__(stream, inputs, outputs)
        self.pieces //= self._rows * self._columns

    def _buffered(self, leaf: int) -> int:
        return max(DOUBLE, self._for_a_run.get(leaf, 0))

    @contextlib.contextmanager
    def _stepping(self, first: Operand, count: int, step: int = 1) -> Iterator[Tensor]:
        with self._thread.loop(0, count * step, step) as offset:
            self._offset = offset
            yield self._thread.emit("arith.addi", first, offset)

    @contextlib.contextmanager
    def _each_run(self) -> Iterator[Tensor]:
        with self._thread.share(self.pieces) as run:
            yield self._thread.emit("arith.muli", run, self._rows * self._columns)

    @contextlib.contextmanager
    def _each_tile(self) -> Iterator[Tensor]:
        with self._each_run() as first, self._stepping(first, self._rows * self._columns) as tile:
            yield tile

    def reader(self) -> None:
        self._read_elements()
        wide = [leaf for leaf, count in self._for_a_run.items() if count > 1]
        streamed = [leaf for leaf in self._streamed if leaf not in (*self._for_a_run, *self._for_a_row)]
        with self._each_run() as first:
            self._fetch([leaf for leaf in self._for_a_run if leaf not in wide], first)
            if wide:
                with self._stepping(first, self._columns) as tile:
                    self._fetch(wide, tile)
            with self._stepping(first, self._rows, self._columns) as start:
                self._fetch(self._for_a_row, start)
                with self._stepping(start, self._columns) as tile:
                    self._fetch(streamed, tile)

    @contextlib.contextmanager
    def _holding(self, counts: Mapping[int, int]) -> Iterator[None]:
        for leaf, count in counts.items():
            self._thread.emit("cb_wait_front", self._streamed[leaf], count)
        yield
        for leaf, count in counts.items():
            self._thread.emit("cb_pop_front", self._streamed[leaf], count)

    @contextlib.contextmanager
    def _each_computed_tile(self) -> Iterator[Tensor]:
        with (
            self._each_run() as first,
            self._holding(self._for_a_run),
            self._stepping(first, self._rows, self._columns) as start,
            self._holding(dict.fromkeys(self._for_a_row, 1)),
            self._stepping(start, self._columns) as tile,
        ):
            yield tile

    def _load(self, number: int, at: Operand) -> int:
        if number not in (*self._for_a_run, *self._for_a_row):
            return super()._load(number, at)
        column = self._offset if self._for_a_run.get(number, 1) > 1 else 0
        return self._thread.tile("copy_tile", self._streamed[number], column)
