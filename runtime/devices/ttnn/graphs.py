"""What ttnn's graph capture says about the memory that calls take, and the programs that they launch."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import ttnn

from ttc.runtime.devices.ttnn.support import capturing
from ttc.runtime.devices.ttnn.usage import L1Use, Launch

Node = dict[str, Any]


def buffers(nodes: list[Node], memory: Any, event: str = "buffer_allocate") -> list[dict[str, Any]]:
    """The parameters of each such event in one `ttnn.BufferType`."""
    happened = (node["params"] for node in nodes if node["node_type"] == event)
    return [buffer for buffer in happened if buffer["buffer_type"] == memory.value]


def rehearsed(device: Any, call: Callable[[], object], *, dispatch: bool) -> list[Node]:
    """Only without dispatch does ttnn report the buffers of every kind of program."""
    device.clear_program_cache()  # a cached program has made its tables already
    with capturing(ttnn.graph.RunMode.NORMAL if dispatch else ttnn.graph.RunMode.NO_DISPATCH) as nodes:
        call()
    device.clear_program_cache()
    return nodes


def launches(nodes: list[Node]) -> list[Launch]:
    found: list[Launch] = []
    for node in nodes:
        params = node["params"] or {}
        if node["node_type"] == "function_start" and "program_factory_type" in params:
            found.append(Launch(params["program_factory_type"].split("::")[-1], 0))
        elif "core_range_set" in params and found:
            corners = (map(int, each) for each in re.findall(r"(\d+)-(\d+) - (\d+)-(\d+)", params["core_range_set"]))
            cores = sum((right - left + 1) * (bottom - top + 1) for left, top, right, bottom in corners)
            found[-1] = found[-1]._replace(cores=max(found[-1].cores, cores))
    return found


def measure_l1(device: Any, rehearse: Callable[[], list[Node]]) -> L1Use:
    device.clear_program_cache()
    live = ttnn.get_memory_view(device, ttnn.BufferType.L1).total_bytes_allocated_per_bank
    nodes = rehearse()
    small = buffers(nodes, ttnn.BufferType.L1_SMALL)
    for buffer in buffers(nodes, ttnn.BufferType.L1_SMALL, "buffer_deallocate") + small:
        buffer["type"] = "DRAM"  # so that ttnn's sums leave it out
    peaks = ttnn.graph.extract_resource_usage_per_core(nodes)
    program_bytes = peaks.peak_cb + peaks.peak_dataflow_buffer + peaks.peak_scratchpad
    small_bytes = sum(buffer["max_size_per_bank"] for buffer in small)
    return L1Use(live + peaks.peak_total, live, peaks.peak_l1, min(program_bytes, peaks.peak_total), small_bytes)
