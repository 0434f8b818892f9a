"""The ways to make a call: where its operands are moved first, and where its results go."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ttc.dialects.kit import Op, Tensor
from ttc.hardware.ops.definition import Kinship
from ttc.hardware.tensors import DRAM, L1, Memory, TensorSpec, bank_bytes, matrix
from ttc.passes.lifetimes import Storage
from ttc.passes.placement.flow import Flow
from ttc.passes.placement.tuner import Option

MOST_WISHES = 6  # shards that a result tries for the sake of other calls, which keeps the work linear
# Shards are not tried where they take more than this share of a core, and so many times what even pages would.
LARGE_SHARE, LOPSIDED_RATIO = 0.1, 4

Memories = tuple[Memory, ...]


class Move(NamedTuple):
    """A copy of an operand, made just before the call."""

    operand: int
    memory: Memory
    size: int  # in each bank
    option: Option
    is_final: bool  # later calls take the copy too, so the original is freed


class Way(NamedTuple):
    price: float  # of the moves, and of the call under its best config
    moves: tuple[Move, ...]
    results: Memories
    sizes: tuple[int, ...]
    options: list[Option]


class Site(NamedTuple):
    """All that the ways of a call depend on, but for where its operands lie. Repeated layers have equal sites."""

    call: tuple[Any, ...]
    firsts: tuple[int, ...]  # for each operand, the first one that lies in the same storage
    movable: tuple[bool, ...]  # of each operand
    dying: tuple[bool, ...]
    wishes: tuple[Memories | None, ...]  # for each result, the shards to try; None where it stays as it is
    may_shard: bool  # its results
    may_interleave: bool  # them in L1
    is_crowded: bool  # around it; if not, neither DRAM nor the destruction of an operand is of any use


class Ways:
    def __init__(self, flow: Flow, program_ns: float, *, is_tight: bool) -> None:
        """Each program costs `program_ns` more. Tight ways take L1 to be crowded, and keep addresses exact."""
        self._program_ns, self.is_tight = program_ns, is_tight
        self._moves: dict[tuple[TensorSpec, Memory, Memory], Option | None] = {}
        self._suiting: dict[tuple[TensorSpec, Memory], bool] = {}
        self._flow, self._tuner, self._chip = flow, flow.tuner, flow.tuner.chip
        self._wishes = self._find_wishes()
        self._found: dict[Site, dict[Memories, list[Way]]] = defaultdict(dict)

    def site(self, op: Any, banned: Collection[Storage]) -> Site:
        flow, position = self._flow, self._flow.positions[op]
        given = [flow.storage_of.get(tensor) for tensor in op.operands]
        holders = [storage or tensor for storage, tensor in zip(given, op.operands)]
        made = [None if op in flow.views else flow.storage_of.get(tensor) for tensor in op.results]
        free = [each if each and each.is_movable and each not in banned else None for each in made]
        chosen = list(filter(None, free))
        is_crowded = self.is_tight or flow.is_crowded(position, chosen)
        may_shard = op.definition.takes_shards and not any(map(flow.waits, chosen))
        if op.definition.needs_shards:  # it can leave its shards by itself, with no call more
            may_shard = may_shard and all(map(flow.is_read_in_shards, chosen))
        return Site(
            (op.name, op.properties, *[tensor.spec for tensor in (*op.operands, *op.results)]),
            tuple(map(holders.index, holders)),
            tuple(bool(each and each.is_movable) for each in given),
            tuple(bool(each and each.end == position) for each in given),
            tuple(self._wishes.get(each, ()) if each else None for each in free),
            may_shard,
            not any(map(flow.is_refused_in_l1, chosen)),
            is_crowded,
        )

    def known(self, site: Site) -> dict[Memories, list[Way]]:
        """The ways found so far, by the memories of the operands; for the caller to add to."""
        return self._found[site]

    def find(self, op: Any, site: Site, lying: Memories) -> list[Way]:
        """Cheapest first."""
        ways: list[Way] = []
        tried = set()
        for operands, named in self._starts(op, site, lying):
            copies = list(self._copies(op, site, lying, operands))
            for results in self._ends(op, site, operands, named) if copies else ():
                if (operands, results) not in tried:
                    tried.add((operands, results))
                    ways += filter(None, (self._way(op, site, moves, operands, results) for moves in copies))
        if not ways and not site.is_crowded:
            return self.find(op, site._replace(is_crowded=True), lying)
        return sorted(ways, key=lambda way: way.price)

    def move(self, spec: TensorSpec, old: Memory, new: Memory) -> Option | None:
        key = spec, old, new
        if key not in self._moves:
            self._moves[key] = self._tuner.move(spec._replace(memory=old), spec._replace(memory=new))
        return self._moves[key]

    def price(self, option: Option) -> float:
        return option.price + option.programs * self._program_ns

    def _starts(self, op: Any, site: Site, lying: Memories) -> Iterator[tuple[Memories, Mapping[int, Memory]]]:
        """Where the operands could be put, each time with the results whose memory follows from that."""
        pairs = list(zip(lying, site.movable))
        if self._flow.takes_shards(op) or not any(memory.is_sharded and is_movable for memory, is_movable in pairs):
            yield lying, {}
        if site.is_crowded or not op.definition.needs_shards:
            yield tuple(L1 if is_movable and memory.is_sharded else memory for memory, is_movable in pairs), {}
        if site.is_crowded:
            yield tuple(DRAM if is_movable else memory for memory, is_movable in pairs), {}
        if not op.definition.takes_shards or op in self._flow.views:
            return
        tensors, count = (*op.operands, *op.results), len(lying)
        for arrangement in self._tuner.arrangements(op, _specs(op.operands, lying)):
            if all(self._suits(tensors[at].spec, memory) for at, memory in arrangement.items()):
                wanted = {site.firsts[at]: memory for at, memory in arrangement.items() if at < count}
                named = {at - count: memory for at, memory in arrangement.items() if at >= count}
                yield tuple(wanted.get(first, memory) for first, memory in zip(site.firsts, lying)), named

    def _copies(self, op: Op, site: Site, lying: Memories, wanted: Memories) -> Iterator[tuple[Move, ...]]:
        """A tensor that is read again may stay in its new place, or in its old one."""
        moves = []
        for at, (tensor, old, new) in enumerate(zip(op.operands, lying, wanted)):
            if old != new and site.firsts[at] == at:
                spec = tensor.spec._replace(memory=new)
                if not (option := self.move(tensor.spec, old, new)):
                    return
                is_final = site.movable[at] and (old != DRAM or site.dying[at])
                moves.append(Move(at, new, bank_bytes(spec, self._chip), option, is_final))
        yield tuple(moves)
        lent = [move._replace(is_final=move.is_final and site.dying[move.operand]) for move in moves]
        if lent != moves and op not in self._flow.views:
            yield tuple(lent)

    def _ends(self, op: Any, site: Site, operands: Memories, named: Mapping[int, Memory]) -> Iterator[Memories]:
        """Where the results could go."""
        if op in self._flow.views:
            yield operands[:1]
            return
        if named and (not site.may_shard or any(site.wishes[at] is None for at in named)):
            return
        shards: list[Memory] = []
        if site.may_shard and not named and len(op.results) == 1 and site.wishes[0] is not None:
            result, offered = op.results[0].spec, self._tuner.shardings(op, _specs(op.operands, operands))
            if not op.definition.needs_shards:
                alike = (memory for tensor, memory in zip(op.operands, operands) if tensor.shape == result.shape)
                offered = [*offered, *alike, *site.wishes[0]]
            shards = [memory for memory in dict.fromkeys(offered) if self._suits(result, memory)]
        # A copy out of the call's own shards is left to the reader that wants one.
        in_l1 = [L1] if site.may_interleave and not (shards and op.definition.needs_shards) else []
        in_dram = [DRAM] if site.is_crowded or not site.may_interleave else []
        for memory in *in_dram, *in_l1, *shards:
            pairs = enumerate(zip(op.results, site.wishes))
            yield tuple(x.spec.memory if wishes is None else named.get(at, memory) for at, (x, wishes) in pairs)

    def _way(self, op: Any, site: Site, moves: tuple[Move, ...], operands: Memories, results: Memories) -> Way | None:
        spent = []
        if op.definition.consumed_by and site.is_crowded:
            lent = [move.operand for move in moves if not move.is_final]
            for at, memory in enumerate(operands):
                is_last = at in lent or (site.dying[at] and site.movable[at])
                if is_last and memory.buffer == "l1" and site.firsts.count(at) == 1:
                    spent.append(at)
        specs = _specs((*op.operands, *op.results), operands + results)
        options = self._tuner.options(op, specs, tuple(spent))
        # In other memories ttnn may hand back its operand instead of a copy.
        if not options or options[0].is_view != (op in self._flow.views):
            return None
        made = (specs.get(tensor, tensor.spec) for tensor in op.results)
        sizes = tuple(bank_bytes(spec, self._chip) if spec.memory.buffer == "l1" else 0 for spec in made)
        is_chosen = any(size and wishes is not None for size, wishes in zip(sizes, site.wishes))
        if self.is_tight and is_chosen and options[0].scratch.l1_bytes and not options[0].scratch.stages:
            return None  # a result among temporaries would leave the addresses of all that follow in doubt
        price = self.price(options[0]) + sum(self.price(move.option) for move in moves)
        return Way(price, moves, results, sizes, options)

    def _suits(self, spec: TensorSpec, memory: Memory) -> bool:
        if not memory.is_sharded or memory.buffer != "l1" or not spec.on_device:
            return False
        if (suits := self._suiting.get((spec, memory))) is None:
            size, even = (bank_bytes(spec._replace(memory=each), self._chip) for each in (memory, L1))
            room = self._chip.l1_usable_bytes
            is_even = size <= LARGE_SHARE * room or size <= min(LOPSIDED_RATIO * even, room)
            is_mostly_empty = memory.cores * math.prod(memory.shard) > 2 * math.prod(matrix(spec))
            suits = self._suiting[spec, memory] = is_even and not is_mostly_empty
        return suits

    def _find_wishes(self) -> dict[Storage, Memories]:
        """For each tensor, the shards that most calls name for it or for its kin."""
        flow, heads = self._flow, self._families()
        votes: dict[Storage, Counter[Memory]] = defaultdict(Counter)
        for op in flow.plain:
            if not op.definition.takes_shards or op in flow.views:
                continue
            tensors = *op.operands, *op.results
            named = [(tensors[at], m) for each in self._tuner.arrangements(op, {}) for at, m in each.items()]
            named += [(op.results[0], memory) for memory in self._tuner.shardings(op, {})]
            for tensor, memory in dict.fromkeys(named):
                if (storage := flow.storage_of.get(tensor)) and storage.is_movable:
                    votes[heads[storage]][memory] += 1
        best = {
            head: tuple(memory for memory, _ in counts.most_common() if self._suits(head.root.spec, memory))
            for head, counts in votes.items()
        }
        return {storage: best.get(head, ())[:MOST_WISHES] for storage, head in heads.items()}

    def _families(self) -> dict[Storage, Storage]:
        """Some calls work shard by shard, so their operands and results do best in the same shards."""
        flow, kin = self._flow, defaultdict(list)
        for op in flow.plain:
            if (kinship := op.definition.kinship) and (made := flow.storage_of.get(op.results[0])):
                for tensor in op.operands[2:] if kinship is Kinship.RESIDUAL else op.operands:
                    if tensor.shape == op.results[0].shape and (given := flow.storage_of.get(tensor)):
                        kin[made].append(given)
                        kin[given].append(made)
        heads: dict[Storage, Storage] = {}
        for head in flow.storages:
            pending = [head]
            while pending:
                if (member := pending.pop()) not in heads:
                    heads[member] = head
                    pending += kin.get(member, ())
        return heads


def _specs(tensors: Sequence[Tensor], memories: Memories) -> dict[Tensor, TensorSpec]:
    pairs = ((tensor, tensor.spec, memory) for tensor, memory in zip(tensors, memories))
    return {x: TensorSpec(spec.shape, spec.dtype, spec.layout, to) for x, spec, to in pairs if to != spec.memory}
