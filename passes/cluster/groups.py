"""Which calls may share a kernel."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ttc.dialects import ttcore, ttnn
from ttc.dialects.kit import Block, Op, Tensor, TensorOp
from ttc.hardware.kernels.ir import tiling
from ttc.passes.cluster.calls import can_fuse, is_plain_view, reduces_rows
from ttc.passes.lifetimes import has_control_flow

_SCALAR = tiling(())


def segments(block: Block) -> Iterator[list[Op]]:
    """Runs of ops that may be put in any order: nothing moves past a write in place, a callback or a loop."""
    segment: list[Op] = []
    for op in list(block):
        if op.has_effects or has_control_flow(op):
            yield segment
            segment = []
        else:
            segment.append(op)


def find_groups(ops: Sequence[Op]) -> list[list[TensorOp]]:
    """Connected calls with the same tiles, each group in an order that can run. No path leaves a group and returns."""
    return _with_siblings(_connected(ops, _tilings(ops, can_fuse)), ops)


def leaves_program(x: Tensor, inside: Collection[Op] = ()) -> bool:
    """Whether nothing takes it but those ops, and the caller."""
    users: list[Any] = [user for user in x.users if user not in inside and not isinstance(user, ttcore.Store)]
    return all(is_plain_view(user) and leaves_program(user, inside) for user in users)


def _with_siblings(groups: list[list[TensorOp]], ops: Sequence[Op]) -> list[list[TensorOp]]:
    """Groups that only give results and read the same tensor are one, as an optimiser's update and its new state."""
    positions, readers, merged = {op: at for at, op in enumerate(ops)}, dict[Tensor, list[TensorOp]](), []
    for group in groups:
        last, inside = group[-1], set(group)
        is_final = last.size > 1 and all(leaves_program(op, inside) for op in group)
        read = [x for op in group for x in op.operands if is_final and x not in inside and x.shape == last.shape]
        if sibling := next((readers[x] for x in read if x in readers), None):
            sibling[:] = sorted([*sibling, *group], key=lambda op: (op.size > 1, positions[op]))
        else:
            merged.append(group)
        readers |= dict.fromkeys(read, sibling or group)
    return merged


def find_row_groups(ops: Sequence[Op]) -> list[list[TensorOp]]:
    """The same for calls on the same rows, with a reduction along them. Some give one value for each row."""
    if not any(map(reduces_rows, ops)):
        return []
    kinds = _tilings(ops, lambda op: can_fuse(op) or reduces_rows(op))
    columns: list[Any] = [op for op, (_, width, _) in kinds.items() if width == 1]
    for op in columns:  # each joins the rows that it comes from, or else those that it serves
        del kinds[op]
        if reduces_rows(op):
            kinds[op] = tiling(op.input_tensor.shape)
        elif sources := [kinds[x] for x in op.operands if x in kinds and x.size == op.size]:
            kinds[op] = sources[0]
    for op in reversed(columns):
        served = {kinds.get(user) for user in op.users}
        if op not in kinds and len(served) == 1 and (kind := served.pop()) and kind[0] == op.size * kind[1] > kind[1]:
            kinds[op] = kind
    reduced = {kinds[op] for op in columns if reduces_rows(op)}
    in_order = {op: kinds[op] for op in ops if kinds.get(op) in reduced}
    after: dict[Op, None] = {}  # what comes before all of them, such as the cast of a gain, separates none
    for op in ops:
        if op in in_order or any(x.producer in after for x in op.operands):
            after[op] = None
    return [group for group in _connected(list(after), in_order) if any(map(reduces_rows, group))]


def _tilings(ops: Sequence[Op], joins: Callable[[Op], bool]) -> dict[Op, Any]:
    kinds: dict[Op, Any] = {}
    for op in ops:
        if isinstance(op, TensorOp) and (op.operands[0] in kinds if is_plain_view(op) else joins(op)):
            kinds[op] = tiling(op.shape)
    return kinds


def _connected(ops: Sequence[Op], kinds: Mapping[Op, Any]) -> list[list[TensorOp]]:
    if not kinds:
        return []
    inside = set(ops)
    views = {op for op in ops if op not in kinds and is_plain_view(op)}  # a kernel reads through them

    def users_of(op: Op) -> list[Op]:
        direct = [user for result in op.results for user in result.users if user in inside]
        return [each for user in direct for each in (users_of(user) if user in views else [user])]

    ops = [op for op in ops if op not in views]
    users = {op: users_of(op) for op in ops}
    # First each call as late as it can be, beside its users; then each such group as early as it can be.
    late = _merge(reversed(ops), users.__getitem__, kinds)
    sources: dict[Op, list[Op]] = {leader: [] for leader in reversed(late.values())}
    for op in ops:
        for user in users[op]:
            if late[user] is not late[op]:
                sources[late[user]].append(late[op])
    early = _merge(sources, sources.__getitem__, kinds)
    groups: dict[Op, list[Any]] = defaultdict(list)
    for op in kinds:
        groups[early[late[op]]].append(op)
    _absorb_scalars(groups, kinds)
    return [calls for group in groups.values() if (calls := [op for op in group if not isinstance(op, ttnn.Reshape)])]


def _merge(order: Iterable[Op], neighbours: Callable[[Op], list[Op]], kinds: Mapping[Op, Any]) -> dict[Op, Op]:
    """The leader of each op, by rising stage. Neighbours come earlier in `order`.

    An op's stage counts the edges that cannot be fused on the longest path to it. Only neighbours of one stage merge,
    so every edge between two groups leads to a later stage, and there can be no cycle.
    """
    stages: dict[Op, int] = {}
    parents: dict[Op, Op] = {}

    def leader(op: Op) -> Op:
        while parents[op] is not op:
            parents[op] = parents[parents[op]]
            op = parents[op]
        return op

    for op in order:
        kind, parents[op] = kinds.get(op), op
        stages[op] = max([stages[x] + (kind is None or kinds.get(x) != kind) for x in neighbours(op)], default=0)
        for other in neighbours(op):
            if stages[other] == stages[op]:
                parents[leader(op)] = leader(other)
    return {op: leader(op) for op in sorted(stages, key=stages.__getitem__)}


def _absorb_scalars(groups: dict[Op, list[Any]], kinds: Mapping[Op, Any]) -> None:
    """Work on scalars that only one group needs goes to its front."""
    homes = {op: leader for leader, group in groups.items() for op in group}
    for leader in [leader for leader in groups if kinds[leader] == _SCALAR]:
        takers = {homes.get(user) for op in groups[leader] for user in op.users if not isinstance(user, ttcore.Store)}
        takers.discard(leader)
        if len(takers) == 1 and (taker := takers.pop()) and kinds[taker] != _SCALAR:
            groups[taker][:0] = groups.pop(leader)
