"""Sliding windows: reduce_window, and select_and_scatter, which is the gradient of a max pool."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware.dtypes import NATIVE_FLOATS
from ttc.hardware.tensors import Shape
from ttc.passes.legalize.combining import Combiner, Elements
from ttc.passes.legalize.products import LEAST_BATCH
from ttc.passes.legalize.reader import Source, handles
from ttc.passes.legalize.reduce import inputs_and_initial
from ttc.passes.sliding import slide

MOST_POOL_SIDE = 4  # a kernel has code for each tap


@dataclass(frozen=True)
class Window:
    sizes: Shape
    strides: Shape
    padding: list[tuple[int, int]]
    base_dilations: Shape
    dilations: Shape

    @classmethod
    def of(cls, op: Source) -> Window:
        ones = (1,) * op.operands[0].rank
        sizes, strides, base_dilations, dilations = (
            op.attribute(name, ones)
            for name in ("window_dimensions", "window_strides", "base_dilations", "window_dilations")
        )
        padding = [(low, high) for low, high in op.attribute("padding", [(0, 0)] * len(ones))]
        return cls(sizes, strides, padding, base_dilations, dilations)

    @property
    def active(self) -> list[int]:
        return [d for d, size in enumerate(self.sizes) if (size, self.strides[d], self.padding[d]) != (1, 1, (0, 0))]

    def of_images(self) -> tuple[Shape, Shape, Shape, Shape]:
        """With two active dimensions of four: the order that puts them in the middle, and a pool's attributes."""
        spatial = self.active
        batch, channels = (d for d in range(4) if d not in spatial)
        sizes, strides = (tuple(values[d] for d in spatial) for values in (self.sizes, self.strides))
        return (batch, *spatial, channels), sizes, strides, tuple(edge for d in spatial for edge in self.padding[d])

    @property
    def is_dilated(self) -> bool:
        return any(dilation != 1 for dilation in (*self.base_dilations, *self.dilations))


@handles("reduce_window")
def reduce_window(op: Source) -> list[Tensor]:
    combiner, window, shape = Combiner.of(op), Window.of(op), op.specs[0].shape
    inputs, initial = inputs_and_initial(op, combiner)
    if 0 in shape:
        return [build.full(0, shape, x.dtype) for x in inputs]
    if native := _cumulative_sum(inputs[0], window, combiner) or _pool(inputs[0], window, combiner):
        return combiner.start_from(initial, [native])
    if not combiner.is_associative:
        return _in_order(combiner, inputs, initial, window, shape)
    fills = initial if combiner.identity is None else [combiner.identity]
    gaps = [dilation - 1 for dilation in window.base_dilations]
    values = [build.pad(x, fill, window.padding, gaps) for x, fill in zip(inputs, fills)]
    for d in reversed(range(len(shape))):
        if shape[d] == 1 and window.dilations[d] == 1:
            values = combiner.reduce([build.slice_along(x, d, 0, window.sizes[d]) for x in values], [d])
        else:
            values = slide(values, combiner, d, window.sizes[d], window.strides[d], window.dilations[d])
    return combiner.start_from(initial, values)


def _in_order(
    combiner: Combiner, inputs: list[Tensor], initial: list[Tensor], window: Window, shape: Shape
) -> list[Tensor]:
    gaps = [dilation - 1 for dilation in window.base_dilations]
    padded = [build.pad(x, 0, window.padding, gaps) for x in (*inputs, build.full(True, inputs[0].shape, "bool"))]

    def at(x: Tensor, place: list[Tensor]) -> Tensor:
        for d, offset in enumerate(place):
            starts = build.iota(shape[d], 0, 1, step=window.strides[d])
            x = build.take(x, d, build.add(starts, build.multiply(offset, window.dilations[d])))
        return x

    def elements(place: list[Tensor]) -> Elements:
        *values, are_real = (at(x, place) for x in padded)
        return values, are_real

    return combiner.fold(initial, window.sizes, shape, elements)


def _cumulative_sum(x: Tensor, window: Window, combiner: Combiner) -> Tensor | None:
    if combiner.kind != "add" or window.is_dilated or len(window.active) != 1:
        return None
    (d,) = window.active
    if (window.sizes[d], window.strides[d]) != (x.shape[d], 1):
        return None
    if window.padding[d] == (x.shape[d] - 1, 0):
        return ttir.Cumsum(x, d)
    return (
        build.reverse(ttir.Cumsum(build.reverse(x, [d]), d), [d]) if window.padding[d] == (0, x.shape[d] - 1) else None
    )


def _pool(x: Tensor, window: Window, combiner: Combiner) -> Tensor | None:
    """The device pools bfloat16 images, and pads by at most half a window."""
    kind = {"maximum": ttir.MaxPool2d, "add": ttir.AvgPool2d}.get(combiner.kind)
    if not kind or x.dtype != "bfloat16" or x.rank != 4 or x.size == 0 or window.is_dilated or len(window.active) != 2:
        return None
    spatial = window.active
    if any(not 0 <= edge <= window.sizes[d] // 2 for d in spatial for edge in window.padding[d]):
        return None
    order, sizes, strides, padding = window.of_images()
    return build.unpermute(kind(build.permute(x, order), sizes, strides, padding), order)


def _pool_gradient(op: Source, x: Tensor, source: Tensor, window: Window, combiner: Combiner) -> Tensor | None:
    """Of a max pool over a batch of images, for which there are kernels."""
    block, spatial = op.block(0), window.active
    test, *rest = (view.operation for view in block.operations)
    if len(rest) != 1 or test.name != "stablehlo.compare" or list(test.operands) != list(block.arguments):
        return None
    is_largest = Source(op.reader, test, "", [], op.location).enum("comparison_direction") == "GE"
    if not is_largest or combiner.kind != "add" or x.dtype not in NATIVE_FLOATS or x.rank != 4 or len(spatial) != 2:
        return None
    order, sizes, strides, padding = window.of_images()
    if (
        x.shape[order[0]] < LEAST_BATCH
        or max(*sizes, *strides) > MOST_POOL_SIDE
        or not 0 <= min(padding) <= max(padding) < min(sizes)
    ):
        return None
    return build.unpermute(
        ttir.MaxPoolGradient(build.permute(x, order), build.permute(source, order), sizes, strides, padding), order
    )


@handles("select_and_scatter")
def select_and_scatter(op: Source) -> Tensor:
    """Walks over the offsets in a window: once to find each window's choice, once to send the source there."""
    combiner, window = Combiner.of(op, 1), Window.of(op)
    x, (source, initial) = op.operands[0], (build.cast(operand, combiner.dtypes[0]) for operand in op.operands[1:])
    result = build.broadcast(initial, x.shape)
    if source.size == 0:
        return result
    if pooled := _pool_gradient(op, x, source, window, combiner):
        return combiner.start_from([initial], [pooled])[0]
    padded, real = (build.pad(t, 0, window.padding) for t in (x, build.full(True, x.shape, "bool")))
    spans = [(count - 1) * stride + 1 for count, stride in zip(source.shape, window.strides)]
    offsets = list(itertools.product(*map(range, window.sizes)))

    def at(tensor: Tensor, offset: Shape) -> Tensor:
        return build.slice_(tensor, offset, [begin + span for begin, span in zip(offset, spans)], window.strides)

    best, choice = at(padded, offsets[0]), build.where(at(real, offsets[0]), build.full(0, (), "int32"), -1)
    for number, offset in enumerate(offsets[1:], 1):
        candidate = at(padded, offset)
        beaten = build.or_(build.less(choice, 0), build.not_(op.run_lanewise([best, candidate])[0]))
        chosen = build.and_(at(real, offset), beaten)
        best, choice = build.where(chosen, candidate, best), build.where(chosen, number, choice)

    def spread(tensor: Tensor, fill: float, offset: Shape) -> Tensor:
        lows = [begin - low for begin, (low, _) in zip(offset, window.padding)]
        edges = [(low, size - low - span) for low, size, span in zip(lows, x.shape, spans)]
        return build.pad(tensor, fill, edges, [stride - 1 for stride in window.strides])

    for number, offset in reversed(list(enumerate(offsets))):  # so each element meets its windows in their order
        chosen = build.equal(choice, number)
        if (identity := combiner.identity) is not None:
            (result,) = combiner([result], [spread(build.where(chosen, source, identity), identity, offset)])
        else:
            (combined,) = combiner([result], [spread(source, 0, offset)])
            result = build.where(spread(chosen, False, offset), combined, result)
    return result
