"""All that is known of one binary."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from ttc.hardware.estimate import ProgramCost, Repeat, estimate_program
from ttc.hardware.ops.layouts import FromDevice, ToDevice
from ttc.hardware.program import Case, Load, LoadCached, LoadWeight, Operation, Program, Store, While
from ttc.hardware.rooflines import with_runs
from ttc.hardware.targets import Chip, target_named
from ttc.hardware.tensors import TensorSpec, stored_bytes
from ttc.hardware.tracing import as_run
from ttc.tools.profiler.calls import Call, Span, list_calls, timeline
from ttc.tools.profiler.memory import Usage, watch_memory

Key = TypeVar("Key")
TIME_SOURCE = "estimated"
DISCLAIMER = "All times are estimated by ttc's cost model. None was measured on a card."


class Group(NamedTuple):
    runs: int = 0
    ns: float = 0.0


class Transfers(NamedTuple):
    """Bytes between the host and one chip, with their tiles' padding."""

    weights: int  # that are prepared or held by the binary, and go there once
    arguments: int
    results: int
    within: int  # around the host's ops, in every call
    within_ns: float


def _on_device(op: Operation) -> TensorSpec:
    return op.result if op.result.on_device else op.inputs[0].spec


@dataclass(frozen=True)
class Profile:
    file: str
    program: Program
    chip: Chip
    cost: ProgramCost
    calls: list[Call]
    spans: list[Span]
    l1: Usage
    dram: Usage

    @classmethod
    def of(cls, program: Program, file: str) -> Profile:
        run = as_run(program)  # once, since the estimate and the plan are joined by the identity of its ops
        chip, cost = target_named(program.target).chip, estimate_program(run)
        calls = list_calls(cost.steps)
        return cls(file, program, chip, cost, calls, timeline(cost.steps), *watch_memory(run, chip, calls))

    @property
    def title(self) -> str:
        return f"{self.program.name} for {self.program.target} at -O{self.program.options.get('optimization_level')}"

    @property
    def ops(self) -> int:
        """As `ttc inspect` counts them: a loop's body once, and none of a trace's copies."""
        own = set(map(id, self.program.main.walk()))
        return sum(not call.on_host and id(call.op) in own for call in self.calls)

    @property
    def runs(self) -> int:
        return sum(call.runs for call in self.calls if not call.on_host)

    def transfers(self) -> Transfers:
        main = self.program.main
        moved = [call for call in self.calls if isinstance(call.op, ToDevice | FromDevice)]
        weights = [op.result for op in main.walk() if isinstance(op, LoadCached | LoadWeight) and op.result.on_device]
        return Transfers(
            sum(map(stored_bytes, weights)),
            sum(stored_bytes(op.result) for op in main.operations if isinstance(op, Load)),
            sum(stored_bytes(op.input) for op in main.operations if isinstance(op, Store)),
            sum(call.runs * stored_bytes(_on_device(call.op)) for call in moved),
            sum(call.total_ns for call in moved),
        )

    def in_order(self) -> Iterator[tuple[Call, Span]]:
        calls = {id(call.op): call for call in self.calls}
        return ((calls[id(span.step.op)], span) for span in self.spans if not isinstance(span.step, Repeat))

    def grouped(self, key: Callable[[Call], Key]) -> dict[Key, Group]:
        """The costliest first."""
        groups: dict[Key, Group] = defaultdict(Group)
        for call in self.calls:
            runs, ns = groups[name := key(call)]
            groups[name] = Group(runs + call.runs, ns + call.total_ns)
        return dict(sorted(groups.items(), key=lambda item: -item[1].ns))

    def caveats(self) -> list[str]:
        """What the estimate leaves out or assumes, in this program."""
        notes, mesh = [], self.program.mesh
        if mesh.size > 1:
            notes.append(f"It runs on {mesh} chips. The figures are one chip's, but for the traffic over all links.")
        for step, _ in with_runs(self.cost.steps):
            where = f" at {step.op.location}" if step.op.location else ""
            if isinstance(step.op, While) and step.op.trip_count is None:
                notes.append(f"The trips of the loop{where} depend on data: one is counted.")
            elif isinstance(step.op, Case):
                notes.append(f"Of the branches{where}, the costliest is counted.")
        if on_host := sorted({call.name for call in self.calls if call.on_host}):
            notes.append(f"The host's own time is not estimated. It runs {', '.join(on_host)}.")
        if any(span.times > 1 for span in self.spans):
            notes.append("The later trips of long loops are folded into one in timelines and the CSV; totals hold.")
        return list(dict.fromkeys(notes))


def source_line(call: Call) -> str:
    """`file:line`, without the column."""
    return re.sub(r"(:\d+):\d+$", r"\1", call.op.location)
