"""Gives each region of ops that work in any order of dimensions the order in which its neighbours hold its tensors.

A channels-first model permutes each convolution's result, and the next one's input back. With the ops between them
done channels last, both permutes cancel.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from ttc.dialects import ttir
from ttc.dialects.kit import Function, Op, Tensor
from ttc.dialects.ttir import build
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import round_up
from ttc.passes.context import PassContext
from ttc.passes.statics import Statics
from ttc.passes.views import MAX_CHAIN, Run, View, merged

LEAST_SIZE = 1 << 13  # elements of a permuted tensor, for its region to be looked at
LEAST_GAIN = 1.1
# In passes over a tensor. Most ops of a region share a kernel.
_OP_PRICE, _ROWS_PRICE, _TRANSPOSE_PRICE = 0.25, 1, 2

Order = tuple[int, ...]
_ANY_ORDER = ttir.Elementwise | ttir.Slice | ttir.Concat | ttir.Pad | ttir.Broadcast | ttir.Gather
_REDUCTIONS = ttir.Sum | ttir.Mean | ttir.Max | ttir.Min


def _in_order(values: Sequence[Any], order: Order) -> tuple[Any, ...]:
    return tuple(values[d] for d in order)


def reordered(op: Any, operands: dict[Tensor, Tensor], order: Order) -> Tensor:
    changes: dict[str, Any] = {}
    match op:
        case ttir.Slice():
            changes = {name: _in_order(getattr(op, name), order) for name in ("begins", "ends", "step")}
        case ttir.Concat() | ttir.Gather():
            changes = {"dim": order.index(op.dim % op.rank)}
        case ttir.Pad():
            changes = {"padding": tuple(edge for pair in _in_order(op.pairs, order) for edge in pair)}
        case ttir.Broadcast():
            changes = {"broadcast_dimensions": _in_order(op.broadcast_dimensions, order)}
        case ttir.Reduction():
            changes = {"dim_arg": tuple(sorted(order.index(d % op.rank) for d in op.dim_arg))}
    return op.clone(operands.__getitem__, **changes)


def _padded(shape: Sequence[int]) -> int:
    """Only the last dimension counts, as an image lies flat."""
    long = [size for size in shape if size > 1]
    return math.prod(long[:-1]) * round_up(long[-1], TILE) if long else 0


def _move_price(runs: Sequence[Run]) -> float:
    return 0 if len(runs) < 2 else _ROWS_PRICE if runs[-1][1] == 1 else _TRANSPOSE_PRICE


def _source_runs(x: Tensor) -> list[list[Run]]:
    """For each dimension, how it steps through the tensor that `x` is a permutation of."""
    return next(runs for view in View.all_of(x) if view.is_permutation and (runs := view.split(x.shape)) is not None)


def _stored_order(x: Tensor) -> Order:
    runs = _source_runs(x)
    long = iter(sorted((d for d in range(x.rank) if runs[d]), key=lambda d: -runs[d][-1][1]))
    return tuple(next(long) if runs[d] else d for d in range(x.rank))


def _chains(user: Op, chain: tuple[Any, ...] = ()) -> Iterator[tuple[Any, ...]]:
    """The runs of reshapes and permutes that begin with an op."""
    if not isinstance(user, ttir.Reshape | ttir.Permute) or len(chain) == MAX_CHAIN:
        yield chain
        return
    yield from dict.fromkeys(each for later in user.users for each in _chains(later, (*chain, user)))


def _leaving_price(x: Tensor, chain: Sequence[Any], order: Order) -> float:
    """Of the chain, once it starts with the permute that undoes the order."""
    shape, stored = x.shape, _in_order(x.shape, order)
    flat = merged((size, math.prod(stored[order.index(d) + 1 :])) for d, size in enumerate(shape))
    for op in chain:
        if isinstance(op, ttir.Permute):
            if (dimensions := View(x, 0, flat).split(shape)) is None:
                return _TRANSPOSE_PRICE
            flat = merged(run for d in op.permutation for run in dimensions[d])
        shape = op.shape
    return _move_price(flat)


class _Region:
    def __init__(self, ops: Sequence[Any], static: set[Tensor]) -> None:
        self._ops, self._inside = ops, set(ops)
        given = dict.fromkeys(x for op in ops for x in op.operands if x not in self._inside)
        self._entering = {x: _source_runs(x) for x in given if x not in static}
        self._leaving = [
            (op, chain)
            for op in ops
            for chain in dict.fromkeys(each for user in self._outside_users(op) for each in _chains(user))
        ]

    def _outside_users(self, op: Tensor) -> list[Op]:
        return [user for user in dict.fromkeys(op.users) if user not in self._inside]

    def _price(self, order: Order) -> float:
        def size(x: Tensor) -> int:
            return max(_padded(x.shape), _padded(_in_order(x.shape, order)))

        entering = (
            size(x) * _move_price(merged(run for d in order for run in runs[d])) for x, runs in self._entering.items()
        )
        leaving = (size(x) * _leaving_price(x, chain, order) for x, chain in self._leaving)
        return sum(entering) + sum(leaving) + _OP_PRICE * sum(_padded(_in_order(op.shape, order)) for op in self._ops)

    def better_order(self) -> Order | None:
        own = tuple(range(self._ops[0].rank))
        orders = dict.fromkeys(_stored_order(x) for x in self._entering if x.size >= LEAST_SIZE)
        best = min((order for order in orders if order[-1] != own[-1]), key=self._price, default=None)
        return best if best and LEAST_GAIN * self._price(best) < self._price(own) else None

    def reorder(self, order: Order) -> None:
        moved: dict[Tensor, Tensor] = {}
        for op in self._ops:
            with op.before():
                moved |= {x: build.permute(x, order) for x in op.operands if x not in moved}
                moved[op] = reordered(op, moved, order)
                if users := self._outside_users(op):
                    back = op.successor = build.unpermute(moved[op], order)
                    for user in users:
                        user.swap_operand(op, back)
        for op in reversed(self._ops):
            op.erase()


def takes_any_order(op: Any) -> bool:
    fits = isinstance(op, _ANY_ORDER) or (isinstance(op, _REDUCTIONS) and op.keep_dim)
    return fits and op.rank > 2 and op.size > 0 and all(x.rank == op.rank and x.size for x in op.operands)


def _is_transposed(x: Tensor) -> bool:
    return x.size >= LEAST_SIZE and isinstance(x, ttir.Reshape | ttir.Permute) and _stored_order(x)[-1] != x.rank - 1


def reorder_regions(function: Function, context: PassContext) -> bool:
    """Says whether it changed anything."""
    ops: list[Any] = [op for op in function.block.walk() if takes_any_order(op)]
    if not (seeds := [op for op in ops if any(map(_is_transposed, op.operands))]):
        return False
    statics, is_changed = Statics(function, context), False
    static = {x for op in ops for x in (op, *op.operands) if x in statics}
    places = {op: place for place, op in enumerate(ops) if op not in static}
    for seed in seeds:
        found, pending = {}, [seed]
        while pending:
            if (op := pending.pop()) in places and op.block is seed.block:
                found[op] = places.pop(op)
                pending += [*op.operands, *op.users]
        if found and (order := (region := _Region(sorted(found, key=found.__getitem__), static)).better_order()):
            region.reorder(order)
            is_changed = True
    return is_changed
