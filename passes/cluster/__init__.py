"""Turns chains of elementwise calls and row reductions into kernels, where the cost model favours that.

A call that would lose a NaN which the program could see becomes a kernel at any price, and at any level.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeGuard

from ttc.dialects import ttnn
from ttc.dialects.kit import Block, Function, Op, Tensor, TensorOp, sort_by_use
from ttc.dialects.kit.rewrite import erase_with_operands
from ttc.dialects.ttkernel import KernelDefinition
from ttc.hardware.costs.constants import HOST_CALL_NS
from ttc.hardware.estimate import estimate
from ttc.hardware.kernels.ir import Kernel, KernelTensor
from ttc.passes.cluster.calls import can_fuse, is_plain_view, reduces_rows
from ttc.passes.cluster.constants import Ramps
from ttc.passes.cluster.formula import Formula
from ttc.passes.cluster.generate import generate
from ttc.passes.cluster.groups import find_groups, find_row_groups, segments
from ttc.passes.cluster.many import join_kernels
from ttc.passes.cluster.products import generate_product, product_of
from ttc.passes.cluster.recomputing import recompute_casts
from ttc.passes.cluster.rows import generate_rows
from ttc.passes.cluster.watched import watched_for_nan
from ttc.passes.context import PassContext
from ttc.passes.kernels import GAIN, is_beyond_l1, price
from ttc.passes.kernels.blocks.products import Product
from ttc.passes.lifetimes import blocks_of
from ttc.passes.ownership import is_update
from ttc.passes.statics import in_order

__all__ = ["cluster_elementwise"]

Group = Sequence[TensorOp]


def cluster_elementwise(function: Function, context: PassContext) -> None:
    watched = set() if context.assumes_finite else watched_for_nan(function.block)
    fuser = _Fuser(context, watched)
    for block in list(blocks_of(function.block)):
        if context.level:
            recompute_casts(block)
            _fuse_all(block, find_row_groups, fuser.fuse_rows)
            _fuse_all(block, find_groups, fuser.fuse)
            join_kernels(block, context.chip)
        else:
            _fuse_all(block, lambda ops: [[op] for op in ops if fuser.must_replace(op)], fuser.fuse)


def _fuse_all(
    block: Block, find: Callable[[list[Op]], Sequence[Group]], fuse: Callable[[Group, set[Op]], bool]
) -> None:
    changed = False
    for segment in segments(block):
        movable = set(segment)
        for group in find(segment):
            changed |= fuse(group, movable)
    if changed:
        sort_by_use(block)


class _Fuser:
    """Remembers kernels and prices by structure, since the layers of a model repeat."""

    def __init__(self, context: PassContext, watched: set[Op]) -> None:
        self._context, self._watched, self._ramps = context, watched, Ramps()
        self._kernels: dict[Any, Kernel | None] = {}
        self._prices: dict[Any, float] = {}
        self._verdicts: dict[Kernel, bool] = {}

    def must_replace(self, op: Any) -> TypeGuard[TensorOp]:
        return op in self._watched and can_fuse(op) and not op.record().keeps_nan

    def _formula(self, group: Group, movable: set[Op]) -> Formula:
        return Formula(group, movable, self._ramps, keeps_nan=not self._watched.isdisjoint(group))

    def fuse(self, group: Group, movable: set[Op]) -> bool:
        """One kernel for the group, or for its parts where it is too large for a core."""
        formula = self._formula(group, movable)
        in_place = len(formula.replaced) == 1 and is_update(group[0])  # a kernel can do that, and the call cannot
        is_needed = in_place or any(map(self.must_replace, group))
        if self._context.level and formula.results and self._fuse_product(formula, movable):
            return True
        if (len(formula.replaced) < 2 and not is_needed) or not formula.results:
            return False
        if (kernel := self._kernel(formula)) is None:
            scalars = sum(op.size == 1 for op in group)
            cut = scalars if 0 < scalars < len(group) else len(group) // 2
            return cut > 0 and self.fuse(group[:cut], movable) | self.fuse(group[cut:], movable)
        if not is_needed and self._kernel_price(formula, kernel) >= sum(map(self._price, formula.replaced)):
            return False
        _replace(formula, kernel)
        return True

    def _fuse_product(self, formula: Formula, movable: set[Op]) -> bool:
        """One kernel for the group and the last product that it takes, where that is too large to wait in L1."""
        context = self._context
        products: list[tuple[Any, Product]] = [
            (x, found) for x in formula.inputs if x in movable and (found := product_of(x))
        ]
        if not products or context.precision.activations or not is_beyond_l1(products[-1][0], context.chip):
            return False
        (call, product), stream = (
            max(products, key=lambda pair: list(formula.last.block).index(pair[0])),
            formula.stream,
        )
        others = [user for user in formula.outside_users(call) if user not in formula.replaced]
        if others and _reaches(others, formula.inputs):
            return False
        before, kept = (
            tuple(KernelTensor(x.shape, x.dtype) for x in side) for side in (call.operands, [call] * bool(others))
        )
        key = product, before, stream, formula.input_types, formula.inputs[call], formula.output_types + kept
        if key not in self._kernels:
            self._kernels[key] = generate_product(*key, context.chip)
        if not (fused := self._kernels[key]):
            return False
        apart, alone = sum(map(self._price, formula.replaced)), self._kernel(formula)
        apart = min(apart, self._kernel_price(formula, alone)) if alone else apart
        configs = (config for options in call.record().candidates(context.chip) for (config,) in options)
        apart += min((estimate(config, context.chip).ns for config in configs), default=0)
        if GAIN * price(fused, context.chip) >= apart:
            return False
        with formula.last.before():
            inputs = (*call.operands, *(x for x in formula.inputs if x is not call))
            results = ttnn.GenericOp(inputs, KernelDefinition.of(fused)).results
        _take_over(formula, results)
        if others:
            call.replace(results[-1])
            erase_with_operands(call)
        return True

    def fuse_rows(self, group: Group, movable: set[Op]) -> bool:
        """One kernel for the group, if that beats calls for its reductions and kernels for the chains between."""
        if len(group) < 2 or not any(map(reduces_rows, group)):
            return False
        formula = self._formula(group, movable)
        if not formula.results:
            return False
        if (kernel := self._kernel(formula)) is None:
            cut = len(group) // 2
            return self.fuse_rows(group[:cut], movable) | self.fuse_rows(group[cut:], movable)
        if kernel not in self._verdicts:
            self._verdicts[kernel] = self._kernel_price(formula, kernel) < self._price_apart(group, movable)
        if self._verdicts[kernel]:
            _replace(formula, kernel)
        return self._verdicts[kernel]

    def _price_apart(self, group: Group, movable: set[Op]) -> float:
        total = sum(self._price(op) for op in group if reduces_rows(op))
        with_views: list[Op] = []
        for op in group:
            with_views += _with_views(op)
        for chain in find_groups(with_views):
            formula = self._formula(chain, movable)
            calls = sum(map(self._price, formula.replaced))
            kernel = self._kernel(formula) if len(formula.replaced) > 1 and formula.results else None
            total += min(calls, self._kernel_price(formula, kernel)) if kernel else calls
        return total

    def _kernel(self, formula: Formula) -> Kernel | None:
        key = formula.stream, formula.input_types, formula.output_types
        if key not in self._kernels:
            self._kernels[key] = (generate_rows if formula.has_rows else generate)(*key, self._context.chip)
        return self._kernels[key]

    def _kernel_price(self, formula: Formula, kernel: Kernel) -> float:
        if kernel not in self._prices:
            call = _call(formula, kernel)
            self._prices[kernel] = self._price(call)
            call.erase()
        return self._prices[kernel]

    def _price(self, op: Op) -> float:
        """The device waits for the host to enqueue a program that is shorter than that."""
        key = op.name, op.properties, *[tensor.spec for tensor in (*op.operands, *op.results)]
        if key not in self._prices:
            cost = estimate(op.record(), self._context.chip)
            self._prices[key] = max(cost.ns, cost.programs * HOST_CALL_NS)
        return self._prices[key]


def _with_views(op: Any) -> list[Op]:
    return [op, *(view for user in dict.fromkeys(op.users) if is_plain_view(user) for view in _with_views(user))]


def _call(formula: Formula, kernel: Kernel) -> ttnn.GenericOp:
    with formula.last.before():
        return ttnn.GenericOp(tuple(formula.inputs), KernelDefinition.of(kernel))


def _replace(formula: Formula, kernel: Kernel) -> None:
    _take_over(formula, _call(formula, kernel).results)


def _reaches(ops: Sequence[Op], tensors: Collection[Tensor]) -> bool:
    return any(
        x.producer in ops
        for root in tensors
        for x in in_order(root, lambda x: x.producer.operands if x.producer else ())
    )


def _take_over(formula: Formula, results: Sequence[Tensor]) -> None:
    for old, new in zip(formula.results, results):
        old.replace(new)
    for old in formula.results:
        erase_with_operands(old)
