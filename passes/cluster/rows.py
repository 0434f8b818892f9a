"""The three threads of a kernel with sums or maxima along rows, such as the backward pass of a norm or a softmax.

Each core takes whole rows of tiles. It passes along a row once for each step of reductions, and once more for the
results. A term is *wide* where it varies along the row. Wide terms are worked out again in each pass that needs them,
from inputs that stay in L1 where they fit; the others are worked out once a row, and wait in buffers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ttc.dialects.kit import Tensor
from ttc.dialects.ttkernel import Operand
from ttc.hardware.kernels import ir
from ttc.hardware.kernels.ir import Kernel, KernelTensor
from ttc.hardware.kernels.streams import NEGATIVE_ZERO, ROW_REDUCTIONS, Stream
from ttc.hardware.targets import TILE, Chip
from ttc.hardware.tensors import TILE_BYTES
from ttc.passes.cluster.plumbing import DOUBLE, Generator, Tensors
from ttc.passes.cluster.sums import steps_of, wide_terms, with_fewer_passes

L1_SHARE = 0.45  # for whole rows of the inputs, as much as a matmul's blocks may take


class _Thrift(NamedTuple):
    """How sparing a kernel is with the registers of DST."""

    reductions_a_pass: int
    copies_at_each_use: bool


_THRIFTS = _Thrift(4, False), _Thrift(3, True), _Thrift(1, True)


def generate_rows(stream: Stream, inputs: Tensors, outputs: Tensors, chip: Chip) -> Kernel | None:
    """None where the formula needs more registers, buffers or code than a core has."""
    stream = with_fewer_passes(stream)
    generators = (_RowGenerator(stream, inputs, outputs, chip, thrift) for thrift in _THRIFTS)
    return next(filter(None, (each.kernel("rowwise", each.rows, chip) for each in generators)), None)


class _RowGenerator(Generator):
    def __init__(self, stream: Stream, inputs: Tensors, outputs: Tensors, chip: Chip, thrift: _Thrift) -> None:
        super().__init__(stream, inputs, outputs)
        self._results = stream.outputs
        self._reductions_a_pass, self._copies_at_each_use = thrift
        self._width, self._columns = stream.shape[-1], ir.tile_counts(stream.shape)[-1]
        self.rows = KernelTensor(stream.shape, "float32").tiles // self._columns
        self._wide = wide_terms(self._terms)
        leaves = [number for number, term in enumerate(self._terms) if term.name == "tensor"]
        wide = [leaf for leaf in leaves if leaf in self._wide]
        self._held_rows = self._rows_that_fit(wide, chip)
        self._wide_inputs = {leaf: self._input_buffer(leaf, self._held_rows * self._columns or DOUBLE) for leaf in wide}
        self._narrow_inputs = {leaf: self._input_buffer(leaf, DOUBLE) for leaf in leaves if leaf not in self._wide}
        buffers = {index: self._buffer(output.dtype, DOUBLE, f"out{index}") for index, output in enumerate(outputs)}
        widths = [ir.as_matrices(output.shape)[-1] for output in outputs]
        self._narrow_outputs = {index: buffer for index, buffer in buffers.items() if widths[index] == 1}
        self._wide_outputs = {index: buffer for index, buffer in buffers.items() if index not in self._narrow_outputs}
        self._reductions = self._reductions_by_pass()

    def _rows_that_fit(self, leaves: Iterable[int], chip: Chip) -> int:
        """With none, each pass reads its inputs again."""
        row_bytes = self._columns * sum(TILE_BYTES[self._inputs[self._terms[leaf].detail[0]].dtype] for leaf in leaves)
        wanted = DOUBLE if self.rows > chip.cores else 1
        return min(wanted, int(chip.l1_usable_bytes * L1_SHARE) // max(row_bytes, 1))

    def _reductions_by_pass(self) -> list[list[int]]:
        """Each as late as it can be, where it shares more of its work with the others."""
        reductions = [number for number, term in enumerate(self._terms) if term.name in ROW_REDUCTIONS]
        latest = [max(steps_of(self._terms))] * len(self._terms)
        for number, (name, operands, _) in reversed(list(enumerate(self._terms))):
            for operand in operands:
                latest[operand] = min(latest[operand], latest[number] - (name in ROW_REDUCTIONS))
        by_step: dict[int, list[int]] = {}
        for number in reductions:
            by_step.setdefault(latest[number], []).append(number)
        most = self._reductions_a_pass
        return [
            each[start : start + most] for _, each in sorted(by_step.items()) for start in range(0, len(each), most)
        ]

    def _needed(self, roots: Iterable[int], is_given: Callable[[int], bool]) -> list[int]:
        """Each term after its operands and just before its first use, down to those that are given."""
        order: dict[int, None] = {}
        pending = list(roots)[::-1]
        while pending:
            operands = () if is_given(pending[-1]) else self._terms[pending[-1]].terms
            missing = [operand for operand in operands if operand not in order]
            if missing:
                pending.append(max(missing))
            else:
                order[pending.pop()] = None
        return list(order)

    def _in_pass(self, roots: Iterable[int]) -> list[int]:
        return self._needed(roots, lambda number: number not in self._wide)

    def _pass_roots(self) -> list[list[int]]:
        summed = [[self._terms[number].terms[0] for number in numbers] for numbers in self._reductions]
        return summed + [[self._results[index] for index in self._wide_outputs]] * bool(self._wide_outputs)

    def reader(self) -> None:
        self._read_elements()
        passes = [list(self._wide_inputs)] if self._held_rows else map(self._in_pass, self._pass_roots())
        with self._thread.share(self.rows) as row:
            first = self._thread.emit("arith.muli", row, self._columns)
            if self._narrow_inputs:
                self._read(self._narrow_inputs, self._sources(self._narrow_inputs, first))
            for numbers in passes:
                if leaves := [number for number in numbers if number in self._wide_inputs]:
                    with self._thread.loop(0, self._columns) as column:
                        tile = self._thread.emit("arith.addi", first, column)
                        self._read(self._wide_inputs, self._sources(leaves, tile))

    def _sources(self, leaves: Iterable[int], tile: Tensor) -> dict[int, Operand]:
        return {
            leaf: self._thread.emit("source_tile", tile, attributes=self._terms[leaf].detail[1:]) for leaf in leaves
        }

    def writer(self) -> None:
        with self._thread.share(self.rows) as row:
            if self._narrow_outputs:
                self._write(row, self._narrow_outputs)
            if self._wide_outputs:
                first = self._thread.emit("arith.muli", row, self._columns)
                with self._thread.loop(0, self._columns) as column:
                    self._write(self._thread.emit("arith.addi", first, column), self._wide_outputs)

    def compute(self) -> None:
        self._take_words()
        self._kept = dict(self._narrow_inputs)
        self._arrived: set[int] = set()
        with self._thread.share(self.rows) as row:
            self._first = self._thread.emit("arith.muli", row, self._columns)
            for buffer in self._kept.values():
                self._thread.emit("cb_wait_front", buffer, 1)
            for numbers in self._reductions:
                self._reduce(numbers)
            if self._narrow_outputs:
                self._once_a_row([(self._results[index], buffer) for index, buffer in self._narrow_outputs.items()])
            if self._wide_outputs:
                self._give_results()
            for buffer in self._kept.values():
                self._thread.emit("cb_pop_front", buffer, 1)
            for buffer in self._wide_inputs.values() if self._held_rows else ():
                self._thread.emit("cb_wait_front", buffer, self._columns)
                self._thread.emit("cb_pop_front", buffer, self._columns)

    def _new_buffers(self, numbers: Iterable[int]) -> dict[int, int]:
        return {number: self._buffer("int32", 1, f"row{number}") for number in numbers}  # as int32, any bits last

    def _keep(self, buffers: dict[int, int]) -> None:
        self._kept |= buffers
        for buffer in buffers.values():
            self._thread.emit("cb_wait_front", buffer, 1)

    def _once_a_row(self, packed: Sequence[tuple[int, int]]) -> None:
        needed = self._needed([number for number, _ in packed], self._kept.__contains__)
        self._give(self._unknown(needed), packed)

    def _unknown(self, numbers: Iterable[int]) -> list[int]:
        return [number for number in numbers if self._terms[number].terms and number not in self._kept]

    def _prepare(self, roots: Sequence[int]) -> list[int]:
        """Works out what is the same all along the row, and gives the terms of the pass."""
        numbers = self._in_pass(roots)
        for number in self._unknown(sorted(set(numbers) - self._wide)):
            buffers = self._new_buffers([number])
            self._once_a_row(list(buffers.items()))
            self._keep(buffers)
        return numbers

    def _reduce(self, numbers: Sequence[int]) -> None:
        roots = [self._terms[number].terms[0] for number in numbers]
        kinds, needed = [ROW_REDUCTIONS[self._terms[number].name] for number in numbers], self._prepare(roots)
        self._thread.emit("tile_regs_acquire")
        totals = [self._thread.tile("fill_tile", kind.identity) for kind in kinds]
        with self._thread.loop(0, self._columns) as column:
            values = self._at_column(needed, roots, column)
            if self._width % TILE:
                positions = self._thread.tile("iota_tile", column, attributes=((1, self._width), (0,), (0, 1)))
                inside = self._thread.tile("lt_int32_tile", positions, self._thread.tile("fill_tile", self._width))
                values = [
                    self._thread.tile("where_int32_tile", inside, value, self._thread.tile("fill_tile", kind.identity))
                    for kind, value in zip(kinds, values)
                ]
            for kind, total, value in zip(kinds, totals, values):
                self._thread.emit(kind.combine, total, value, total)
        spreads = []
        for kind, total in zip(kinds, totals):
            self._thread.emit(kind.finish, total)
            spreads.append(self._thread.tile("fill_tile", NEGATIVE_ZERO))
            self._thread.emit("sfpu_add_bcast_col", spreads[-1], total)
        buffers = self._new_buffers(numbers)
        self._thread.pack(list(zip(spreads, buffers.values())))
        self._keep(buffers)

    def _give_results(self) -> None:
        roots = [self._results[index] for index in self._wide_outputs]
        needed = self._prepare(roots)
        with self._thread.loop(0, self._columns) as column:
            self._thread.emit("tile_regs_acquire")
            self._thread.pack(list(zip(self._at_column(needed, roots, column), self._wide_outputs.values())))

    def _at_column(self, needed: Sequence[int], roots: Sequence[int], column: Tensor) -> list[int]:
        buffers = [self._wide_inputs[number] for number in needed if number in self._wide_inputs]
        if not self._held_rows:
            for buffer in buffers:
                self._thread.emit("cb_wait_front", buffer, 1)
        elif awaited := [buffer for buffer in buffers if buffer not in self._arrived]:
            count = self._thread.emit("arith.addi", column, 1)
            for buffer in awaited:
                self._thread.emit("cb_wait_front", buffer, count)
            self._arrived.update(awaited)
        registers = self._evaluate(self._unknown(needed), roots, column)
        for buffer in () if self._held_rows else buffers:
            self._thread.emit("cb_pop_front", buffer, 1)
        return registers

    def _load(self, number: int, column: Operand) -> int:
        if number in self._kept:
            return self._thread.tile("copy_tile", self._kept[number], 0)
        if number in self._wide_inputs:
            return self._thread.tile("copy_tile", self._wide_inputs[number], column if self._held_rows else 0)
        tile = self._thread.emit("arith.addi", self._first, column) if column else self._first
        return self._thread.tile("iota_tile", tile, attributes=self._terms[number].detail)
