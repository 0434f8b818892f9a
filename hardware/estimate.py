"""The cost of a steady call of a program, and the roofline under it."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ttc.hardware.costs.constants import FITTED, HOST_CALL_NS, Constants
from ttc.hardware.costs.cost import FREE, Cost
from ttc.hardware.costs.kernel import Machine
from ttc.hardware.mesh import Mesh
from ttc.hardware.ops import DeviceOp
from ttc.hardware.ops.layouts import Clone, FromDevice
from ttc.hardware.ops.movement import Reshape
from ttc.hardware.program import HostOp, Loading, Operation, Program, Region, Store, Value, While
from ttc.hardware.targets import Chip, target_named
from ttc.hardware.tensors import stored_bytes
from ttc.hardware.tracing import KeptFill, Trace, as_run
from ttc.hardware.walker import Walker

_machine = functools.lru_cache(maxsize=64)(Machine)


def estimate(op: Operation, chip: Chip, constants: Constants = FITTED) -> Cost:
    """The executor's own ops are free, and the host's are not modelled."""
    return op.cost(_machine(chip, constants)) if isinstance(op, DeviceOp) else FREE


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
    enqueuing_us: float = 0.0  # the host's time, while the device works; a trace's calls take none


@dataclass
class _Tally:
    ns: float = 0.0
    host_ns: float = 0.0  # when the host has enqueued the last call
    enqueuing_ns: float = 0.0
    peak_matmul_ns: float = 0.0
    dram_bytes: int = 0
    flops: int = 0
    link_bytes: int = 0
    needed: Counter[int] = field(default_factory=Counter)  # by storage: the bytes that ops cannot avoid reading
    steps: list[Step | Repeat] = field(default_factory=list)

    def add(self, op: Operation, other: _Tally, times: int) -> None:
        self.steps.append(Repeat(op, times, other.steps))
        self.host_ns = self.ns = self.ns + times * other.ns
        self.enqueuing_ns += times * other.enqueuing_ns
        self.peak_matmul_ns += times * other.peak_matmul_ns
        self.dram_bytes += times * other.dram_bytes
        self.flops += times * other.flops
        self.link_bytes += times * other.link_bytes
        self.needed.update({storage: times * size for storage, size in other.needed.items()})


class _Walk(Walker[int]):
    """Keeps for each value the id of the first one in its storage."""

    def __init__(self, chip: Chip, mesh: Mesh) -> None:
        super().__init__()
        self.chip, self.mesh, self.traced = chip, mesh, False
        self.loaded: dict[int, int] = {}  # arguments and prepared weights in DRAM, with their bytes
        self.stored: dict[int, int] = {}  # results, likewise
        self._tally = _Tally()

    def tally(self, region: Region, arguments: Sequence[int]) -> tuple[_Tally, list[int]]:
        """Of one run of a region, with its results."""
        outer, self._tally = self._tally, _Tally()
        results = self.run(region, list(arguments))
        inner, self._tally = self._tally, outer
        return inner, results

    def step(self, op: Operation, inputs: list[int]) -> Sequence[int]:
        if isinstance(op, Trace):
            return self._replay(op, inputs)
        if isinstance(op, KeptFill):
            return [op.results[0].id]
        if isinstance(op, DeviceOp):
            self._call(op, 0 if self.traced else HOST_CALL_NS)
            if isinstance(op, Reshape) and op.shares_storage:
                return inputs
            for index, storage in enumerate(inputs):
                if storage in self.loaded:
                    self._tally.needed[storage] += op.needed_bytes(index)
            if op.writes_in_place:
                return inputs[:1]
        elif isinstance(op, HostOp):
            self._tally.steps.append(Step(op, FREE, 0.0))
        elif isinstance(op, Loading) and op.result.memory.buffer in ("dram", "staged"):
            self.loaded[op.results[0].id] = stored_bytes(op.result)
        elif isinstance(op, Store) and op.input.memory.buffer == "dram":
            self.stored[inputs[0]] = stored_bytes(op.input)
        return [value.id for value in op.results]

    def _replay(self, op: Trace, inputs: list[int]) -> Sequence[int]:
        """Read-only arguments are taken to be the same arrays in every call, which a trace reads where they lie."""
        self._copy(op.copied_in)
        self.traced = True
        results = self.run(op.regions[0], inputs)
        self.traced = False
        self._copy(op.copied_out)
        return results

    def _copy(self, values: Sequence[Value]) -> None:
        for value in values:
            self._call(Clone(value.spec, ids=(value.id,), results=(value,)), HOST_CALL_NS)

    def _call(self, op: DeviceOp, host_call_ns: float) -> None:
        """The host runs ahead of the device, which waits only for a program that is not yet enqueued."""
        tally, cost, start_ns = self._tally, estimate(op, self.chip), self._tally.ns
        tally.host_ns += cost.programs * host_call_ns
        tally.enqueuing_ns += cost.programs * host_call_ns
        tally.ns = max(tally.ns + cost.ns, tally.host_ns + cost.ns / max(cost.programs, 1))
        tally.steps.append(Step(op, cost, tally.ns - start_ns))
        tally.peak_matmul_ns += cost.peak_matmul_ns
        tally.dram_bytes += cost.dram_bytes
        tally.flops += cost.flops
        tally.link_bytes += op.link_bytes(self.mesh)
        if isinstance(op, FromDevice):
            tally.host_ns = tally.ns

    def loop(self, op: While, initial: list[int]) -> Sequence[int]:
        (condition, _), (body, results) = (self.tally(region, initial) for region in op.regions)
        trips = op.trip_count
        self._tally.add(op, condition, int(trips is None))
        self._tally.add(op, body, 1 if trips is None else trips)
        return initial if trips == 0 else results

    def branch(self, op: Operation, inputs: list[int]) -> Sequence[int]:
        branches = [self.tally(region, ()) for region in op.regions]
        dearest, results = max(branches, key=lambda branch: branch[0].ns)
        for tally, _ in branches:
            self._tally.add(op, tally, int(tally is dearest))
        return results


def estimate_program(program: Program) -> ProgramCost:
    """A counted loop is taken `trip_count` times and any other once; of branches, the dearest."""
    chip = target_named(program.target).chip
    walk, main = _Walk(chip, program.mesh), as_run(program).main
    tally, _ = walk.tally(main, [value.id for value in main.arguments])
    read = sum(min(size, walk.loaded[storage]) for storage, size in tally.needed.items())
    written = sum(size for storage, size in walk.stored.items() if storage not in walk.loaded)
    bound_ns = max(tally.peak_matmul_ns, (read + written) / chip.dram_gb_per_s)
    return ProgramCost(
        tally.ns / 1e3,
        bound_ns / 1e3,
        tally.dram_bytes,
        tally.flops,
        tally.steps,
        tally.link_bytes,
        tally.enqueuing_ns / 1e3,
    )
