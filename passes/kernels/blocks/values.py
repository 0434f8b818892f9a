"""A block's values are drafts of TTIR ops, which are worked out a tile at a time when something takes them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.kit.draft import Draft
from ttc.dialects.ttkernel import ThreadBuilder
from ttc.hardware.kernels.ir import strides
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import Shape, TensorSpec
from ttc.passes.kernels.blocks.arrays import Array, Side, Unsupported
from ttc.passes.kernels.blocks.indices import Int, linear, operand, unravel
from ttc.passes.kernels.blocks.lanes import Lanes, keeps_bits
from ttc.passes.statics import in_order

At = tuple[tuple[Side, Int], ...]  # a tile of a tensor: for each dimension, its side and its index along it
Tile = tuple[Tensor, At]
_NOWHERE = Side.PLANES, 0
CUTS_TILES = "Work on whole tiles of 32 x 32 in the last two dimensions, or move it out of the kernel."


class Ramp(NamedTuple):
    """The bits of `first + position . steps`."""

    first: Int
    steps: Shape


class Values:
    def __init__(self, thread: ThreadBuilder) -> None:
        self._thread, self._lanes = thread, Lanes(thread)
        self.leaves: dict[Tensor, Array | Ramp] = {}

    def leaf(self, source: Array | Ramp, shape: Shape, dtype: str) -> Tensor:
        (tensor,) = Draft().new_block([TensorSpec(shape, dtype)], "").arguments
        self.leaves[tensor] = source
        return tensor

    def sources(self, x: Tensor) -> Sequence[Tensor]:
        return x.producer.operands if x.producer and x not in self.leaves else ()

    def arrays_of(self, x: Tensor) -> list[Array]:
        found = (self.leaves.get(each) for each in in_order(x, self.sources))
        return [array for array in found if isinstance(array, Array)]

    def _unmoved(self, x: Tensor, at: At) -> Tile:
        at = _within(x, at)
        if x not in self.leaves and isinstance(x, ttir.Movement):
            return self._unmoved(x.input, _before(x, at))
        return self._unmoved(x.input, at) if x not in self.leaves and keeps_bits(x) else (x, at)  # type: ignore[attr-defined]

    def _tiles(self, roots: Sequence[Tensor], at: At) -> tuple[list[Tile], dict[Any, list[Tile]]]:
        """All that the roots need but numbers, each after its operands; and those operands. The roots are None's."""
        operands: dict[Any, list[Tile]] = {None: [self._unmoved(root, at) for root in roots]}

        depths: dict[Tensor, int] = {}
        for root in roots:
            for x in in_order(root, lambda x: () if x in depths else self.sources(x)):
                depths[x] = 1 + max((depths[source] for source in self.sources(x)), default=0)

        def operands_of(tile: Any) -> list[Tile]:
            """The last is worked out first. The shallow ones wait until they are needed, which spares registers."""
            if tile not in operands:
                operands[tile] = [self._unmoved(source, tile[1]) for source in self.sources(tile[0])]
            return sorted(operands[tile], key=lambda each: depths[each[0]])

        order: list[Any] = in_order(None, operands_of)  # type: ignore[arg-type]
        return [tile for tile in order[:-1] if not self._is_number(tile[0])], operands

    def _is_number(self, x: Tensor) -> bool:
        """One instruction makes it, so each use does."""
        return isinstance(x, ttir.Full) or (isinstance(leaf := self.leaves.get(x), Ramp) and not any(leaf.steps))

    def fit(self, x: Tensor, sides: Sequence[Side]) -> bool:
        """Whether it can be worked out with its dimensions along these sides."""
        try:
            for tensor, at in self._tiles([x], tuple((side, 0) for side in sides))[0]:
                if isinstance(array := self.leaves.get(tensor), Array):
                    _is_transposed(array, at)
        except Unsupported:
            return False
        return True

    def most_alive(self, roots: Sequence[Tensor], sides: Sequence[Side]) -> tuple[int, list[Tensor]]:
        """The registers that they take, and what is computed and alive when the most are."""
        order, operands = self._tiles(roots, tuple((side, 0) for side in sides))
        last = {source: at for at, tile in enumerate([*order, None]) for source in operands[tile]}
        alive: list[Tile] = []
        worst: list[Tile] = []
        for at, tile in enumerate(order):
            alive = [each for each in alive if last[each] > at] + [tile]
            worst = max(worst, alive, key=len)
        return len(worst), [x for x, _ in worst[:-1] if self.sources(x)]

    def registers(self, roots: Sequence[Tensor], at: At) -> list[int]:
        order, operands = self._tiles(roots, at)
        held: dict[Tile, int] = {}

        def register(tile: Tile) -> int:
            x, own = tile
            if tile in held:
                return held[tile]
            if x in self.leaves:
                return self._load(self.leaves[x], own)
            if isinstance(x, ttir.Full):
                return self._lanes.number(x.fill_value, x.dtype)
            if isinstance(x, ttir.Arange):
                return self._load(Ramp(x.start, tuple(x.step * (d == x.arange_dimension) for d in range(x.rank))), own)
            return self._lanes.apply(x, [register(each) for each in operands[tile]])

        outer = self._thread.location
        for tile in order:
            self._thread.location = (tile[0].producer and tile[0].producer.location) or outer
            held[tile] = register(tile)
        self._thread.location = outer
        return [register(tile) for tile in operands[None]]

    def _load(self, source: Array | Ramp, at: At) -> int:
        thread, indices = self._thread, [index for _, index in at]
        if isinstance(source, Array):
            name = "transpose_tile" if _is_transposed(source, at) else "copy_tile"
            return thread.tile(name, source.buffer, operand(source.tile(indices)))
        sides = [side for side, _ in at]
        steps = [step * (1 if side is Side.PLANES else TILE) for step, side in zip(source.steps, sides)]
        corner = linear(source.first, indices, steps)
        within = tuple(source.steps[sides.index(side)] if side in sides else 0 for side in (Side.ROWS, Side.COLUMNS))
        if not any(within):
            return thread.tile("fill_tile", operand(corner))
        ramp = thread.tile("iota_tile", 0, attributes=((TILE, TILE), (corner if type(corner) is int else 0,), within))
        return (
            ramp
            if type(corner) is int
            else thread.tile("add_int_tile", ramp, thread.tile("fill_tile", operand(corner)))
        )


def _within(x: Tensor, at: At) -> At:
    """Of an operand, which may broadcast."""
    return tuple(each if size > 1 else _NOWHERE for each, size in zip(at[len(at) - x.rank :], x.shape))


def _is_transposed(array: Array, at: At) -> bool:
    pairs = [(own, side) for own, (side, _), size in zip(array.sides, at, array.shape) if size > 1]
    if any((own is Side.PLANES) != (side is Side.PLANES) for own, side in pairs):
        raise Unsupported("a kernel cannot move a leading dimension into the last two, or back", remedy=CUTS_TILES)
    return any(own is not side for own, side in pairs)


def _before(op: ttir.Movement, at: At) -> At:
    """The tile of the operand that holds a tile of the result."""
    match op:
        case ttir.Permute(_, order):
            return tuple(at[order.index(d)] for d in range(op.rank))
        case ttir.Slice(source, begins, _, steps):
            return tuple(map(_before_slice, at, begins, steps, source.shape, op.shape))
        case ttir.Reshape(source):
            return _before_reshape(at, op.shape, source.shape)
    return at


def _before_slice(own: tuple[Side, Int], begin: int, step: int, whole: int, size: int) -> tuple[Side, Int]:
    side, index = own
    if size == whole or side is Side.PLANES:
        return side, index * step + begin
    if begin % TILE or step > 1:
        raise Unsupported(f"a kernel cannot slice from {begin} in steps of {step}", remedy=CUTS_TILES)
    return side, index + begin // TILE


def _before_reshape(at: At, new: Shape, old: Shape) -> At:
    """Dimensions may be joined or split where only the innermost of them lies in the tiles, and fills them."""
    result: list[tuple[Side, Int]] = [_NOWHERE] * len(old)
    news, olds = ([d for d, size in enumerate(shape) if size > 1] for shape in (new, old))
    while news:
        given, wanted = [news.pop(0)], [olds.pop(0)]
        while difference := math.prod(new[d] for d in given) - math.prod(old[d] for d in wanted):
            (wanted if difference > 0 else given).append((olds if difference > 0 else news).pop(0))
        side = at[given[-1]][0]
        if len(given) == len(wanted) == 1:
            result[wanted[0]] = at[given[0]]
            continue
        unit = 1 if side is Side.PLANES else TILE
        if new[given[-1]] % unit or old[wanted[-1]] % unit or any(at[d][0] is not Side.PLANES for d in given[:-1]):
            raise Unsupported(f"a kernel cannot reshape {list(old)} to {list(new)}", remedy=CUTS_TILES)
        counts = [
            [*(shape[d] for d in dims[:-1]), shape[dims[-1]] // unit] for shape, dims in ((new, given), (old, wanted))
        ]
        number = linear(0, [at[d][1] for d in given], strides(tuple(counts[0])))
        for d, index in zip(wanted, unravel(number, counts[1])):
            result[d] = side if d == wanted[-1] else Side.PLANES, index
    return tuple(result)
