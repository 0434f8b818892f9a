"""Walks a program's allocations as the executor makes them, to show at compile time that it fits."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ttc.hardware.errors import CompileError, DeviceError
from ttc.hardware.footprint import Scratch
from ttc.hardware.memory import Allocation, ChipMemory, Demand, Request, Shortage
from ttc.hardware.ops import DeviceOp
from ttc.hardware.ops.collectives import semaphore_bytes
from ttc.hardware.program import Load, Loading, Operation, Program, Region, Store, Value, While
from ttc.hardware.targets import TILE, target_named
from ttc.hardware.tensors import TensorSpec, bank_bytes, stored_bytes
from ttc.hardware.tracing import Trace, as_run
from ttc.hardware.walker import Walker
from ttc.hardware.wording import size_text

LISTED_TENSORS = 5

Place = Allocation | None  # a value on the host has none


@dataclass(frozen=True)
class MemoryPlan:
    peak_l1_bytes: int  # a core: tensors, temporaries and circular buffers
    peak_dram_bytes: int  # over all banks


class Moment(NamedTuple):
    """The memory just after `op` has taken more of it."""

    op: Operation
    l1_bytes: int  # counted as in MemoryPlan
    dram_bytes: int
    scratch: Scratch
    memory: ChipMemory  # the planner's own, which it goes on to change


class DramShortage(CompileError):
    resident_bytes = 0  # what the program's arguments and weights alone take of a chip


def plan_memory(program: Program, watch: Callable[[Moment], None] | None = None) -> MemoryPlan:
    """Raises CompileError where an op is refused or the program does not fit."""
    program = as_run(program)
    try:
        return _Planner(program, watch).plan()
    except DeviceError as error:
        if isinstance(error, Shortage) and error.buffer == "DRAM":
            raise _short_of_dram(program, error) from None
        raise CompileError(error.cause, location=error.location, remedy=error.remedy) from None


class _Planner(Walker[Place]):
    def __init__(self, program: Program, watch: Callable[[Moment], None] | None) -> None:
        super().__init__()
        self._program, self._chip, self._watch = program, target_named(program.target).chip, watch
        self._memory, self._peak_l1_bytes = ChipMemory(self._chip, self._note_use), 0
        self._weight_forms: dict[int, TensorSpec] = {}
        self._loaded: dict[Hashable, Place] = {}
        self._donated: dict[int, Place] = {}
        self._outlasting: list[Place] = []  # the semaphores, and the results that the caller is given

    def plan(self) -> MemoryPlan:
        """From the second call on, arguments and prepared weights are on the device before the first op."""
        main = self._program.main
        ops, donated = list(main.walk()), {main.arguments[index] for index in self._program.donated}
        if semaphores := semaphore_bytes(ops, self._chip):
            self._outlasting.append(self._memory.l1.allocate(semaphores, "semaphores"))
        for op in ops:
            if isinstance(op, DeviceOp):
                self._weight_forms.update({op.inputs[at].id: form for at, form in op.staged_forms.items()})
        for op in ops:
            if isinstance(op, Loading) and not op.owned:
                self._load(op)
        for op in main.operations:
            if isinstance(op, Load) and op.owned and op.inputs[0] in donated:
                self._donated[op.results[0].id] = self._load(op)
        self.run(main, [None] * len(main.arguments))
        return MemoryPlan(self._peak_l1_bytes, self._memory.dram.settled().peak * self._chip.dram_banks)

    def step(self, op: Operation, inputs: list[Place]) -> Sequence[Place]:
        if isinstance(op, Loading):
            return [self._load(op)]
        if isinstance(op, DeviceOp):
            return self._call(op, inputs)
        if isinstance(op, Trace):
            return self._replay(op, inputs)
        if isinstance(op, Store):
            self._outlasting += inputs
        return [None] * len(op.results)

    def _replay(self, op: Trace, inputs: list[Place]) -> Sequence[Place]:
        """A trace keeps its operands, and all the room that its ops take. What it copies out needs more."""
        makers = {each.results[0]: each for each in self._program.main.operations if each.results}
        copies = {value: self._place(value, makers[value]) for value in op.copied_in}
        self._outlasting += [*inputs, *copies.values()]
        results = self.run(op.regions[0], [copies.get(value, place) for value, place in zip(op.inputs, inputs)])
        self._outlasting += results
        dram = self._memory.dram.settled()
        if op.copied_out and dram.peak > dram.used:
            self._outlasting.append(self._memory.dram.allocate(dram.peak - dram.used, "the trace's temporaries"))
        copies = {value: self._place(value, op) for value in op.copied_out}
        return [copies.get(value, place) for value, place in zip(op.results, results)]

    def _load(self, op: Loading) -> Place:
        (value,) = op.results
        if op.owned:
            return self._donated.pop(value.id, None) or self._place(value, op)
        key = (op.key, value.spec, *(source.id for source in op.inputs))
        if key not in self._loaded:
            self._loaded[key] = self._place(value, op)
        return self._loaded[key]

    def _call(self, op: DeviceOp, inputs: list[Place]) -> list[Place]:
        try:
            demand = Demand.of(op, self._chip)
        except DeviceError:
            self._outlasting += [self._place(value, op) for value in op.results]  # too large a result says more
            raise
        places = {index: inputs[given] for index, given in demand.reused.items()}
        places |= self._memory.launch(demand, inputs[0] if inputs else None)
        return [places.get(index) for index in range(len(op.results))]

    def loop(self, op: While, initial: list[Place]) -> Sequence[Place]:
        """Plans a later round, in which what is carried has storage of its own unless the body hands it on."""
        handed_on = _handed_on(op.regions[1])

        def carried() -> list[Place]:
            return [initial[at] if at in handed_on else self._place(value, op) for at, value in enumerate(op.inputs)]

        super().loop(op, carried())
        return carried()

    def branch(self, op: Operation, inputs: list[Place]) -> Sequence[Place]:
        """Whichever branch is taken, the results may have storage of their own."""
        super().branch(op, inputs)
        return [self._place(value, op) for value in op.results]

    def _place(self, value: Value, op: Operation) -> Place:
        spec = self._weight_forms.get(value.id, value.spec)
        return self._memory.allocate(Request(spec, bank_bytes(spec, self._chip), op)) if spec.on_device else None

    def _note_use(self, op: Operation, scratch: Scratch) -> None:
        l1_bytes = self._memory.l1.settled().used + scratch.circular_buffer_bytes
        self._peak_l1_bytes = max(self._peak_l1_bytes, l1_bytes)
        if self._watch:
            dram_bytes = self._memory.dram.settled().used * self._chip.dram_banks
            self._watch(Moment(op, l1_bytes, dram_bytes, scratch, self._memory))


def _handed_on(body: Region) -> set[int]:
    """The positions at which a loop's body yields the storage that it was given."""
    origin = {value.id: index for index, value in enumerate(body.arguments)}
    for op in body.operations:
        for result, given in op.reused_inputs.items() if isinstance(op, DeviceOp) else ():
            if op.inputs[given].id in origin:
                origin[op.results[result].id] = origin[op.inputs[given].id]
    return {index for index, value in enumerate(body.results) if origin.get(value.id) == index}


def _short_of_dram(program: Program, shortage: Shortage) -> DramShortage:
    def amount(size: int) -> str:
        return size_text(size * target_named(program.target).chip.dram_banks)

    cause = (
        f"the program does not fit in DRAM: {amount(shortage.size)} are needed for {shortage.purpose}, but "
        f"{amount(shortage.used)} of {amount(shortage.capacity)} are in use and the largest free block "
        f"has {amount(shortage.largest_hole)}"
    )
    if shortage.tensors:
        cause += "\n  The largest tensors there:"
    for spec, size, maker in shortage.tensors[:LISTED_TENSORS]:
        cause += f"\n    {amount(size):>9}  {spec}  {maker.location if maker else ''}".rstrip()
    remedy = (
        "Try a smaller batch, bfloat16, donated arguments, more chips, or a target with more DRAM. In training, "
        "try gradient checkpointing (jax.checkpoint), and gradient accumulation to make up for a smaller batch. "
        f"A tensor's last two dimensions are each padded to a multiple of {TILE}."
    )
    if any(isinstance(op, Trace) for op in program.main.operations):
        remedy += " With enable_trace, each result that replaces no donated argument is held twice."
    error = DramShortage(cause, location=shortage.location, remedy=remedy)
    loads = (op for op in program.main.operations if isinstance(op, Loading) and op.result.on_device)
    sizes = {(op.key, *op.inputs): stored_bytes(op.result) for op in loads}
    error.resident_bytes = sum(sizes.values())
    return error
