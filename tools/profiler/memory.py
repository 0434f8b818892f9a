"""What the memory planner holds during each op, and at its two peaks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ttc.hardware.memory import Banks, Contents, largest_tensors
from ttc.hardware.plan import Moment, plan_memory
from ttc.hardware.program import Load, LoadCached, LoadWeight, Operation, Program
from ttc.hardware.targets import Chip
from ttc.hardware.tensors import TensorSpec
from ttc.tools.profiler.calls import Call


class Held(NamedTuple):
    """A tensor, or with no `spec` what an op takes only while it runs."""

    name: str
    spec: TensorSpec | None
    size: int
    location: str


@dataclass(frozen=True)
class Usage:
    """Of one memory, in bytes: L1 a core, or DRAM over all banks."""

    capacity: int
    during: list[int]  # the most in use, for each call
    peak: int
    peak_call: Call | None
    held: list[Held]  # at the peak, the largest first; their sizes add up to it


class _Gauge:
    def __init__(self, calls: int) -> None:
        self.during, self.peak = [0] * calls, 0
        self.moment: Moment | None = None
        self.peak_index = 0
        self.contents: Contents = {}

    def note(self, moment: Moment, banks: Banks, used: int, index: int) -> None:
        if self.during:
            self.during[index] = max(self.during[index], used)
        if used > self.peak:
            self.peak, self.peak_index, self.moment, self.contents = used, index, moment, banks.contents()


def tensor_names(program: Program) -> dict[int, str]:
    """By value: the names of the arguments, and of the tensors that are loaded or prepared from them."""
    given = dict(enumerate(program.input_names))
    names = {value.id: given.get(index) or f"input {index}" for index, value in enumerate(program.main.arguments)}
    for op in program.main.walk():
        sources = ", ".join(names[value.id] for value in op.inputs if value.id in names)
        if isinstance(op, Load) and sources:
            names[op.results[0].id] = sources
        elif isinstance(op, LoadCached):
            names[op.results[0].id] = sources or "constant"
        elif isinstance(op, LoadWeight):
            names[op.results[0].id] = op.weight.name or "constant"
    return names


def watch_memory(program: Program, chip: Chip, calls: Sequence[Call]) -> tuple[Usage, Usage]:
    """L1 and DRAM."""
    positions = _positions(program, calls)
    l1, dram = _Gauge(len(calls)), _Gauge(len(calls))

    def watch(moment: Moment) -> None:
        l1.note(moment, moment.memory.l1, moment.l1_bytes, positions[id(moment.op)])
        dram.note(moment, moment.memory.dram, moment.dram_bytes, positions[id(moment.op)])

    plan_memory(program, watch)
    names = tensor_names(program)

    def usage(gauge: _Gauge, buffer: str, capacity: int, banks: int) -> Usage:
        for call in calls[1:]:
            if call.on_host:  # the planner passes over it
                gauge.during[call.index] = gauge.during[call.index] or gauge.during[call.index - 1]
        held = _held(gauge.moment, gauge.contents, buffer, banks, names) if gauge.moment else []
        return Usage(capacity, gauge.during, gauge.peak, calls[gauge.peak_index] if calls else None, held)

    return usage(l1, "l1", chip.l1_usable_bytes, 1), usage(dram, "dram", chip.dram_bytes, chip.dram_banks)


def _positions(program: Program, calls: Sequence[Call]) -> dict[int, int]:
    """For each op, the call that its memory counts towards: itself, else the next one, else the last."""
    own = {id(call.op): call.index for call in calls}
    positions, following = {}, max(0, len(calls) - 1)
    for op in reversed(list(program.main.walk())):
        positions[id(op)] = following = own.get(id(op), following)
    return positions


def _held(moment: Moment, contents: Contents, buffer: str, banks: int, names: Mapping[int, str]) -> list[Held]:
    def name(maker: Operation) -> str:
        return names.get(maker.results[0].id) or f"result of {maker.name}"

    op, total = moment.op, moment.l1_bytes if buffer == "l1" else moment.dram_bytes
    tensors = largest_tensors(contents)
    held = [Held(name(maker), spec, size * banks, maker.location) for spec, size, maker in tensors if maker]
    if buffer == "l1" and moment.scratch.circular_buffer_bytes:
        held.append(Held(f"circular buffers of {op.name}", None, moment.scratch.circular_buffer_bytes, op.location))
    if rest := total - sum(each.size for each in held):
        temporary = moment.scratch.l1_bytes if buffer == "l1" else moment.scratch.dram_bytes
        is_ops_own = temporary or buffer == "dram"
        held.append(Held(f"temporaries of {op.name}" if is_ops_own else "semaphores", None, rest, op.location))
    return sorted(held, key=lambda each: -each.size)
