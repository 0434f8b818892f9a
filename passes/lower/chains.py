"""What a chain of moves does as a whole: which rows, or which columns, of its sources make up its result."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ttc.dialects import ttcore, ttir
from ttc.dialects.kit import Tensor
from ttc.hardware.shapes import resized
from ttc.hardware.targets import FACE, TILE
from ttc.passes.statics import evaluate

MAX_OPS = 24
MAX_SOURCES = 8
MAX_POSITIONS = 1 << 22
FILL = -1  # as a position: the value of a pad

Move = ttir.Movement | ttir.Concat | ttir.Pad | ttir.Gather | ttir.Embedding


class Selection(NamedTuple):
    """`positions` count through the sources, one after another, in runs of `width` elements."""

    sources: list[Tensor]
    width: int
    positions: np.ndarray
    fill: float = 0


def known(index: Tensor) -> np.ndarray | None:
    """The values of positions that are made of constants alone, also once a prepare function holds them."""
    origin: Any = index
    while isinstance(origin, ttir.Reshape | ttir.Retype):
        origin = origin.input
    if isinstance(origin, ttcore.LoadCached):
        origin = origin.blocks[0].results[0]
    values = evaluate(origin) if index.size <= MAX_POSITIONS else None
    return None if values is None else values.reshape(index.shape)


def _moved(op: Any) -> list[Tensor]:
    return [op.weight] if isinstance(op, ttir.Embedding) else op.operands[: None if isinstance(op, ttir.Concat) else 1]


def _index(op: Any) -> Tensor | None:
    return op.input if isinstance(op, ttir.Embedding) else op.index if isinstance(op, ttir.Gather) else None


def _chain(root: Tensor, takes: Callable[[Any], bool]) -> dict[Tensor, Any]:
    """The moves that serve only `root`, as far as `takes` agrees, each with its known positions if it has any."""
    inside: dict[Any, np.ndarray | None] = {}
    pending = [root]
    while pending and len(inside) < MAX_OPS:
        op = pending.pop()
        if op in inside or not isinstance(op, Move) or not op.size or op.owner is not root.owner:
            continue
        if op is root or isinstance(op, ttir.Reshape) or all(user in inside for user in op.users):
            index = _index(op)
            if (not index or (values := known(index)) is not None) and takes(op):
                inside[op] = values if index else None
                pending += _moved(op)
    return inside


def _run_kept(op: Any) -> int:
    """The length of the runs along the last dimension that it moves whole."""
    last = op.rank - 1
    match op:
        case ttir.Permute() if op.permutation[-1] != last:
            return 1
        case ttir.Slice():
            return math.gcd(op.begins[-1], op.shape[-1], op.input.shape[-1]) if op.step[-1] == 1 else 1
        case ttir.Pad():
            return math.gcd(*op.pairs[-1], op.input.shape[-1])
        case ttir.Gather() if op.dim == last or op.index.shape[-1] > 1:
            return 1
        case ttir.Broadcast() if op.broadcast_dimensions[-1] > 1:
            return 1
    return math.gcd(*((1, *x.shape)[-1] for x in (op, *_moved(op))))


def _applied(op: Any, parts: list[np.ndarray], index: Any, width: int) -> np.ndarray:
    """The op on positions, each of which stands for `width` elements along the last dimension."""
    shape = (*op.shape[:-1], op.shape[-1] // width)
    match op:
        case ttir.Permute():
            return parts[0].transpose(op.permutation)
        case ttir.Slice():
            begin = op.begins[-1] // width
            spans = map(slice, op.begins[:-1], op.ends[:-1], op.step[:-1])
            return parts[0][*spans, begin : begin + shape[-1] * op.step[-1] : op.step[-1]]
        case ttir.Concat():
            return np.concatenate(parts, op.dim)
        case ttir.Pad():
            return np.pad(parts[0], [*op.pairs[:-1], np.array(op.pairs[-1]) // width], constant_values=FILL)
        case ttir.Gather():
            return np.take_along_axis(parts[0], index, op.dim)
        case ttir.Embedding():
            return parts[0][index]
        case ttir.Broadcast():
            return np.broadcast_to(parts[0], shape)
    return parts[0].reshape(shape)


def rows_selected(root: Tensor) -> Selection | None:
    """For moves that keep runs of neighbouring elements together, as those of pixels do with the channels last."""
    width, fills = root.shape[-1], set[float]()

    def takes(op: Any) -> bool:
        nonlocal width
        run = math.gcd(width, _run_kept(op))
        if run < min(max(width, FACE), TILE) or max(x.size for x in (op, *_moved(op))) > run * MAX_POSITIONS:
            return False
        if isinstance(op, ttir.Pad):
            if fills - {op.value}:
                return False
            fills.add(op.value)
        width = run
        return True

    inside, sources = _chain(root, takes), list[Tensor]()

    @functools.cache
    def positions(x: Tensor) -> np.ndarray:
        if x in inside:
            return _applied(x, list(map(positions, _moved(x))), inside[x], width)
        first = sum(source.size for source in sources) // width
        sources.append(x)
        return np.arange(first, first + x.size // width, dtype=np.int32).reshape(*x.shape[:-1], -1)

    if not inside:
        return None
    selection = Selection(sources, width, positions(root).reshape(-1), *fills)
    return selection if len(sources) <= MAX_SOURCES else None


def _is_along(dimension: int, op: Any) -> bool:
    if isinstance(op, ttir.Gather):
        return op.dim == dimension and op.index.size == op.shape[dimension]
    is_plain = isinstance(op, ttir.Slice | ttir.Concat | ttir.Broadcast) or (isinstance(op, ttir.Pad) and op.value == 0)
    return is_plain and all(resized(x.shape, dimension, op.shape[dimension]) == op.shape for x in _moved(op))


def line_selected(root: Tensor, dimension: int) -> Selection | None:
    """For moves of one tensor along one dimension alone. Its positions are along that dimension."""
    inside, sources = _chain(root, functools.partial(_is_along, dimension)), dict[Tensor, None]()

    @functools.cache
    def positions(x: Any) -> np.ndarray:
        if x not in inside:
            sources[x] = None
            return np.arange(x.shape[dimension], dtype=np.int32)
        parts = list(map(positions, _moved(x)))
        match x:
            case ttir.Slice():
                return parts[0][x.begins[dimension] : x.ends[dimension] : x.step[dimension]]
            case ttir.Pad():
                return np.pad(parts[0], x.pairs[dimension], constant_values=FILL)
            case ttir.Gather():
                return parts[0][np.ravel(inside[x])]
            case ttir.Broadcast():
                return parts[0].repeat(x.broadcast_dimensions[dimension])
        return np.concatenate(parts)

    line = positions(root) if inside else None
    return Selection(list(sources), 1, line) if line is not None and len(sources) == 1 else None
