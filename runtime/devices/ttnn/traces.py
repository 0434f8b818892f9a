"""Records a program's device ops once, and replays them without the host."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any

import ttnn

from ttc.hardware.errors import DeviceError
from ttc.hardware.tensors import DRAM, TensorSpec
from ttc.hardware.tracing import Trace
from ttc.runtime.devices.device import Handle, Kernel
from ttc.runtime.devices.ttnn import graphs
from ttc.runtime.devices.ttnn.library import Library
from ttc.runtime.devices.ttnn.pinning import Pinning
from ttc.runtime.devices.ttnn.refusals import reported
from ttc.runtime.devices.ttnn.support import capturing
from ttc.runtime.devices.ttnn.system import HeldTensor
from ttc.runtime.logs import logger

_WORD_BYTES = 4

Hold = Callable[[Handle], HeldTensor]


class Tracer:
    """The first call runs op by op, which compiles the kernels. `Pinning` says which later one is recorded."""

    def __init__(self, library: Library, hold: Hold, body: Kernel, trace: Trace, name: str) -> None:
        self._library, self._hold, self._body, self._trace, self._name = library, hold, body, trace, name
        self._carried = trace.carried
        fixed = [at for at, spec in enumerate(trace.read_only) if spec.memory != DRAM]
        self._pinning = Pinning([*range(len(trace.read_only)), *self._carried], self._carried, fixed)
        self._recording: _Recording | None = None
        self._recorded_for: object = None
        self._has_failed = False

    def __call__(self, handles: Sequence[HeldTensor], semaphores: int) -> Sequence[HeldTensor]:
        """`semaphores` changes whenever another program may have taken L1 for good."""
        self._pinning.observe([handle.storage_id() for handle in handles])
        pinned = self._pinning.pinned
        if (pinned, semaphores) != self._recorded_for:
            self._recording, self._recorded_for = None, (pinned, semaphores)
            if pinned is not None and not self._has_failed:
                self._record(handles, pinned)
        if self._recording:
            logger.debug("ttc: replaying the trace of %s", self._name)
            with reported(f"ttnn cannot replay the trace of {self._name}"):
                results = self._recording.replay(handles)
        else:
            results = list(self._body(*handles))
        for result, place in zip(results, self._trace.places):
            if place in self._carried:
                self._pinning.expect(place, result.storage_id())
        return results

    def _record(self, handles: Sequence[HeldTensor], pinned: Collection[int]) -> None:
        self._library.release_retired_traces()
        try:
            with reported("ttnn cannot record it"):
                self._recording = _Recording(self._library, self._hold, self._body, self._trace, handles, pinned)
            logger.info("ttc: recorded a trace of %s", self._name)
        except DeviceError as error:
            self._has_failed = True
            logger.warning("ttc: %s runs untraced: %s", self._name, error.cause)


class _Recording:
    """It owns the copies of the inputs that are not pinned, the results that lie in no input, and all between."""

    def __init__(
        self,
        library: Library,
        hold: Hold,
        body: Kernel,
        trace: Trace,
        handles: Sequence[HeldTensor],
        pinned: Collection[int],
    ) -> None:
        self._device, self._hold = library.device, hold
        self._copies = {at: ttnn.clone(handle.get()) for at, handle in enumerate(handles) if at not in pinned}
        inputs = [hold(self._copies[at]) if at in self._copies else handle for at, handle in enumerate(handles)]
        self._id = ttnn.begin_trace_capture(self._device)
        weakref.finalize(self, library.retired_traces.append, self._id)
        try:
            with capturing(ttnn.graph.RunMode.NORMAL) as nodes:
                results = body(*inputs)
        finally:
            ttnn.end_trace_capture(self._device, self._id)
        self._results: list[Handle] = []  # the position of the caller's own input, or a tensor to copy
        for result, place in zip(results, trace.places):
            is_callers = place in pinned or 0 <= place < len(trace.read_only)
            if is_callers and result.storage_id() != inputs[place].storage_id():
                raise DeviceError("ttnn has not left a result where the compiler expects it")
            self._results.append(place if is_callers else result.get())
        used = graphs.buffers(nodes, ttnn.BufferType.DRAM)
        end = max((buffer["address"] + buffer["max_size_per_bank"] for buffer in used), default=0)
        self._reserved = _reserve_dram_below(library, end)

    def replay(self, handles: Sequence[HeldTensor]) -> list[HeldTensor]:
        for at, place in self._copies.items():
            ttnn.copy(handles[at].get(), place)
        ttnn.execute_trace(self._device, self._id, blocking=False)
        return [handles[each] if isinstance(each, int) else self._hold(ttnn.clone(each)) for each in self._results]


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
