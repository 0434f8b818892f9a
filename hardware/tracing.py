"""Rearranges a program so that a device can record its work once and replay it.

A trace holds device ops only. So loads move before it and stores and checks after it, and the rest becomes the region
of one `ttcore.trace` op, which exists only in the executor. The region may overwrite its `owned` operands, but
not the `read_only` ones.
"""

import dataclasses
import itertools
from collections.abc import Iterator

from ttc.hardware.checking import checking_ops
from ttc.hardware.ops.layouts import Clone, Deallocate, FromDevice, Full, ToDevice, ToMemoryConfig
from ttc.hardware.program import Case, Declared, HostOp, Loading, Operation, Region, Store, Value, While
from ttc.hardware.tensors import DRAM, STAGED, TensorSpec

_LOADS = Loading | ToDevice


class Trace(Declared):
    name = "ttcore.trace"
    read_only: tuple[TensorSpec, ...]
    owned: tuple[TensorSpec, ...]


def obstacle(main: Region) -> str:
    """Why the program cannot be traced, or nothing."""
    at_top, checking = {id(op) for op in main.operations}, checking_ops(main)
    for op in main.walk():
        where = f" ({op.location})" if op.location else ""
        if isinstance(op, Case) or (isinstance(op, While) and op.trip_count is None):
            return f"its control flow depends on data{where}"
        if isinstance(op, HostOp | FromDevice) and id(op) not in checking:
            return f"part of it runs on the host{where}"
        crosses = isinstance(op, _LOADS | Store)
        if crosses and id(op) not in at_top:
            return f"a loop reads from the host{where}"
        if crosses and any(v.spec.on_device and v.spec.memory not in (DRAM, STAGED) for v in (*op.inputs, *op.results)):
            return f"an argument or a result is not interleaved in DRAM{where}"
        if isinstance(op, While) and not all(value.spec.on_device for value in op.inputs):
            return f"a loop carries a value on the host{where}"
    return ""


def with_trace(main: Region) -> Region:
    """For a program without an `obstacle`."""
    checking = checking_ops(main)
    before = [op for op in main.operations if isinstance(op, _LOADS)]
    stored = list(dict.fromkeys(op.inputs[0] for op in main.operations if isinstance(op, Store)))

    def comes_after(op: Operation) -> bool:
        outlives = isinstance(op, Deallocate) and (op.inputs[0] in stored or not op.inputs[0].spec.on_device)
        return outlives or isinstance(op, Store) or id(op) in checking

    after = [op for op in main.operations if comes_after(op)]
    fills: list[Operation] = []
    new_ids = itertools.count(-1, -1)
    inside = (op for op in main.operations if not isinstance(op, _LOADS) and not comes_after(op))
    body = tuple(_without_fill(op, fills, new_ids) for op in inside)

    loaded = [op for op in before + fills if op.result.on_device]
    owned = [op.results[0] for op in loaded if is_owned(op)]
    read_only = [op.results[0] for op in loaded if not is_owned(op)]
    region = Region((*read_only, *owned), body, tuple(stored))
    trace = Trace.read({"read_only": read_only, "owned": owned}, {}, region.results, regions=(region,))
    return dataclasses.replace(main, operations=(*before, *fills, trace, *after))


def is_owned(load: Operation) -> bool:
    is_borrowed = isinstance(load, Loading) and not load.owned
    return not is_borrowed and load.result.memory != STAGED


def _without_fill(op: Operation, fills: list[Operation], new_ids: Iterator[int]) -> Operation:
    """ttnn.full writes from the host, which a trace cannot do: it moves to `fills`, and leaves a copy behind."""
    if isinstance(op, Full):
        filled = Value(next(new_ids), op.result._replace(memory=DRAM))
        fills.append(dataclasses.replace(op, results=(filled,)))
        copy = Clone if op.result.memory == DRAM else ToMemoryConfig
        return copy(filled.spec, ids=(filled.id,), results=op.results, location=op.location)
    regions = tuple(
        dataclasses.replace(region, operations=tuple(_without_fill(each, fills, new_ids) for each in region.operations))
        for region in op.regions
    )
    return dataclasses.replace(op, regions=regions)
