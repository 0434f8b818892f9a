"""Makes a reader, a compute thread and a writer from a block kernel's one description.

Every thread keeps the description's loops, and takes its own statements. So they move in step, and the order of the
description is one in which none has to wait.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ttc.dialects.ttkernel import ThreadBuilder, recorded
from ttc.hardware.costs.constants import FITTED
from ttc.hardware.costs.kernel import Machine, stream
from ttc.hardware.errors import CompileError, DeviceError
from ttc.hardware.kernels import cost
from ttc.hardware.kernels.by_blocks import check_blocks, grid_of
from ttc.hardware.kernels.ir import Instruction, Kernel, KernelTensor, Work, buffers_of, walk
from ttc.hardware.kernels.ops import (
    ARITHMETIC,
    COPIES,
    EACH,
    LOOP,
    PACKS,
    PARALLEL,
    PRODUCTS,
    READ_AT,
    SIGNATURES,
    THREADS,
    WRITE_AT,
)
from ttc.hardware.kernels.verify import check_fit, check_form
from ttc.hardware.targets import Chip
from ttc.hardware.tensors import DRAM, TensorSpec, ceil_div
from ttc.passes.kernels.blocks.indices import Index, Int, is_positive, least, operand, unravel
from ttc.passes.kernels.buffers import Buffers, place_arrays, separate_factors

_MULTICAST_GAIN = 1.02  # cores that wait for each other must be this much faster


class _Sharing(NamedTuple):
    """With `across`, the cores of a row differ in that counter alone, and those of a column in all the others."""

    columns: int
    cores: int
    across: str = ""


@functools.lru_cache(maxsize=1024)
def price(kernel: Kernel, chip: Chip) -> float:
    """In nanoseconds, with its tensors in DRAM."""
    specs = [TensorSpec(*tensor, "tile", DRAM) for tensor in kernel.tensors]
    return cost.estimate(kernel, specs, Machine(chip, FITTED)).ns


def streaming_ns(inputs: Sequence[KernelTensor], outputs: Sequence[KernelTensor], chip: Chip) -> float:
    """Of a call that does little but move these tensors, from DRAM and back."""
    given, results = ([TensorSpec(*tensor, "tile", DRAM) for tensor in side] for side in (inputs, outputs))
    return stream(Machine(chip, FITTED), given, results).finish().ns


def with_threads(kernel: Kernel, chip: Chip, *, checks: bool = False) -> Kernel:
    """For the way to share its work among the cores that is estimated fastest."""
    assert kernel.work
    work = separate_factors(kernel.work)
    buffers = place_arrays(work, 2)
    if sum(buffer.bytes for buffer in buffers.real) > chip.l1_usable_bytes:
        buffers = place_arrays(work, 1)
    made = []
    try:
        check_fit(dataclasses.replace(kernel, buffers=buffers.real), chip)
        sharings = list(_sharings(work, chip))
        if checks:
            check_blocks(kernel)
        for sharing in sharings:
            threads = tuple(_Thread(name, work, buffers, sharing).built() for name in THREADS)
            grid: dict[str, Any] = {"columns": sharing.columns, "cores": sharing.cores}
            made.append(dataclasses.replace(kernel, buffers=buffers.real, threads=threads, **grid))
        best = min(made, key=lambda each: price(each, chip) * (_MULTICAST_GAIN if each.semaphores else 1))
        check_fit(best, chip)
        check_form(best)
    except DeviceError as error:
        raise CompileError(error.cause, location=error.location or kernel.location, remedy=error.remedy) from None
    return best


def _sharings(work: Work, chip: Chip) -> Iterator[_Sharing]:
    loops = [op for op in work.body if op.name == PARALLEL]
    if len(loops) != 1 or loops[0] is not work.body[-1]:
        raise DeviceError("a block kernel ends with one nest of parallel loops")
    grid = grid_of(loops[0])[0]
    pieces, (columns, rows) = math.prod(grid.values()), chip.grid
    cores = min(pieces, chip.cores)
    yield _Sharing(min(cores, columns), cores)
    needs = _needs(work.body, grid)
    if any(needs[op] for op in walk(work.body) if op.name == LOOP) and pieces > cores:
        # Pieces differ in length. With these counts, no core keeps drawing the long ones.
        coprime = next(count for count in range(cores, 0, -1) if math.gcd(count, pieces) == 1)
        yield _Sharing(min(coprime, columns), coprime)
    loads = [needs[op] for op in walk(work.body) if op.name == READ_AT]
    for name, count in grid.items():
        groups = {_group(grid, name, needed) for needed in loads if name in needed}
        if count > 1 and (max(groups, default=1) > 1 or any(name not in needed for needed in loads)):
            unit = max((group for group in groups if group <= rows and group < pieces // count), default=1)
            width, height = _even_share(count, columns), unit * _even_share(pieces // count // unit, rows // unit)
            yield _Sharing(width, width * height, name)


def _even_share(count: int, most: int) -> int:
    return ceil_div(count, ceil_div(count, most))


def _group(grid: dict[str, int], across: str, needed: set[str]) -> int:
    """How many neighbours down a column of cores would load the same block."""
    others = (name for name in reversed(grid) if name != across)
    return math.prod(grid[name] for name in itertools.takewhile(lambda name: name not in needed, others))


def _needs(body: Sequence[Instruction], grid: dict[str, int]) -> dict[Instruction, set[str]]:
    """For each loop and each read, the counters of the grid that it depends on, or that the loops around it do."""
    values: dict[Any, set[str]] = {name: {name} for name in grid}
    needs = {}

    def visit(ops: Sequence[Instruction], around: set[str]) -> None:
        for op in ops:
            own = set().union(*(values.get(x, ()) for x in op.operands if isinstance(x, str)))
            values.setdefault(op.result or None, own)
            if op.name in (LOOP, READ_AT):
                needs[op] = around | own
            visit(op.body, around | own)

    visit(body, set())
    return needs


class _Thread:
    def __init__(self, name: str, work: Work, buffers: Buffers, sharing: _Sharing) -> None:
        self._name, self._work, self._buffers, self._sharing = name, work, buffers, sharing
        self._grid = grid_of(work.body[-1])[0]
        self._needs = _needs(work.body, self._grid) if sharing.across and name == "reader" else {}
        self._outgoing = buffers_of(work.body, WRITE_AT)
        self._builder, self._values = ThreadBuilder(), dict[Any, Any]()
        self._groups: dict[int, int] = {}  # each size has semaphores of its own
        self._is_own: Int = 1  # 0 on a core that only keeps its row and column company

    def built(self) -> tuple[Instruction, ...]:
        self._core = Index(self._builder, self._builder.emit("core_index"))
        self._control(self._work.body)
        return _without_unused(recorded(self._builder.finish(), {}), set())

    def _control(self, body: Sequence[Instruction]) -> None:
        held: list[int] = []
        unsettled: set[int] = set()
        for op in body:
            self._builder.location = op.location
            read = (
                buffers_of([op], *COPIES, *PRODUCTS, "read_value_at") if op.name not in (LOOP, PARALLEL) else unsettled
            )
            if not unsettled.isdisjoint(read):
                self._settle(unsettled)
            if op.name == PARALLEL:
                with self._pieces() as counters:
                    self._values |= {name: operand(value) for name, value in counters.items()}
                    self._control(grid_of(op)[1])
            elif op.name == LOOP:
                with self._builder.loop(*self._operands(op)) as self._values[op.result]:
                    self._control(op.body)
            elif op.name == EACH:
                held += self._statement(op)
                unsettled |= buffers_of(op.body, *PACKS) - self._outgoing
            elif op.name in ARITHMETIC or self._name in SIGNATURES[op.name].threads:
                self._copy([op])
        self._settle(unsettled)
        for array in held if self._name == "compute" else ():
            self._queue("cb_pop_front", array)

    def _settle(self, arrays: set[int]) -> None:
        if arrays and self._name == "compute":
            self._builder.emit("pack_fence", self._buffers.fence)
        arrays.clear()

    @contextlib.contextmanager
    def _pieces(self) -> Iterator[dict[str, Int]]:
        (columns, cores, across), builder, grid = self._sharing, self._builder, self._grid
        if not across:
            with builder.loop(self._core.value, math.prod(grid.values()), cores) as piece:
                yield dict(zip(grid, unravel(Index(builder, piece), list(grid.values()))))
            return
        others = {name: count for name, count in grid.items() if name != across}
        width, height = grid[across], math.prod(others.values())
        with builder.loop(0, height, cores // columns) as top, builder.loop(0, width, columns) as left:
            row, column = self._core // columns + Index(builder, top), self._core % columns + Index(builder, left)
            if height % (cores // columns) or width % columns:
                self._is_own = is_positive(least(height - row, width - column))
                row, column = least(row, height - 1), least(column, width - 1)
            yield dict(zip(others, unravel(row, list(others.values())))) | {across: column}

    def _operands(self, op: Instruction) -> list[Any]:
        return [self._values[x] if isinstance(x, str) else x for x in op.operands]

    def _queue(self, name: str, array: int) -> None:
        self._builder.emit(name, self._buffers.places[array][0], self._work.buffers[array].tiles)

    def _statement(self, op: Instruction) -> set[int]:
        """Gives the array that it loads."""
        loaded, sent, packed = (buffers_of(op.body, *names) for names in ((READ_AT,), (WRITE_AT,), PACKS))
        for array in loaded:
            if self._name == "reader":
                self._load(op, array)
            elif self._name == "compute":
                self._queue("cb_wait_front", array)
        for array in sent if self._name == "writer" else ():
            self._queue("cb_wait_front", array)
            self._copy([op])
            self._builder.emit("noc_async_write_barrier")
            self._queue("cb_pop_front", array)
        if packed and self._name == "compute":
            for array in sorted(packed & self._outgoing):
                self._queue("cb_reserve_back", array)
            self._copy([op])
            for array in sorted(packed & self._outgoing):
                self._queue("cb_push_back", array)
        return loaded

    def _load(self, op: Instruction, array: int) -> None:
        def fetch() -> None:
            self._copy([op], skipped="spread")
            self._builder.emit("noc_async_read_barrier")
            if any(each.name.startswith("spread") for each in walk(op.body)):
                self._copy([op], skipped=READ_AT)

        self._queue("cb_reserve_back", array)
        (columns, cores, across), core = self._sharing, self._core
        needed = set().union(*(self._needs.get(each, ()) for each in walk(op.body) if each.name == READ_AT))
        block = self._buffers.places[array][0], self._work.buffers[array].tiles
        group = _group(self._grid, across, needed) if across else 1
        group = cores // columns if group * self._grid.get(across, 0) == math.prod(self._grid.values()) else group
        if across and across not in needed:
            first = core - core % columns
            self._builder.multicast(*block, (operand(first), operand(first + (columns - 1)), columns), 0, fetch)
        elif group > 1 and cores // columns % group == 0:
            first, semaphore = (
                core - core // columns % group * columns,
                2 * self._groups.setdefault(group, len(self._groups) + 1),
            )
            self._builder.multicast(
                *block, (operand(first), operand(first + (group - 1) * columns), group), semaphore, fetch
            )
        else:
            fetch()
        self._queue("cb_push_back", array)

    def _copy(self, body: Sequence[Instruction], skipped: str = "?") -> None:
        """The innermost loop of a statement holds DST for one turn."""
        builder = self._builder
        packs = [op for op in body if op.name in PACKS]
        if packs:
            builder.emit("tile_regs_acquire")
        for op in body:
            builder.location = op.location
            if op.body:
                with builder.loop(*self._operands(op)) as self._values[op.result]:
                    self._copy(op.body, skipped)
            elif not op.name.startswith(skipped) and op.name not in PACKS:
                self._values[op.result] = builder.emit(op.name, *self._placed(op), attributes=op.attributes)
        if packs:
            builder.emit("tile_regs_commit")
            builder.emit("tile_regs_wait")
            for op in packs:
                builder.emit(op.name, *self._placed(op), attributes=op.attributes)
            builder.emit("tile_regs_release")

    def _placed(self, op: Instruction) -> list[Any]:
        """Its operands, with real buffers. The index into a buffer follows it, or for a product, follows both."""
        operands, kinds = self._operands(op), SIGNATURES[op.name].operands
        for position in (at for at, kind in enumerate(kinds) if kind == "b"):
            operands[position], first = self._buffers.places[operands[position]]
            at = position + kinds.count("b")
            operands[at] = operand(self._integer(operands[at]) + first)
        if op.name == WRITE_AT and self._is_own != 1:
            operands[0] = operand((self._integer(operands[0]) + 1) * self._is_own - 1)
        return operands

    def _integer(self, value: Any) -> Int:
        return value if isinstance(value, int) else Index(self._builder, value)


def _without_unused(body: Sequence[Instruction], used: set[Any]) -> tuple[Instruction, ...]:
    kept = []
    for op in reversed(body):
        if op.name == LOOP:
            op = op._replace(body=_without_unused(op.body, used))
        if op.body or not op.result or (op.result in used and op.name != LOOP):
            used.update(op.operands)
            kept.append(op)
    return tuple(reversed(kept))
