"""Goes through a block once, and keeps the few best placements of the calls so far that differ in what comes next."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Collection, Hashable, Iterator
from typing import Any, NamedTuple

from ttc.dialects.kit import Op
from ttc.hardware.allocator import Allocator
from ttc.hardware.tensors import DRAM, Memory
from ttc.passes.lifetimes import Storage
from ttc.passes.placement.flow import Flow
from ttc.passes.placement.occupancy import Arrival, Occupancy
from ttc.passes.placement.tuner import Option
from ttc.passes.placement.ways import Memories, Way, Ways

WIDTH = 10  # placements kept after each call
MOST_TRIALS = 8 * WIDTH  # for one call, once a placement has been found


class Eviction(NamedTuple):
    """A tensor goes to DRAM before a call, to make room."""

    storage: Storage
    option: Option


class Step(NamedTuple):
    """How one call is made."""

    op: Op
    evicted: tuple[Eviction, ...]
    way: Way
    option: Option
    room: int  # of each core's L1, that the call leaves free
    previous: Step | None


class Placement(NamedTuple):
    price: float
    ns: float
    l1: Occupancy
    last: Step | None = None
    evicted: tuple[Eviction, ...] = ()  # since then

    def steps(self) -> list[Step]:
        steps, step = [], self.last
        while step:
            steps.append(step)
            step = step.previous
        return steps[::-1]

    def calls(self) -> Iterator[Option]:
        for step in self.steps():
            yield from (eviction.option for eviction in step.evicted)
            yield from (move.option for move in step.way.moves)
            yield step.option

    def evictions(self) -> dict[Storage, Op]:
        return {eviction.storage: step.op for step in self.steps() for eviction in step.evicted}


def search(flow: Flow, ways: Ways, banned: Collection[Storage]) -> Placement | None:
    """The cheapest placement found that fits, with the `banned` tensors in DRAM."""
    kept = [Placement(0, 0, Occupancy(Allocator.l1(flow.tuner.chip)))]
    for position, (op, due) in enumerate(zip(flow.ops, flow.due())):
        if op in flow.plain:
            kept = _Turn(flow, ways, op, due, banned).extend(kept)
            if not kept:
                return None
        for storage, placement in itertools.product(flow.dying.get(position, ()), kept):
            placement.l1.free(storage)
    return kept[0]


class _Trial(NamedTuple):
    price: float
    order: int
    start: Placement
    ways: list[Way]
    way: int
    option: int


class _Turn:
    """Extends placements by one call, cheapest first, so that few of all the combinations are ever tried."""

    def __init__(self, flow: Flow, ways: Ways, op: Any, due: list[Storage], banned: Collection[Storage]) -> None:
        self._flow, self._ways, self._op, self._due = flow, ways, op, due
        self._site = ways.site(op, banned)
        self._known = ways.known(self._site)
        self._given = [flow.storage_of.get(tensor) for tensor in op.operands]
        self._made = [] if op in flow.views else [flow.storage_of.get(tensor) for tensor in op.results]
        self._trials: list[_Trial] = []
        self._order = itertools.count()

    def extend(self, starts: list[Placement]) -> list[Placement]:
        for start in starts:
            self._open(start)
        kept: dict[tuple[Memories, bool], Placement] = {}
        relieved, count, is_open = set(), 0, False
        # One placement without shards always goes on, since any call can follow it with no move.
        while self._trials and (len(kept) < WIDTH or not is_open) and count < MOST_TRIALS:
            price, _, start, ways, at, rung = heapq.heappop(self._trials)
            way, count = ways[at], count + bool(kept)
            if not rung:
                self._push(start, ways, at + 1, 0)
            lying = self._lying_after(start, way)
            has_shards = any(memory.is_sharded for memory in lying)
            if kept and ((has_shards and len(kept) >= WIDTH) or self._is_outdone(price, lying, kept)):
                continue
            if l1 := self._occupy(start.l1, way, way.options[rung]):
                option = way.options[rung]
                ns = start.ns + option.ns + sum(move.option.ns for move in way.moves)
                step = Step(self._op, start.evicted, way, option, l1.floor - option.l1_bytes, start.last)
                kept.setdefault((lying, l1.is_exact), Placement(price, ns, l1, step))
                is_open |= not has_shards
                continue
            self._push(start, ways, at, rung + 1)
            if start.l1 not in relieved:
                relieved.add(start.l1)
                for emptier in self._evictions(start):
                    self._open(emptier)
        return list(kept.values())

    def _open(self, start: Placement) -> None:
        residents = start.l1.residents
        lying = tuple(
            residents[storage].memory if storage in residents else tensor.spec.memory
            for storage, tensor in zip(self._given, self._op.operands)
        )
        if (ways := self._known.get(lying)) is None:
            ways = self._known[lying] = self._ways.find(self._op, self._site, lying)
        self._push(start, ways, 0, 0)

    def _push(self, start: Placement, ways: list[Way], at: int, rung: int) -> None:
        if at < len(ways) and rung < len(options := ways[at].options):
            leaner = self._ways.price(options[rung]) - self._ways.price(options[0]) if rung else 0
            price = start.price + ways[at].price + leaner
            heapq.heappush(self._trials, _Trial(price, next(self._order), start, ways, at, rung))

    def _lying_after(self, start: Placement, way: Way) -> Memories:
        residents = start.l1.residents
        changed = dict(zip(self._made, way.results))
        for move in way.moves:
            if move.is_final:
                changed[self._given[move.operand]] = move.memory
        return tuple(
            changed.get(storage) or (residents[storage].memory if storage in residents else DRAM)
            for storage in self._due
        )

    def _is_outdone(self, price: float, lying: Memories, kept: dict[tuple[Memories, bool], Placement]) -> bool:
        """By a placement that leaves the tensors in the same memories, or by the best if it could copy them there."""
        if (lying, True) in kept:
            return True
        for (best_lying, is_exact), best in kept.items():
            if is_exact:
                triples = zip(self._due, best_lying, lying)
                return best.price + sum(self._move_price(*each) for each in triples if each[1] != each[2]) <= price
        return False

    def _move_price(self, storage: Storage, old: Memory, new: Memory) -> float:
        option = self._ways.move(storage.root.spec, old, new)
        return self._ways.price(option) if option else float("inf")

    def _occupy(self, before: Occupancy, way: Way, option: Option) -> Occupancy | None:
        l1 = before.copy()
        names: list[Hashable] = list(self._given)
        for move in way.moves:
            copy = "copy", move.operand
            arriving = [Arrival(copy, move.memory, move.size)] if move.memory.buffer == "l1" else []
            if not l1.launch(move.option.scratch, arriving):
                return None
            if move.is_final:
                l1.free(names[move.operand])
                l1.rename(copy, names[move.operand])
            else:
                names[move.operand] = copy
        reused = option.call.reused_inputs
        made = enumerate(zip(self._made, way.results, way.sizes))
        arriving = [Arrival(*each) for at, each in made if each[2] and at not in reused]
        if not l1.launch(option.scratch, arriving, names[0] if names else None):
            return None
        for result, given in reused.items() if self._made else ():
            l1.rename(names[given], self._made[result])
        for move in way.moves:
            l1.free(("copy", move.operand))
        return l1

    def _evictions(self, start: Placement) -> Iterator[Placement]:
        """The placement without the lowest tensor that the call does not read. Its ways move those that it does."""
        idle = {
            name: resident
            for name, resident in start.l1.residents.items()
            if isinstance(name, Storage) and name.is_movable and name not in self._given
        }
        if idle:
            lowest = min(idle, key=lambda storage: idle[storage].address)
            option, l1 = self._ways.move(lowest.root.spec, idle[lowest].memory, DRAM), start.l1.copy()
            if option and l1.launch(option.scratch, ()):
                l1.free(lowest)
                price, ns = start.price + self._ways.price(option), start.ns + option.ns
                yield Placement(price, ns, l1, start.last, (*start.evicted, Eviction(lowest, option)))
