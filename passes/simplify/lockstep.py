"""All chips of a mesh run the same calls, so a branch or loop that differs between them becomes a selection."""

import functools
from collections.abc import Iterator, Sequence

from ttc.dialects import ttcore, ttir
from ttc.dialects.kit import Block, Function, Op, Tensor, remove_dead
from ttc.dialects.kit.cloning import inline
from ttc.dialects.ttir import build
from ttc.hardware.errors import CompileError
from ttc.passes.context import PassContext
from ttc.passes.simplify.loops import count_trips

_BOTH = frozenset((0, 1))


class _Variation:
    """The mesh axes along which a tensor may differ from chip to chip."""

    def __init__(self, function: Function, context: PassContext) -> None:
        self._long = frozenset(axis for axis in _BOTH if context.mesh.shape[axis] > 1)
        self._axes: dict[Tensor, frozenset[int]] = {}
        for argument, sharding in zip(function.block.arguments, context.input_shardings):
            groups = {axis: context.mesh.groups(axis) for axis in _BOTH}
            differs = (a for a in _BOTH if any(len({sharding.blocks[at] for at in group}) > 1 for group in groups[a]))
            self._axes[argument] = frozenset(differs)
        self._visit(function.block)

    def of(self, *tensors: Tensor) -> frozenset[int]:
        return self._long & frozenset().union(*(self._axes.get(tensor, ()) for tensor in tensors))

    def _visit(self, block: Block) -> None:
        for op in block.body:
            self._axes.update(zip(op.results, self._results(op)))

    def _results(self, op: Op) -> list[frozenset[int]]:
        given = self.of(*op.operands)
        match op:
            case ttcore.While(initial, (condition, body)):
                carried, before = [self.of(value) for value in initial], None
                while carried != before:
                    for block in condition, body:
                        self._axes.update(zip(block.arguments, carried))
                        self._visit(block)
                    before = carried
                    carried = [old | self.of(new, *condition.results) for old, new in zip(before, body.results)]
                return carried
            case ttcore.Case(_, branches):
                for branch in branches:
                    self._visit(branch)
                return [given | self.of(*choices) for choices in zip(*(branch.results for branch in branches))]
            case ttir.InGroups(cluster_axis=axis):
                along = _BOTH if axis is None else {axis}
                return [given - along if isinstance(op, ttir.AllReduce | ttir.AllGather) else given | along]
        is_own = isinstance(op, ttir.Collective) or (op.has_effects and not getattr(op, "config", {}).get("once"))
        return [_BOTH if is_own else given] * len(op.results)


def run_in_lockstep(function: Function, context: PassContext) -> None:
    if context.mesh.size == 1:
        return
    # From the outside in, since a loop that stops where its chip is idle then differs between chips too.
    while differing := list(_outermost_differing(function.block, _Variation(function, context))):
        for op in differing:
            _replace_by_selection(op, context.mesh.size)
    remove_dead(function.block)


def _outermost_differing(block: Block, variation: _Variation) -> Iterator[ttcore.Case | ttcore.While]:
    for op in block.body:
        match op:
            case ttcore.Case(index) if variation.of(index):
                yield op
            case ttcore.While(_, (condition, _)) if variation.of(*condition.results):
                yield op
            case _:
                for nested in op.blocks:
                    yield from _outermost_differing(nested, variation)


def _replace_by_selection(op: ttcore.Case | ttcore.While, chips: int) -> None:
    if not op.is_pure:
        raise CompileError(
            "a branch or loop that differs between chips has a side effect",
            location=op.source,
            remedy="Move the callback out of it, or make the condition the same on all chips with psum.",
        )
    with op.before():
        results = _all_branches(op) if isinstance(op, ttcore.Case) else _until_all_are_done(op, chips)
    for old, new in zip(op.results, results):
        old.replace(new)
    op.erase()


def _uncounted_loops(block: Block) -> list[ttcore.While]:
    return [op for op in block.walk() if isinstance(op, ttcore.While) and count_trips(op) is None]


def _stop_unless(is_active: Tensor, loops: Sequence[ttcore.While]) -> None:
    """A chip that only keeps in step runs on values that the program never meant, on which a loop may never end."""
    for loop in loops:
        terminator = loop.parts[0].terminator
        (goes_on,) = terminator.operands
        with terminator.before():
            terminator.swap_operand(goes_on, build.and_(goes_on, build.reshape(is_active, goes_on.shape)))


def _select(condition: Tensor, chosen: Sequence[Tensor], others: Sequence[Tensor]) -> list[Tensor]:
    flag = build.reshape(condition, ())
    return [x if x is other or not x.size else build.where(flag, x, other) for x, other in zip(chosen, others)]


def _all_branches(op: ttcore.Case) -> list[Tensor]:
    conditions = [build.equal(op.index, index) for index in range(len(op.branches) - 1)]
    for condition, branch in zip(conditions, op.branches):
        _stop_unless(condition, _uncounted_loops(branch))
    if conditions and (loops := _uncounted_loops(op.branches[-1])):
        _stop_unless(ttir.LogicalNot(functools.reduce(build.or_, conditions)), loops)
    *others, results = (inline(branch, ()) for branch in op.branches)
    for condition, chosen in zip(conditions, others):
        results = _select(condition, chosen, results)
    return results


def _until_all_are_done(op: ttcore.While, chips: int) -> Sequence[Tensor]:
    (condition, body), specs = op.parts, [value.spec for value in op.initial]
    if loops := _uncounted_loops(body):
        with next(iter(body)).before():
            _stop_unless(inline(condition, body.arguments)[0], loops)
    with Block.build(specs) as anyone:
        (goes_on,) = inline(condition, anyone.arguments)
        ttcore.Yield((build.greater(ttir.AllReduce(build.cast(goes_on, "float32"), chips), 0),))
    with Block.build(specs) as step:
        (goes_on,) = inline(condition, step.arguments)
        ttcore.Yield(tuple(_select(goes_on, inline(body, step.arguments), step.arguments)))
    return ttcore.While(op.initial, (anyone, step)).results
