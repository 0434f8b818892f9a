"""The float32 statistics of a large bfloat16 image, as in a group norm, without a float32 copy of the image.

Our kernels widen, centre, square and add up a row as they read it. So each statistic first becomes sums along rows
of pixels, for which an image with its channels last is transposed once.
"""

import math
from typing import Any, NamedTuple

from ttc.dialects import ttir
from ttc.dialects.kit import Function, Tensor, remove_dead
from ttc.dialects.ttir import build
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import Shape, ceil_div
from ttc.passes.context import PassContext

LEAST_SIZE = 1 << 17  # elements
LEAST_PIXELS = 256
MAX_OPS = 8
MAX_ROW_TILES = 32


class _Rows(NamedTuple):
    """An image as [images, bands, pixels, channels] if it is to be transposed, and else as [images, rows, width]."""

    shape: Shape
    is_transposed: bool

    def of_image(self, x: Tensor) -> Tensor:
        rows = build.reshape(x, self.shape)
        return ttir.Permute(rows, (0, 1, 3, 2)) if self.is_transposed else rows

    def of_statistic(self, x: Tensor, result: Shape) -> Tensor:
        if x.size == 1:
            return build.reshape(x, (1,) * len(self.shape))
        images, *_, channels = self.shape
        return build.reshape(
            build.broadcast(x, result), (images, 1, channels, 1) if self.is_transposed else (images, 1, 1)
        )


def _band(images: int, pixels: int, channels: int, cores: int) -> int:
    """The pixels of a row: whole tiles, so that the image need not be copied, and few enough to busy all cores."""
    if pixels % TILE:
        return pixels
    tiles = pixels // TILE

    def turns(length: int) -> int:
        return (
            ceil_div(images * tiles // length * ceil_div(channels, TILE), cores) * (length + 2) + tiles // length // 16
        )

    return TILE * min((n for n in range(1, MAX_ROW_TILES + 1) if tiles % n == 0), key=turns)


def _rows(op: ttir.Reduction, image: Tensor, cores: int) -> _Rows | None:
    shape = op.input.shape
    summed = [d for d in op.dim_arg if shape[d] > 1]
    first, end = min(summed), max(summed) + 1
    images, pixels, channels = map(math.prod, (shape[:first], shape[first:end], shape[end:]))
    if pixels * op.size != op.input.size:
        return None
    if end == len(shape):
        return _Rows((images, *shape[-2:]), False) if first == end - 2 else None
    lies_flat = image.producer or shape[-2] % TILE == 0 or end != len(shape) - 1
    band = _band(images, pixels, channels, cores) if lies_flat else shape[-2]
    is_shared = images * pixels // band * ceil_div(channels, TILE) >= cores // 8
    return _Rows((images, pixels // band, band, channels), True) if channels == shape[-1] and is_shared else None


def _formula(op: ttir.Reduction) -> list[Any] | None:
    """The ops from the cast of one image to the sum. Their other operands are the same for all pixels."""
    ops, pending = list[Any](), [op.input]
    while pending and len(ops) < MAX_OPS:
        x = pending.pop()
        if x.shape == op.input.shape and x not in ops:
            if not isinstance(x, ttir.Elementwise) or x.owner is not op.block:
                return None
            ops.append(x)
            pending += [] if _is_widening(x) else x.operands
        elif x not in ops and (x.rank != op.rank or any(x.shape[d] > 1 for d in op.dim_arg)):
            return None
    return ops if not pending and sum(map(_is_widening, ops)) == 1 else None


def _is_widening(x: Tensor) -> bool:
    return isinstance(x, ttir.Typecast) and x.input.dtype == "bfloat16"


def _by_rows(op: ttir.Reduction, formula: list[Any], rows: _Rows, image: Tensor) -> Tensor:
    made: dict[Tensor, Tensor] = {}

    def moved(x: Any) -> Tensor:
        if x not in made and x in formula:
            made[x] = x.clone(input=image) if _is_widening(x) else x.clone(moved)
        return made.get(x) or rows.of_statistic(x, op.shape)

    along: Tensor = type(op)(moved(op.input), (image.rank - 1,))
    if rows.is_transposed:  # back to a row for each band, which ttnn adds up without further moves
        along = ttir.Permute(along, (0, 3, 1, 2))
    bands = along.rank - 2
    return build.reshape(type(op)(along, (bands,)) if along.shape[bands] > 1 else along, op.shape)


def sum_pixels(function: Function, context: PassContext) -> None:
    by_image: dict[tuple[Tensor, _Rows], list[tuple[ttir.Reduction, list[Any]]]] = {}
    for op in (op for op in function.block.walk() if isinstance(op, ttir.Sum | ttir.Mean)):
        is_sum = op.dtype == "float32" and op.keep_dim and op.size > 1
        if is_sum and op.input.size >= max(LEAST_SIZE, LEAST_PIXELS * op.size) and (formula := _formula(op)):
            image = next(filter(_is_widening, formula)).input
            if rows := _rows(op, image, context.chip.cores):
                by_image.setdefault((image, rows), []).append((op, formula))
    shared = {key: sums for key, sums in by_image.items() if len(sums) > 1 and len({op.block for op, _ in sums}) == 1}
    for (image, rows), sums in shared.items():
        with sums[0][0].before():
            arranged = rows.of_image(image)
        for total, formula in sums:
            with total.before():
                total.replace(_by_rows(total, formula, rows, arranged))
    if shared:
        remove_dead(function.block)
