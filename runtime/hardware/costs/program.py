"""The cost of a steady call of a program, and the roofline under it."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from ttc.runtime.hardware.costs.collectives import link_bytes
from ttc.runtime.hardware.costs.constants import HOST_CALL_NS
from ttc.runtime.hardware.costs.cost import FREE, Cost
from ttc.runtime.hardware.costs.movement import looked_up_rows, updated_tiles
from ttc.runtime.hardware.costs.ops import estimate
from ttc.runtime.hardware.costs.windows import weight_format
from ttc.runtime.hardware.mesh import Mesh
from ttc.runtime.hardware.targets import TILE, Chip, target_named
from ttc.runtime.hardware.tensors import TILE_BYTES, is_view, stored_bytes
from ttc.runtime.program import Operation, Program, Region, Value

_UPDATE_CACHE = "ttnn.experimental.paged_update_cache"


class Step(NamedTuple):
    """A ttnn call, or an op of the host."""

    op: Operation
    cost: Cost
    ns: float  # what it adds to the estimate: its cost, and any wait for the host to enqueue it


class Repeat(NamedTuple):
    """A region of a loop or a branch. One that the estimate leaves out is taken 0 times."""

    op: Operation
    times: int
    steps: list[Step | Repeat]


@dataclass(frozen=True)
class ProgramCost:
    estimated_us: float
    bound_us: float  # the larger of the matrix products at peak rate and the compulsory traffic at peak bandwidth
    dram_bytes: int
    flops: int
    steps: list[Step | Repeat] = field(default_factory=list, compare=False, repr=False)
    link_bytes: int = 0  # over all the links of a mesh; the other figures are one chip's


@dataclass
class _Tally:
    ns: float = 0.0
    peak_matmul_ns: float = 0.0
    dram_bytes: int = 0
    flops: int = 0
    link_bytes: int = 0
    needed: Counter[int] = field(default_factory=Counter)  # by storage: the bytes that ops cannot avoid reading
    steps: list[Step | Repeat] = field(default_factory=list)

    def add(self, op: Operation, other: _Tally, times: int) -> None:
        self.steps.append(Repeat(op, times, other.steps))
        self.ns += times * other.ns
        self.peak_matmul_ns += times * other.peak_matmul_ns
        self.dram_bytes += times * other.dram_bytes
        self.flops += times * other.flops
        self.link_bytes += times * other.link_bytes
        self.needed.update({storage: times * size for storage, size in other.needed.items()})


def _needed_bytes(op: Operation, value: Value) -> int:
    spec = value.spec
    if op.name == "ttnn.embedding" and value == op.operands["weight"]:
        return math.prod(looked_up_rows(op))
    if op.name in ("ttnn.slice", "ttnn.gather") and value == op.inputs[0]:
        return min(stored_bytes(spec), op.result.size * TILE_BYTES[spec.dtype] // TILE**2)
    if op.name == _UPDATE_CACHE and value == op.operands["cache_tensor"]:
        return math.prod(updated_tiles(op))
    if spec.memory.buffer == "staged":
        return spec.size * TILE_BYTES[weight_format(op)] // TILE**2
    return stored_bytes(spec)


class _Walk:
    def __init__(self, chip: Chip, mesh: Mesh, traced: bool) -> None:
        self.chip, self.mesh, self.host_call_ns = chip, mesh, 0 if traced else HOST_CALL_NS
        self.loaded: dict[int, int] = {}  # arguments and prepared weights in DRAM, with their bytes
        self.stored: dict[int, int] = {}  # results, likewise
        self._aliases: dict[int, int] = {}

    def _storage(self, value: Value) -> int:
        return self._aliases.get(value.id, value.id)

    def _alias(self, names: tuple[Value, ...], values: tuple[Value, ...] | list[Value]) -> None:
        self._aliases.update({name.id: self._storage(value) for name, value in zip(names, values)})

    def region(self, region: Region) -> _Tally:
        """The host runs ahead of the device, which waits only for a program that is not yet enqueued."""
        tally, host_ns = _Tally(), 0.0
        for op in region.operations:
            if op.name.startswith("ttcore."):
                self._own_op(op, tally)
                host_ns = tally.ns if op.name in ("ttcore.while", "ttcore.case") else host_ns
            elif op.name.startswith("ttnn.") and op.name != "ttnn.deallocate":
                cost, start_ns = estimate(op, self.chip), tally.ns
                host_ns += cost.programs * self.host_call_ns
                tally.ns = max(tally.ns + cost.ns, host_ns + cost.ns / max(cost.programs, 1))
                tally.steps.append(Step(op, cost, tally.ns - start_ns))
                tally.peak_matmul_ns += cost.peak_matmul_ns
                tally.dram_bytes += cost.dram_bytes
                tally.flops += cost.flops
                tally.link_bytes += link_bytes(op, self.mesh)
                host_ns = tally.ns if op.name == "ttnn.from_device" else host_ns
                self._note_reads(op, tally)
            elif op.name.startswith("ttir."):
                tally.steps.append(Step(op, FREE, 0.0))
        return tally

    def _note_reads(self, op: Operation, tally: _Tally) -> None:
        viewed = op.name == "ttnn.reshape" and is_view(op.inputs[0].spec, op.result.shape)
        if viewed or op.name == _UPDATE_CACHE:
            self._alias(op.results, op.inputs)
        for value in [] if viewed else op.inputs:
            if (storage := self._storage(value)) in self.loaded:
                tally.needed[storage] += _needed_bytes(op, value)

    def _own_op(self, op: Operation, tally: _Tally) -> None:
        if op.name in ("ttcore.load", "ttcore.load_cached") and op.result.memory.buffer in ("dram", "staged"):
            self.loaded[op.results[0].id] = stored_bytes(op.result)
        elif op.name == "ttcore.store" and op.inputs[0].spec.memory.buffer == "dram":
            self.stored[self._storage(op.inputs[0])] = stored_bytes(op.inputs[0].spec)
        elif op.name == "ttcore.while":
            condition, body = op.regions
            trips = op.attributes.get("trip_count")
            self._alias(condition.arguments, op.inputs)
            self._alias(body.arguments, op.inputs)
            tally.add(op, self.region(condition), int(trips is None))
            tally.add(op, self.region(body), 1 if trips is None else trips)
            self._alias(op.results, op.inputs if trips == 0 else body.results)
        elif op.name == "ttcore.case":
            branches = [self.region(branch) for branch in op.regions]
            dearest = max(range(len(branches)), key=lambda index: branches[index].ns)
            for index, branch in enumerate(branches):
                tally.add(op, branch, int(index == dearest))
            self._alias(op.results, op.regions[dearest].results)


def estimate_program(program: Program) -> ProgramCost:
    """A counted loop is taken `trip_count` times and any other once; of branches, the dearest."""
    chip = target_named(program.target).chip
    walk = _Walk(chip, program.mesh, bool(program.options.get("enable_trace")))
    tally = walk.region(program.main)
    read = sum(min(size, walk.loaded[storage]) for storage, size in tally.needed.items())
    written = sum(size for storage, size in walk.stored.items() if storage not in walk.loaded)
    bound_ns = max(tally.peak_matmul_ns, (read + written) / chip.dram_gb_per_s)
    return ProgramCost(tally.ns / 1e3, bound_ns / 1e3, tally.dram_bytes, tally.flops, tally.steps, tally.link_bytes)
