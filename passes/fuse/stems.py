"""The first convolution of a network, whose picture has too few channels to be read a pixel at a time."""

import math
from typing import NamedTuple

from ttc.dialects import ttir
from ttc.dialects.kit import Argument, Tensor
from ttc.dialects.ttir import build
from ttc.hardware.dtypes import NATIVE_FLOATS
from ttc.hardware.tensors import Shape
from ttc.passes.statics import Statics

STEM_CHANNELS = 4
_CHANNELS_LAST = 0, 1, 2, 3


class _Fold(NamedTuple):
    """Along one side, each `step` pixels become one. The window grows taps of zero, to start and end on such pixels."""

    step: int
    zeros: tuple[int, int]
    window: int
    padding: tuple[int, int]


def _fold(op: ttir.Conv2d, side: int) -> _Fold:
    size, taps, step = op.input.shape[1 + side], op.weight.shape[2 + side], op.stride[side]
    first, last = op.padding[2 * side : 2 * side + 2]
    before = -first % step
    after = -(before + taps) % step
    left, window = (first + before) // step, (before + taps + after) // step
    right = op.shape[1 + side] - 1 + window - left - size // step
    if size % step or right < 0 or op.dilation[side] > 1:
        return _Fold(1, (0, 0), taps, (first, last))
    return _Fold(step, (before, after), window, (left, right))


def _picture(x: Tensor) -> tuple[Tensor, Shape] | None:
    """The function's argument that `x` is a cast or a permutation of, with that permutation."""
    order: Shape = _CHANNELS_LAST
    while isinstance(x, ttir.Typecast | ttir.Permute) and len(x.users) == 1 and x.dtype in NATIVE_FLOATS:
        order = tuple(x.permutation[d] for d in order) if isinstance(x, ttir.Permute) else order
        x = x.input
    is_argument = isinstance(x, Argument) and x.block.parent is None and len(x.users) == 1
    return (x, order) if is_argument and x.dtype in NATIVE_FLOATS else None


def fold_stem(statics: Statics, op: ttir.Conv2d) -> Tensor | None:
    """The pixels of each stride become the channels of one, as the host uploads the picture.

    Taps of zero spread no infinity, since the matrix unit takes it for a number. Patches become a 1x1 convolution.
    """
    (batch, height, width, channels), out = op.input.shape, op.shape[3]
    if channels > STEM_CHANNELS or op.groups > 1 or op.weight not in statics or not (found := _picture(op.input)):
        return None
    (argument, order), down, across = found, _fold(op, 0), _fold(op, 1)
    if down.step == across.step == 1 and order == _CHANNELS_LAST:
        return None
    # The argument's dimensions, in its own order, each as the pieces into which it is cut and their new positions.
    pieces = [[(batch, 0)], [(height // down.step, 1), (down.step, 3)], [(width // across.step, 2), (across.step, 4)]]
    pieces.append([(channels, 5)])
    split, positions = zip(*(piece for d in range(4) for piece in pieces[order.index(d)]))
    depth = math.prod((down.step, across.step, channels))
    shape = batch, height // down.step, width // across.step, depth
    weight = build.pad(op.weight, 0, [(0, 0), (0, 0), down.zeros, across.zeros])
    weight = build.reshape(weight, (out, channels, down.window, down.step, across.window, across.step))
    return op.clone(
        input=ttir.Regroup(argument, split, tuple(map(positions.index, range(6))), shape, op.dtype),
        weight=build.reshape(build.permute(weight, (0, 3, 5, 1, 2, 4)), (out, depth, down.window, across.window)),
        stride=(op.stride[0] // down.step, op.stride[1] // across.step),
        padding=(*down.padding, *across.padding),
    )
