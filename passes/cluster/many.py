"""One kernel for many small tensors that have the same formula, as in an optimiser's step."""

from __future__ import annotations

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from ttc.dialects import ttnn
from ttc.dialects.kit import Block, Tensor, sort_by_use
from ttc.dialects.ttkernel import KernelDefinition
from ttc.hardware.kernels.ir import Kernel, KernelTensor
from ttc.hardware.kernels.members import streamed_inputs, with_shape
from ttc.hardware.kernels.streams import Stream
from ttc.hardware.targets import Chip
from ttc.passes.cluster.generate import TileGenerator
from ttc.passes.cluster.groups import leaves_program, segments
from ttc.passes.cluster.plumbing import Tensors

MOST_TENSORS = 96  # the code that finds their tiles must fit in a core
MOST_TILES_A_CORE = 16  # a larger tensor keeps the cores busy by itself, and would keep its gradient waiting in DRAM


def join_kernels(block: Block, chip: Chip) -> None:
    """Only those whose results leave the program, so that none needs another."""
    is_changed = False
    for segment in segments(block):
        alike: dict[Any, list[ttnn.GenericOp]] = defaultdict(list)
        for op in segment:
            if isinstance(op, ttnn.GenericOp) and (key := _likeness(op, chip)):
                alike[key].append(op)
        for calls in alike.values():
            most = MOST_TENSORS // (len(calls[0].inputs) + len(calls[0].results))
            for start in range(0, len(calls) - 1, max(most, 1)):
                is_changed |= most > 1 and _join(calls[start : start + most], chip)
    if is_changed:
        sort_by_use(block)


def _likeness(op: ttnn.GenericOp, chip: Chip) -> Any:
    kernel = op.kernel.kernel
    if (
        not kernel.formula
        or not (streamed := streamed_inputs(kernel.formula))
        or not all(map(leaves_program, op.results))
    ):
        return None
    if min(x.size for x in op.results) == 1 or kernel.outputs[0].tiles > MOST_TILES_A_CORE * chip.cores:
        return None
    inputs = (x.dtype if position in streamed else x for position, x in enumerate(op.inputs))
    return with_shape(kernel.formula, (1, 1)), *inputs, *(x.dtype for x in op.results)


def _join(calls: Sequence[ttnn.GenericOp], chip: Chip) -> bool:
    first = calls[0].kernel.kernel
    assert first.formula
    streamed = streamed_inputs(first.formula)
    inputs = (*calls[0].inputs, *(op.inputs[position] for op in calls[1:] for position in streamed))
    results = [result for op in calls for result in op.results]
    given, made = (tuple(KernelTensor(x.shape, x.dtype) for x in side) for side in (inputs, results))
    if len(calls) < 2 or not (kernel := _ManyGenerator(first, given, made).joined(chip)):
        return False
    with calls[-1].before():
        joined = ttnn.GenericOp(inputs, KernelDefinition.of(kernel))
    for old, new in zip(results, joined.results):
        old.replace(new)
    for op in calls:
        op.erase()
    return True


class _ManyGenerator(TileGenerator):
    """The cores share the tiles of all the tensors, one tensor after another. The compute thread sees no border."""

    def __init__(self, first: Kernel, inputs: Tensors, outputs: Tensors) -> None:
        assert first.formula
        self._first: Stream = with_shape(first.formula, first.formula.shape)
        super().__init__(self._first, first.inputs, first.outputs)
        self._shared, self._results = len(first.inputs), len(first.outputs)
        self._inputs, self._outputs = inputs, outputs
        self._ends = list(itertools.accumulate((each.tiles for each in outputs[:: self._results]), initial=0))
        self.pieces = self._ends[-1]

    def joined(self, chip: Chip) -> Kernel | None:
        kernel = self.kernel("elementwise", self.pieces, chip)
        return kernel and dataclasses.replace(kernel, formula=self._first._replace(members=len(self._ends) - 1))

    def _members(self) -> Iterator[tuple[int, Tensor]]:
        """Opens a loop over this core's tiles of each."""
        emit = self._thread.emit
        begin, end = emit("work_begin", self.pieces), emit("work_end", self.pieces)
        for member, (low, high) in enumerate(itertools.pairwise(self._ends)):
            start = emit("arith.maxsi", emit("arith.subi", begin, low), 0)
            with self._thread.loop(start, emit("arith.minsi", emit("arith.subi", end, low), high - low)) as tile:
                yield member, tile

    def reader(self) -> None:
        self._read_elements()
        streamed, emit = streamed_inputs(self._first), self._thread.emit
        for member, tile in self._members():
            for leaf, buffer in self._streamed.items():
                own = self._terms[leaf].detail[0]
                tensor = self._shared + (member - 1) * len(streamed) + streamed.index(own) if member else own
                emit("cb_reserve_back", buffer, 1)
                emit("noc_async_read_tile", tile, tensor, buffer)
            emit("noc_async_read_barrier")
            for buffer in self._streamed.values():
                emit("cb_push_back", buffer, 1)

    def writer(self) -> None:
        for member, tile in self._members():
            self._write(tile, {member * self._results + output: buffer for _, buffer, output in self._tile_outputs})
