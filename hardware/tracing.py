"""Rearranges a program so that a device can record its work once and replay it.

A trace holds device ops only. So loads move before it and stores and checks after it, and the rest becomes the region
of one `ttcore.trace` op. That op and the two calls below are in no binary.
"""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ttc.hardware.checking import checking_ops
from ttc.hardware.costs import moves
from ttc.hardware.costs.cost import FREE, Cost
from ttc.hardware.costs.kernel import Machine
from ttc.hardware.footprint import Footprint, Scratch
from ttc.hardware.ops import DeviceOp
from ttc.hardware.ops.layouts import Clone, Deallocate, FromDevice, Full, ToDevice, ToMemoryConfig
from ttc.hardware.program import Case, Declared, HostOp, Load, Loading, Operation, Program, Region, Store, Value, While
from ttc.hardware.targets import Chip
from ttc.hardware.tensors import DRAM, STAGED, TensorSpec
from ttc.hardware.values.contents import Contents
from ttc.hardware.walker import Walker

_LOADS = Loading | ToDevice
NOWHERE = -1


class Trace(Declared):
    """Its region may overwrite the `owned` operands. For each result, `places` has the operand in which it lies.

    A donated operand that holds a result is *carried*: the caller hands it back in the next call, so a replay works in
    it. The other owned operands are copied in, and the results that lie `NOWHERE` are copied out.
    """

    name = "ttcore.trace"
    read_only: tuple[TensorSpec, ...]
    owned: tuple[TensorSpec, ...]
    places: tuple[int, ...]

    @property
    def carried(self) -> set[int]:
        return {place for place in self.places if place >= len(self.read_only)}

    @property
    def copied_in(self) -> list[Value]:
        carried = self.carried
        return [x for at, x in enumerate(self.inputs) if at >= len(self.read_only) and at not in carried]

    @property
    def copied_out(self) -> list[Value]:
        return [result for result, place in zip(self.results, self.places) if place == NOWHERE]


class KeptFill(Full):
    """ttnn.full writes from the host, which a trace cannot do. So it is made in the first call, and kept."""

    def cost(self, machine: Machine) -> Cost:
        return FREE


class CopyBack(DeviceOp):
    """Puts a result where the donated tensor that it replaces was, for the next replay to find."""

    name = "ttnn.copy"
    input_b: TensorSpec
    input_a: TensorSpec
    has_effects = writes_in_place = keeps_nan = True
    positional, implied, profiled_as = ("input_a", "input_b"), (), ("Copy",)

    def rule(self, chip: Chip) -> Scratch:
        call = Footprint(chip)
        call.copy(self.input_a)
        return call.scratch()

    def cost(self, machine: Machine) -> Cost:
        return moves.copy(machine, self.input_a, self.input_b)

    def needed_bytes(self, index: int) -> int:
        return 0

    def compute(self, old: Contents, new: Contents) -> Contents:
        return new


def obstacle(main: Region) -> str:
    """Why the program cannot be traced, or nothing."""
    at_top, checking = {id(op) for op in main.operations}, checking_ops(main)
    for op in main.walk():
        where = f" ({op.location})" if op.location else ""
        if isinstance(op, Case) or (isinstance(op, While) and op.trip_count is None):
            return f"its control flow depends on data{where}"
        if isinstance(op, HostOp | FromDevice) and id(op) not in checking:
            return f"part of it runs on the host{where}"
        if isinstance(op, _LOADS | Store) and id(op) not in at_top:
            return f"a loop reads from the host{where}"
        may_be_copied = isinstance(op, Store) or (isinstance(op, _LOADS) and _is_owned(op))
        if may_be_copied and any(v.spec.on_device and v.spec.memory != DRAM for v in (*op.inputs, *op.results)):
            return f"an argument or a result is not interleaved in DRAM{where}"
        if isinstance(op, While) and not all(value.spec.on_device for value in op.inputs):
            return f"a loop carries a value on the host{where}"
    return ""


def as_run(program: Program) -> Program:
    """With a `Trace`, if it asks for one and can have it."""
    main = program.main
    if not program.options.get("enable_trace") or any(isinstance(op, Trace) for op in main.operations):
        return program
    return program if obstacle(main) else dataclasses.replace(program, main=with_trace(main))


def with_trace(main: Region) -> Region:
    """For a program without an `obstacle`."""
    checking = checking_ops(main)
    before = [op for op in main.operations if isinstance(op, _LOADS)]
    stores = {op.inputs[0]: op for op in main.operations if isinstance(op, Store)}

    def comes_after(op: Operation) -> bool:
        outlives = isinstance(op, Deallocate) and (op.inputs[0] in stores or not op.inputs[0].spec.on_device)
        return outlives or isinstance(op, Store) or id(op) in checking

    after = [op for op in main.operations if comes_after(op)]
    fills: list[Operation] = []
    new_ids = itertools.count(-1, -1)
    inside = (op for op in main.operations if not isinstance(op, _LOADS) and not comes_after(op))
    body = [_without_fill(op, fills, new_ids) for op in inside]

    loads = sorted((op for op in before + fills if op.result.on_device), key=_is_owned)
    operands, read_only = [op.results[0] for op in loads], sum(not _is_owned(op) for op in loads)
    region, places = _carrying(Region(tuple(operands), tuple(body), tuple(stores)), loads, stores, new_ids)
    named = {"read_only": operands[:read_only], "owned": operands[read_only:]}
    trace = Trace.read(named, {"places": places}, tuple(stores), regions=(region,))
    return dataclasses.replace(main, operations=(*before, *fills, trace, *after))


def _is_owned(load: Operation) -> bool:
    return load.owned if isinstance(load, Loading) else isinstance(load, ToDevice) and load.result.memory != STAGED


def _carrying(
    region: Region, loads: Sequence[Operation], stores: dict[Value, Store], new_ids: Iterator[int]
) -> tuple[Region, tuple[int, ...]]:
    """A result that no call has left in a donated operand is copied back to one of its kind, if one is free."""
    found = _Places().run(region, list(range(len(loads))))
    free = defaultdict(list)
    for at in sorted(set(range(len(loads))).difference(found)):
        if isinstance(load := loads[at], Load) and load.owned:
            free[load.input, load.result, load.arrangement].append(at)
    results, places, copies = list(region.results), [NOWHERE] * len(found), []
    for index, (value, store) in reversed(list(enumerate(stores.items()))):  # new state usually comes last
        if (at := found[index]) != NOWHERE:
            if loads[at].result == value.spec and not isinstance(loads[at], ToDevice | KeptFill):
                places[index] = at
        elif alike := free[store.result, value.spec, store.arrangement]:
            places[index], results[index] = alike.pop(), Value(next(new_ids), value.spec)
            ids = region.arguments[places[index]].id, value.id
            copies.append(CopyBack(value.spec, value.spec, ids=ids, results=(results[index],), location=store.location))
    written = {copy.ids[0] for copy in copies}
    body = [op for op in region.operations if not (isinstance(op, Deallocate) and op.ids[0] in written)]
    frees = [Deallocate(copy.input_a, ids=copy.ids[1:]) for copy in copies]
    return Region(region.arguments, (*body, *copies, *frees), tuple(results)), tuple(places)


class _Places(Walker[int]):
    """Keeps for each value the argument in whose storage it lies."""

    def step(self, op: Operation, inputs: list[int]) -> Sequence[int]:
        reused = op.reused_inputs if isinstance(op, DeviceOp) else {}
        return [inputs[reused[index]] if index in reused else NOWHERE for index in range(len(op.results))]

    def loop(self, op: While, carried: list[int]) -> Sequence[int]:
        for _ in range(op.trip_count or 0):
            before, carried = carried, self.run(op.regions[1], list(carried))
            if carried == before:
                break
        return carried


def _without_fill(op: Operation, fills: list[Operation], new_ids: Iterator[int]) -> Operation:
    """A fill moves to `fills`, and leaves a copy behind, which later calls may overwrite."""
    if isinstance(op, Full):
        filled = Value(next(new_ids), op.result._replace(memory=DRAM))
        fills.append(KeptFill(op.shape, op.fill_value, op.dtype, results=(filled,), location=op.location))
        copy = Clone if op.result.memory == DRAM else ToMemoryConfig
        return copy(filled.spec, ids=(filled.id,), results=op.results, location=op.location)
    regions = tuple(
        dataclasses.replace(region, operations=tuple(_without_fill(each, fills, new_ids) for each in region.operations))
        for region in op.regions
    )
    return dataclasses.replace(op, regions=regions) if regions else op
