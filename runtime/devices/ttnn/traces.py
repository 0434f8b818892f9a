"""Records a program's device ops once, and replays them without the host."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import ttnn

from ttc.hardware.errors import DeviceError
from ttc.hardware.tensors import DRAM, TensorSpec
from ttc.runtime.devices.device import Handle, Kernel
from ttc.runtime.devices.ttnn import graphs
from ttc.runtime.devices.ttnn.library import Library
from ttc.runtime.devices.ttnn.refusals import reported
from ttc.runtime.devices.ttnn.support import capturing
from ttc.runtime.logs import logger

_WORD_BYTES = 4
_MOST_CHANGES = 3  # an input that has ended this many traces is copied from then on


class Tracer:
    """The first call runs op by op, which compiles the kernels, and the second is recorded.

    The trace reads in place those read-only inputs that were the same tensors in both calls, such as weights. When
    one of these changes, it all starts over.
    """

    def __init__(self, library: Library, body: Kernel, read_only: int, name: str) -> None:
        self._library, self._body, self._read_only, self._name = library, body, read_only, name
        self._previous: list[object] | None = None  # the storage of the read-only inputs of the last untraced call
        self._pinned: set[int] = set()
        self._changes: Counter[int] = Counter()  # how many traces each input has ended
        self._trace: _Trace | None = None
        self._has_failed = False

    def __call__(self, *handles: Handle) -> Sequence[Handle]:
        storages = [self._library.storage_id(handle) for handle in handles[: self._read_only]]
        same = {index for index, pair in enumerate(zip(storages, self._previous or ())) if pair[0] == pair[1]}
        staged = {index for index, handle in enumerate(handles) if isinstance(handle, dict)}  # cannot be copied
        if self._trace and not self._pinned <= same:
            self._changes.update(self._pinned - same)
            self._trace = None
        elif not self._trace and not self._has_failed and self._previous is not None and staged <= same:
            self._pinned = staged | {index for index in same if self._changes[index] < _MOST_CHANGES}
            self._record(handles)
        if self._trace is None:
            results = self._body(*handles)
            self._previous = storages
            return results
        logger.debug("ttc: replaying the trace of %s", self._name)
        with reported(f"ttnn cannot replay the trace of {self._name}"):
            return self._trace.replay(handles)

    def _record(self, handles: Sequence[Handle]) -> None:
        self._library.release_retired_traces()
        try:
            with reported("ttnn cannot record it"):
                self._trace = _Trace(self._library, self._body, handles, self._pinned)
            logger.info("ttc: recorded a trace of %s", self._name)
        except DeviceError as error:
            self._has_failed = True
            logger.warning("ttc: %s runs untraced: %s", self._name, error.cause)


class _Trace:
    """A replay uses the addresses of the recording, so the trace owns its inputs, its results and all between."""

    def __init__(self, library: Library, body: Kernel, handles: Sequence[Handle], pinned: Collection[int]) -> None:
        self._device = library.device
        self._copies = {index: ttnn.clone(tensor) for index, tensor in enumerate(handles) if index not in pinned}
        self._id = ttnn.begin_trace_capture(self._device)
        weakref.finalize(self, library.retired_traces.append, self._id)
        try:
            with capturing(ttnn.graph.RunMode.NORMAL) as nodes:
                self._results = body(*(self._copies.get(index, handle) for index, handle in enumerate(handles)))
        finally:
            ttnn.end_trace_capture(self._device, self._id)
        used = graphs.buffers(nodes, ttnn.BufferType.DRAM)
        end = max((buffer["address"] + buffer["max_size_per_bank"] for buffer in used), default=0)
        self._reserved = _reserve_dram_below(library, end)

    def replay(self, handles: Sequence[Handle]) -> list[Handle]:
        for index, place in self._copies.items():
            ttnn.copy(handles[index], place)
        ttnn.execute_trace(self._device, self._id, blocking=False)
        return [ttnn.clone(result) for result in self._results]


def _reserve_dram_below(library: Library, end: int) -> list[Handle]:
    """ttnn counts a trace's temporaries as free, and would put later tensors where the next replay writes."""

    def view() -> Any:
        return ttnn.get_memory_view(library.device, ttnn.BufferType.DRAM)

    def blocks(allocated: str) -> dict[int, int]:
        table = view().block_table
        return {int(block["address"]): int(block["size"]) for block in table if block["allocated"] == allocated}

    def take(bank_bytes: int) -> Handle:
        return library.allocate(TensorSpec((banks, -(-bank_bytes // _WORD_BYTES)), "uint32", "row_major", DRAM))

    # The table's addresses count from the allocator's own start; one tensor shows where that is.
    banks, before = view().num_banks, blocks("yes")
    reserved = [take(_WORD_BYTES)]
    (offset,) = blocks("yes").keys() - before.keys()
    end -= reserved[0].buffer_address() - offset
    while holes := [min(size, end - start) for start, size in blocks("no").items() if start < end]:
        reserved += map(take, holes)
    return reserved
