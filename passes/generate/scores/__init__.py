"""Keeps a large product out of DRAM, where only elementwise work and sums along its rows lie before other products.

That is flash attention, forwards and backwards, whatever is done to its scores. So is a loss with the last product.
"""

import functools
import math
from collections.abc import Callable

from ttc.dialects import ttir
from ttc.dialects.kit import Function, Tensor, rewrite, sort_by_use
from ttc.dialects.kit.rewrite import remove_dead
from ttc.dialects.ttkernel import KernelDefinition
from ttc.hardware.program import Note
from ttc.hardware.targets import Chip
from ttc.passes.context import PassContext
from ttc.passes.generate.scores.formula import Formula
from ttc.passes.generate.scores.plans import Plan, best_plan, plan_price
from ttc.passes.generate.scores.region import Region, find_region
from ttc.passes.kernels import is_beyond_l1, streaming_ns
from ttc.passes.kernels.blocks import Unsupported
from ttc.passes.simplify import NORMAL_FORM


def fuse_scores(function: Function, context: PassContext) -> None:
    if not context.layer_fusion:
        return
    chip, is_changed = context.chip, False
    plan_for = functools.cache(lambda formula: best_plan(formula, chip))
    for op in list(function.block.walk()):
        is_along_rows = isinstance(op, ttir.Softmax | ttir.LogSoftmax | ttir.Max) and not op.erased
        if not is_along_rows or not is_beyond_l1(op.input, chip):  # type: ignore[attr-defined]
            continue
        block, before = op.block, set(op.block)
        try:
            region = find_region(op)
        except Unsupported:
            region = None
        if region and (plan := plan_for(region.formula)):
            _replace(*_joined_if_faster(region, plan, plan_for, chip))
            sort_by_use(block)
            remove_dead(block)
            context.notes.append(Note("fused", f"{len(plan)} kernels for {math.prod(region.formula.counts):,} scores"))
            is_changed = True
            continue
        for built in reversed([each for each in block if each not in before]):
            built.erase()
    if is_changed:
        rewrite(function.block, NORMAL_FORM)


def _joined_if_faster(
    region: Region, plan: Plan, plan_for: Callable[[Formula], Plan | None], chip: Chip
) -> tuple[Region, Plan]:
    if (joined := region.joined()) and (other := plan_for(joined.formula)):
        whole = next(new.result for new, old in zip(joined.formula.exits, region.formula.exits) if new != old)
        if plan_price(other, chip) < plan_price(plan, chip) + streaming_ns([whole], [whole], chip):
            return joined, other
    return region, plan


def _replace(region: Region, plan: Plan) -> None:
    tensors: dict[object, Tensor] = dict(enumerate(region.inputs))
    replacements = []
    for call in plan:
        exits = [region.exits[key] for key in call.outputs if isinstance(key, int)]
        with region.last_of(call.stage).before(region.location):
            results = ttir.KernelCall(
                tuple(tensors[key] for key in call.inputs), KernelDefinition.of(call.kernel)
            ).results
            tensors |= {key: result for key, result in zip(call.outputs, results) if not isinstance(key, int)}
            replacements += [(each.replaced, each.fitted(result)) for each, result in zip(exits, results)]
    for old, new in replacements:
        old.replace(new)
