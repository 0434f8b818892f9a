"""Finds images whose pixels are repeated, however the program spells that, and spells it as one broadcast."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Block, Tensor
from ttc.dialects.ttir import build
from ttc.hardware.tensors import Shape
from ttc.passes.simplify.algebra import holds_exactly
from ttc.passes.statics import evaluate

MAX_STEPS = 12
_CHANNELS_LAST, _CHANNELS_FIRST = (0, 1, 2, 3), (0, 2, 3, 1)


class _Factor(NamedTuple):
    """A tensor's elements, in order, run through a list of these."""

    size: int
    source: int | None  # a dimension of the image, or None for copies


def gather_enlargements(block: Block) -> bool:
    """With the channels last, the broadcast is one ttnn.upsample. Says whether it changed anything."""
    is_changed = False
    for op in reversed(block.body):
        if not (op.is_used and isinstance(op, ttir.Reshape | ttir.Permute | ttir.Typecast) and op.rank == 4):
            continue
        steps = _steps_to(op)
        for first in range(len(steps)):
            image = _moved(steps[first])
            if image.rank == 4 and image.size < op.size and (scales := _scales(image, steps[first:])):
                with op.before():
                    enlarged = _enlarged(build.cast(image, op.dtype), scales)
                op.replace(enlarged)
                for step in reversed(steps[first:]):
                    step.erase()
                is_changed = True
                break
    return is_changed


def _moved(step: ttir.Movement | ttir.Embedding | ttir.Typecast) -> Tensor:
    return step.weight if isinstance(step, ttir.Embedding) else step.input


def _steps_to(op: Tensor) -> list[ttir.Movement | ttir.Embedding | ttir.Typecast]:
    """The run of moves that ends in `op`, and whose results nothing else needs."""
    steps: list[ttir.Movement | ttir.Embedding | ttir.Typecast] = []
    while len(steps) < MAX_STEPS and (not steps or len(op.users) == 1):
        if not isinstance(op, ttir.Reshape | ttir.Permute | ttir.Broadcast | ttir.Embedding | ttir.Typecast):
            break
        steps.insert(0, op)
        op = _moved(op)
    return steps


def _by_dimension(factors: list[_Factor], shape: Shape) -> list[list[_Factor]] | None:
    """None where a dimension ends inside a factor."""
    left, groups = iter(factors), []
    for size in shape:
        group: list[_Factor] = []
        while math.prod(each.size for each in group) < size:
            group.append(next(left))
        if math.prod(each.size for each in group) != size:
            return None
        groups.append(group)
    return groups


def _scales(image: Tensor, steps: list[ttir.Movement | ttir.Embedding | ttir.Typecast]) -> Shape | None:
    """How often the steps repeat each element along each dimension, if they only enlarge the image."""
    factors = [_Factor(size, dimension) for dimension, size in enumerate(image.shape) if size > 1]
    for step in steps:
        if isinstance(step, ttir.Reshape):
            continue
        if isinstance(step, ttir.Typecast):
            if step.dtype != image.dtype and not holds_exactly(step.dtype, image.dtype):
                return None
            continue
        if not step.size or (groups := _by_dimension(factors, _moved(step).shape)) is None:
            return None
        if isinstance(step, ttir.Permute):
            groups = [groups[dimension] for dimension in step.permutation]
        elif isinstance(step, ttir.Embedding):
            rows, index = step.weight.shape[0], evaluate(step.input) if step.input.size < step.size else None
            if index is None or not np.array_equal(index.ravel(), np.arange(rows).repeat(index.size // rows)):
                return None
            groups[0] += [_Factor(index.size // rows, None)] * (index.size > rows)
        else:
            groups = [group or [_Factor(size, None)] * (size > 1) for group, size in zip(groups, step.shape)]
        factors = list(itertools.chain(*groups))
    scales = tuple(new // old for new, old in zip(steps[-1].shape, image.shape))
    wanted = [_Factor(*pair) for d, size in enumerate(image.shape) for pair in ((size, d), (scales[d], None))]
    is_image = scales[0] == 1 < scales[2] and 1 in (scales[1], scales[3])
    is_whole = tuple(map(math.prod, zip(image.shape, scales))) == steps[-1].shape
    return scales if is_image and is_whole and factors == [each for each in wanted if each.size > 1] else None


def _enlarged(image: Tensor, scales: Shape) -> Tensor:
    order = _CHANNELS_FIRST if scales[3] > 1 else _CHANNELS_LAST
    (batch, height, width, channels), (_, down, across, _) = (
        [each[d] for d in order] for each in (image.shape, scales)
    )
    pixels = build.reshape(build.permute(image, order), (batch, height, 1, width, 1, channels))
    copies = build.broadcast(pixels, (batch, height, down, width, across, channels))
    return build.unpermute(build.reshape(copies, (batch, height * down, width * across, channels)), order)
