"""Convolutions whose weights are computed, as in training, and their pools, as kernels on images kept by pixel.

Such an image is [height, width, batch, channels]. Each pixel has whole tiles, so a window only chooses among tiles,
and a convolution is a sum of products of them. The ops between the kernels take that order too.
"""

from __future__ import annotations

from typing import Any

from ttc.dialects import ttir
from ttc.dialects.kit import Function, Tensor, rewrite
from ttc.dialects.ttir import build
from ttc.hardware.dtypes import NATIVE_FLOATS
from ttc.hardware.program import Note
from ttc.passes.context import PassContext
from ttc.passes.fuse.orders import Order, reordered, takes_any_order
from ttc.passes.generate.images.convolution import convolved
from ttc.passes.generate.images.pooling import max_pool, max_pool_gradient
from ttc.passes.legalize.products import LEAST_BATCH, spell_out_spacing
from ttc.passes.legalize.windows import MOST_POOL_SIDE
from ttc.passes.simplify import NORMAL_FORM
from ttc.passes.statics import Statics

BY_PIXEL = 1, 2, 0, 3  # from [batch, height, width, channels]


def generate_convolutions(function: Function, context: PassContext) -> None:
    ops: list[Any] = list(function.block.walk())
    if not any(isinstance(op, ttir.Conv2d | ttir.MaxPoolGradient) for op in ops):
        return
    candidates = [op for op in ops if context.level and _suits_a_kernel(op)]
    statics = Statics(function, context) if candidates else None
    # Where any weight is computed, the others change from call to call too, and would be prepared each time.
    chosen = set(candidates) if statics and any(op.weight not in statics for op in candidates) else set()
    arranger = _Arranger(context)
    for op in ops:
        with op.before():
            arranger.visit(op, op in chosen)
    if arranger.kernels:
        context.notes.append(Note("fused", f"{arranger.kernels} kernels for convolutions and pools"))
    if arranger.kernels or any(isinstance(op, ttir.SpacedConv2d) for op in ops):
        rewrite(function.block, (*NORMAL_FORM, spell_out_spacing))


def _suits_a_kernel(op: Any) -> bool:
    if not isinstance(op, ttir.Conv2d) or op.groups > 1 or op.precision or op.bias or op.activation:
        return False
    batch = op.input.shape[3 if _is_weights_gradient(op) else 0]
    return op.dtype in NATIVE_FLOATS and batch >= LEAST_BATCH and op.size > 0


def _is_weights_gradient(op: ttir.Conv2d) -> bool:
    """It sums over the batch, which stands where channels do, and has a large window in few places."""
    source = op.input
    is_turned = isinstance(source, ttir.Permute) and source.permutation.index(0) == 3
    return is_turned or op.weight.shape[2] * op.weight.shape[3] > max(op.shape[1] * op.shape[2], 49)


class _Arranger:
    """Each op that it takes is replaced by its twin by pixel and a permute back, which later twins look through."""

    def __init__(self, context: PassContext) -> None:
        self._chip, self.kernels = context.chip, 0
        self._twins: dict[Tensor, tuple[Tensor, Order]] = {}  # a twin is its tensor, permuted in that order

    def visit(self, op: Any, is_chosen: bool) -> None:
        known = [self._twins[x] for x in op.operands if x in self._twins]
        if isinstance(op, ttir.Permute) and known:
            self._twins[op] = known[0][0], tuple(op.permutation.index(d) for d in known[0][1])
        elif is_chosen:
            weight = self._in_order(op.weight, (2, 3, 1, 0))
            is_turned = _is_weights_gradient(op)  # the forward pass has its image by pixel already
            image = self._in_order(op.input, (1, 2, 3, 0) if is_turned else BY_PIXEL)
            self._take(op, convolved(op, build.swap_last(image) if is_turned else image, weight, self._chip))
        elif isinstance(op, ttir.MaxPoolGradient):
            image, gradient = (self._in_order(x, BY_PIXEL) for x in op.operands)
            self._take(op, max_pool_gradient(op, image, gradient, self._chip))
        elif (
            isinstance(op, ttir.MaxPool2d)
            and known
            and known[0][1] == BY_PIXEL
            and max(*op.kernel, *op.stride) <= MOST_POOL_SIDE
        ):
            self._take(op, max_pool(op, known[0][0], self._chip))
        elif known and takes_any_order(op):
            twin, order = max(known, key=lambda pair: pair[0].size)
            if 4 * twin.size >= op.size and not _cuts_tiles(op, order):
                self._replace(op, reordered(op, {x: self._in_order(x, order) for x in op.operands}, order), order)

    def _in_order(self, x: Tensor, order: Order) -> Tensor:
        twin, own = self._twins.get(x, (x, (0, 1, 2, 3)))
        moves = [own.index(d) for d in order]
        if isinstance(twin, ttir.Permute):
            moves, twin = [twin.permutation[d] for d in moves], twin.input
        return build.permute(twin, moves)

    def _take(self, op: Any, twin: Tensor | None) -> None:
        if twin:
            self.kernels += 1
            self._replace(op, twin, BY_PIXEL)

    def _replace(self, op: Any, twin: Tensor, order: Order) -> None:
        back = build.unpermute(twin, order)
        op.replace(back)
        if isinstance(back, ttir.Permute):
            self._twins[back] = twin, order


def _cuts_tiles(op: Any, order: Order) -> bool:
    """Along the batch, which was free to cut."""
    return (
        isinstance(op, ttir.Slice | ttir.Concat | ttir.Pad | ttir.Gather)
        and op.shape[order[2]] != op.operands[0].shape[order[2]]
    )
