"""The time of one call on the device, taken on the host. Imported only once ttnn is loaded."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

import ttnn

from ttc.runtime.devices.device import Handle


def _elapsed_ns(device: Any, work: Callable[[], object]) -> int:
    ttnn.synchronize_device(device)
    start = time.perf_counter_ns()
    work()
    ttnn.synchronize_device(device)
    return time.perf_counter_ns() - start


def _net_ns(device: Any, work: Callable[[], object]) -> int:
    """Less the time that it takes to wait for an idle device."""
    return max(1, _elapsed_ns(device, work) - min(_elapsed_ns(device, lambda: None) for _ in range(3)))


def time_once(device: Any, call: Callable[[], Sequence[Handle]]) -> tuple[Sequence[Handle], float]:
    """Its results, and a time that includes the host's own."""
    results: list[Handle] = []
    return results, _net_ns(device, lambda: results.extend(call()))


def time_replays(device: Any, call: Callable[[], Sequence[Handle]], count: int) -> tuple[Sequence[Handle], float]:
    """Recording runs nothing: the replays fill the results, and nothing is allocated before they end."""
    trace = ttnn.begin_trace_capture(device)
    try:
        try:
            results = call()
        finally:
            ttnn.end_trace_capture(device, trace)
        ns = _net_ns(device, lambda: [ttnn.execute_trace(device, trace, blocking=False) for _ in range(count)])
    finally:
        ttnn.release_trace(device, trace)
    return results, ns / count
