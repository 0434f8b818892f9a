"""Sends tensors back to DRAM until every call fits in L1."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from ttc.dialects import ttnn
from ttc.dialects.kit import Op
from ttc.hardware.allocator import Allocator
from ttc.hardware.tensors import bank_bytes
from ttc.passes.lifetimes import Storage
from ttc.passes.placement.assignment import Assignment
from ttc.passes.placement.tuner import Option

FULL_SHARE = 0.9  # the first round spills down to this share of L1, so that holes seldom force more
LEAN_PRICE = 1.25  # a config with smaller buffers is worth at most so many times the price of the best
CAREFUL_ROUNDS = 5  # later ones spill everything that is in a call's way
MOST_ROUNDS = 10
CALL_TEMPORARIES = 3  # at most so many of a call's temporaries lie between the holes that its result is offered


class Fit(NamedTuple):
    chosen: dict[Op, Option]
    spills: dict[Storage, Op]  # with the call that needed the room


def spill_to_fit(assignment: Assignment) -> Fit | None:
    """A spill moves the tensors that come after it, so the block is walked again until a walk spills nothing."""
    spills: dict[Storage, Op] = {}
    for attempt in range(MOST_ROUNDS):
        walk = _Walk(assignment, spills)
        if walk.run(attempt):
            return Fit(walk.chosen, spills)
    return None


class _Resident(NamedTuple):
    size: int
    address: int  # the lowest at which it may start
    is_exact: bool  # and so known to the allocator


class _Walk:
    """Allocates as the device will."""

    def __init__(self, assignment: Assignment, spills: dict[Storage, Op]) -> None:
        self.assignment, self.spills, self.chip = assignment, spills, assignment.tuner.chip
        self.chosen: dict[Op, Option] = {}
        self._allocator = Allocator.l1(self.chip)
        self._live: dict[Storage, _Resident] = {}
        self._inexact: dict[Storage, int] = {}
        self._used = 0

    def run(self, attempt: int) -> bool:
        """Whether everything fitted as it was. The first attempt only finds out; the second counts bytes."""
        born, dying, fitted = defaultdict(list), defaultdict(list), attempt != 1
        for storage in self.assignment.storages:
            born[storage.start].append(storage)
            dying[storage.end].append(storage)
        for position, op in enumerate(self.assignment.ops):
            if op in self.assignment.options:
                results = [each for each in born.get(position, ()) if self.assignment.spec(each).memory.buffer == "l1"]
                was_exact, stacked = not self._inexact, self._floor
                for storage in results:
                    stacked -= self._allocate(storage, op)
                if attempt == 1:
                    self._thin_out(op, results if was_exact else [])
                # At worst, results and temporaries all stack below the tensors that were there.
                while attempt != 1 and not self._choose(op, max(self._floor, stacked)):
                    if attempt == 0:
                        return False
                    fitted = False
                    if not self._clear_way(op, everything=attempt > CAREFUL_ROUNDS):
                        break
            for storage in dying.get(position, ()):
                self._free(storage)
        return fitted

    @property
    def _floor(self) -> int:
        return min(self._allocator.lowest_address, min(self._inexact.values(), default=self._allocator.capacity))

    def _choose(self, op: Op, room: int) -> bool:
        """The cheapest config whose circular buffers and temporaries fit, unless a spill is likely cheaper still."""
        options = self.assignment.options[op]
        option = next((option for option in options if option.l1_bytes <= room), None)
        if option is None:
            return False
        self.chosen[op] = option
        return option.price <= LEAN_PRICE * options[0].price or not any(storage.is_movable for storage in self._live)

    def _allocate(self, storage: Storage, op: Op) -> int:
        size = bank_bytes(self.assignment.spec(storage), self.chip)
        temporaries = max(option.temporary_bytes for option in self.assignment.options[op])
        address = None if temporaries or self._inexact else self._allocator.allocate(size)
        if address is None:
            # ttnn allocates a result among the call's temporaries, so only a bound on its address is known, and on
            # those of later tensors. It sinks below all others only if each hole above them is too small for it.
            holes = len(self._live) + (CALL_TEMPORARIES if temporaries else 0)
            above = self._allocator.capacity - self._used - holes * size
            self._inexact[storage] = max(self._floor, above) - temporaries - size
            self._live[storage] = _Resident(size, self._inexact[storage], False)
        else:
            self._live[storage] = _Resident(size, address, True)
        self._used += size
        return size

    def _free(self, storage: Storage) -> None:
        if resident := self._live.pop(storage, None):
            self._used -= resident.size
            if resident.is_exact:
                self._allocator.free(resident.address)
            else:
                del self._inexact[storage]

    def _thin_out(self, op: Op, results: list[Storage]) -> None:
        """Spill what holds the most memory for the longest, for each call that touches it."""

        def burden(storage: Storage) -> float:
            return self._live[storage].size * (storage.end - storage.start) / len(storage.ops)

        options = self.assignment.options
        if options[op][0].temporary_bytes and not isinstance(op, ttnn.SlidingWindow):
            for storage in results:  # or the addresses of all that follow would be in doubt
                if storage.is_movable:
                    self._spill(storage, op)
        while self._used + options[op][0].l1_bytes > FULL_SHARE * self._allocator.capacity:
            if not (movable := [storage for storage in self._live if storage.is_movable]):
                return
            self._spill(max(movable, key=burden), op)

    def _clear_way(self, op: Op, *, everything: bool) -> bool:
        """Spill the lowest tensor. False if there is none that may move."""
        movable = sorted((each for each in self._live if each.is_movable), key=lambda each: self._live[each].address)
        for storage in movable if everything else movable[:1]:
            self._spill(storage, op)
        return bool(movable)

    def _spill(self, storage: Storage, op: Op) -> None:
        for spilled in self.assignment.spill(storage):
            self.spills[spilled] = op
            self._free(spilled)
