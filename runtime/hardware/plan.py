"""Walks a program's allocations as the executor makes them, to show at compile time that it fits."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ttc.runtime.errors import CompileError, DeviceError
from ttc.runtime.hardware import rules
from ttc.runtime.hardware.allocator import Allocator
from ttc.runtime.hardware.rules.collectives import semaphore_bytes
from ttc.runtime.hardware.rules.registry import Scratch
from ttc.runtime.hardware.targets import TILE, Chip, target_named
from ttc.runtime.hardware.tensors import DRAM, TensorSpec, bank_bytes, round_up, stored_bytes
from ttc.runtime.program import Operation, Program, Region, Value

LISTED_TENSORS = 5
_LOADS = ("ttcore.load", "ttcore.load_cached")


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
    live: Collection[Storage]  # the planner's own, which it goes on to change


class L1Shortage(CompileError):
    """`op` finds too little L1. Moving some of `residents`, the ids of the values there, to DRAM makes room."""

    def __init__(self, cause: str, op: Operation, residents: Collection[int]) -> None:
        super().__init__(cause, location=op.location, remedy="Compile with -O 1, which keeps tensors in DRAM.")
        self.op, self.residents = op, residents


class DramShortage(CompileError):
    resident_bytes = 0  # what the program's arguments and weights alone take of a chip


def plan_memory(program: Program, watch: Callable[[Moment], None] | None = None) -> MemoryPlan:
    """Raises CompileError where an op is refused or the program does not fit."""
    planner = Planner(target_named(program.target).chip, watch)
    try:
        planner.preload(program.main, {program.main.arguments[index].id for index in program.donated})
        for op in program.main.operations:
            planner.step(op)
    except DramShortage as error:
        loads = (op for op in program.main.operations if op.name in _LOADS and op.result.on_device)
        sizes = {(op.attributes.get("key"), *op.inputs): stored_bytes(op.result) for op in loads}
        error.resident_bytes = sum(sizes.values())
        raise
    return planner.plan


@dataclass(eq=False)
class Storage:
    """An address range in every bank, until its last holder goes."""

    allocator: Allocator
    address: int
    size: int
    spec: TensorSpec
    maker: Operation
    holders: int = 0


class Planner:
    """The device's memory between two ops. Give it a program's ops in order; after an error it is spent."""

    def __init__(self, chip: Chip, watch: Callable[[Moment], None] | None = None) -> None:
        self.chip, self._watch = chip, watch
        self.l1, self.dram = Allocator.l1(chip), Allocator.dram(chip)
        self._peak_l1_bytes = 0
        self._named: dict[int, Storage] = {}
        self._live: set[Storage] = set()
        self._loaded: dict[Hashable, Storage] = {}
        self._weight_forms: dict[int, TensorSpec] = {}

    @property
    def plan(self) -> MemoryPlan:
        return MemoryPlan(self._peak_l1_bytes, self.dram.peak * self.chip.dram_banks)

    def preload(self, main: Region, donated: Collection[int]) -> None:
        """From the second call on, arguments and prepared weights are on the device before the first op."""
        ops = list(main.walk())
        if semaphores := semaphore_bytes(ops, self.chip):
            self.l1.allocate(semaphores)
        for op in ops:
            if op.name == "ttnn.conv2d":
                self._weight_forms.update(rearranged_weights(op))
        for op in ops:
            if op.name in _LOADS and not op.attributes.get("owned"):
                self._load(op)
        for op in main.operations:
            if op.name == "ttcore.load" and op.attributes["owned"] and op.inputs[0].id in donated:
                self._load(op)

    def step(self, op: Operation) -> None:
        if op.name == "ttnn.deallocate":
            self._drop(op.inputs)
        elif op.name in _LOADS:
            self._load(op)
        elif op.name == "ttcore.store":
            self._named[op.inputs[0].id].holders += 1  # the caller's, which outlives the call
        elif op.name == "ttcore.while":
            self._loop(op)
        elif op.name == "ttcore.case":
            for branch in op.regions:
                self._run(branch, ())
            self._make(op.results, op)
        elif op.name.startswith("ttnn."):
            self._call(op)

    def _load(self, op: Operation) -> None:
        (value,) = op.results
        if value.id in self._named or not value.spec.on_device:
            return
        if op.attributes.get("owned"):
            self._make(op.results, op)
            return
        key = (op.attributes.get("key"), value.spec, *(source.id for source in op.inputs))
        if key not in self._loaded:
            self._loaded[key] = self._allocate(self._weight_forms.get(value.id, value.spec), op)
            self._loaded[key].holders += 1  # the argument's, or the cache's
        self._name(value, self._loaded[key])

    def _call(self, op: Operation) -> None:
        try:
            scratch = rules.scratch(op, self.chip)
        except DeviceError as error:
            self._make(op.results, op)  # a result that cannot fit at all is the plainer fault
            raise CompileError(error.cause, location=op.location, remedy=error.remedy) from None
        if rules.shares_storage(op):
            self._name(op.results[0], self._named[op.inputs[0].id])
        else:
            reused = rules.overwritten(op)
            for result, given in reused.items():
                self._name(op.results[result], self._named[op.inputs[given].id])
            self._make((value for index, value in enumerate(op.results) if index not in reused), op)
        wanted = (self.l1, scratch.l1_bytes), (self.dram, scratch.dram_bytes)
        purpose = f"the temporaries of {op.name}"
        held = [(banks, self._reserve(banks, size, purpose, op)) for banks, size in wanted if size]
        if scratch.circular_buffer_bytes > self.l1.lowest_address:
            raise self._short_of_l1(f"the circular buffers of {op.name}", scratch.circular_buffer_bytes, op)
        self._note_use(op, scratch)
        for banks, address in held:
            banks.free(address)

    def _loop(self, op: Operation) -> None:
        """Plans a later round, in which what is carried has storage of its own unless the body hands it on."""
        condition, body = op.regions
        handed_on = _handed_on(body)

        def carried() -> list[Storage | None]:
            return [
                (self._named[value.id] if index in handed_on else self._allocate(value.spec, op))
                if value.spec.on_device
                else None
                for index, value in enumerate(op.inputs)
            ]

        if op.attributes.get("trip_count") is None:
            held = carried()
            self._name_all(op.results, held)  # the executor holds them all while the condition runs
            self._run(condition, held)
            self._drop(op.results)
        self._run(body, carried())
        self._name_all(op.results, carried())

    def _run(self, region: Region, arguments: Sequence[Storage | None]) -> None:
        """Afterwards the region's arguments and what it yields of its own are gone."""
        self._name_all(region.arguments, arguments)
        for op in region.operations:
            self.step(op)
        own = {value.id for op in region.operations for value in op.results}
        self._drop([*region.arguments, *(value for value in region.results if value.id in own)])

    def _make(self, values: Iterable[Value], op: Operation) -> None:
        for value in values:
            if value.spec.on_device:
                self._name(value, self._allocate(self._weight_forms.get(value.id, value.spec), op))

    def _name_all(self, values: Iterable[Value], storages: Iterable[Storage | None]) -> None:
        for value, storage in zip(values, storages):
            if storage:
                self._name(value, storage)

    def _name(self, value: Value, storage: Storage) -> None:
        storage.holders += 1
        self._named[value.id] = storage

    def _drop(self, values: Iterable[Value]) -> None:
        for value in values:
            if storage := self._named.pop(value.id, None):
                storage.holders -= 1
                if not storage.holders:
                    storage.allocator.free(storage.address)
                    self._live.remove(storage)

    def _allocate(self, spec: TensorSpec, op: Operation) -> Storage:
        banks, size = self.l1 if spec.memory.buffer == "l1" else self.dram, bank_bytes(spec, self.chip)
        storage = Storage(banks, self._reserve(banks, size, spec, op), size, spec, op)
        self._live.add(storage)
        self._note_use(op, Scratch())
        return storage

    def _note_use(self, op: Operation, scratch: Scratch) -> None:
        l1_bytes = self.l1.used + scratch.circular_buffer_bytes
        self._peak_l1_bytes = max(self._peak_l1_bytes, l1_bytes)
        if self._watch:
            self._watch(Moment(op, l1_bytes, self.dram.used * self.chip.dram_banks, scratch, self._live))

    def _reserve(self, banks: Allocator, size: int, purpose: object, op: Operation) -> int:
        address = banks.allocate(size)
        if address is None:
            raise (self._short_of_l1 if banks is self.l1 else self._short_of_dram)(purpose, size, op)
        return address

    def _short_of_l1(self, purpose: object, size: int, op: Operation) -> CompileError:
        cause = (
            f"L1 has no room for {purpose}, {size:,} bytes a core: tensors take {self.l1.used:,} of its "
            f"{self.l1.capacity:,} bytes, and leave {self.l1.lowest_address:,} below them"
        )
        return L1Shortage(cause, op, [name for name, storage in self._named.items() if storage.allocator is self.l1])

    def _short_of_dram(self, purpose: object, size: int, op: Operation) -> CompileError:
        banks, dram = self.chip.dram_banks, self.dram
        cause = (
            f"the program does not fit in DRAM: {_amount(size * banks)} are needed for {purpose}, but "
            f"{_amount(dram.used * banks)} of {_amount(dram.capacity * banks)} are in use and the largest free block "
            f"has {_amount(dram.largest_hole * banks)}"
        )
        live = (storage for storage in self._live if storage.allocator is dram)
        if largest := heapq.nlargest(LISTED_TENSORS, live, key=lambda storage: (storage.size, -storage.address)):
            cause += "\n  The largest tensors there:"
            for storage in largest:
                cause += f"\n    {_amount(storage.size * banks):>9}  {storage.spec}  {storage.maker.location}".rstrip()
        remedy = (
            "Try a smaller batch, bfloat16, donated arguments, more chips, or a target with more DRAM. In training, "
            "try gradient checkpointing (jax.checkpoint), and gradient accumulation to make up for a smaller batch. "
            f"A tensor's last two dimensions are each padded to a multiple of {TILE}."
        )
        return DramShortage(cause, location=op.location, remedy=remedy)


def _handed_on(body: Region) -> set[int]:
    """The positions at which a loop's body yields the storage that it was given."""
    origin = {value.id: index for index, value in enumerate(body.arguments)}
    for op in body.operations:
        for result, given in ({0: 0} if rules.shares_storage(op) else rules.overwritten(op)).items():
            if op.inputs[given].id in origin:
                origin[op.results[result].id] = origin[op.inputs[given].id]
    return {index for index, value in enumerate(body.results) if origin.get(value.id) == index}


def rearranged_weights(conv: Operation) -> dict[int, TensorSpec]:
    """conv2d keeps its staged operands as tiled matrices, and spreads grouped weights over all input channels."""
    height, width = conv.attributes["kernel_size"]
    depth = height * width * round_up(conv.attributes["in_channels"], TILE)
    rows = {"weight_tensor": depth, "bias_tensor": 1}
    return {
        value.id: TensorSpec((rows[name], conv.attributes["out_channels"]), value.spec.dtype, "tile", DRAM)
        for name, value in conv.operands.items()
        if name in rows and isinstance(value, Value)
    }


def _amount(size: int) -> str:
    return f"{size / 1e9:,.2f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"
