"""Shape rules that TTIR and TTNN share. Each takes the op, for its errors."""

import functools
import math
from collections.abc import Sequence
from typing import Protocol

from ttc.hardware.tensors import Shape


class Op(Protocol):
    def require(self, holds: object, message: str, /) -> None: ...


def axis(op: Op, dimension: int, rank: int) -> int:
    op.require(-rank <= dimension < rank, f"dimension {dimension} is outside rank {rank}")
    return dimension % rank


def resized(shape: Shape, dimension: int, size: int) -> Shape:
    return (*shape[:dimension], size, *shape[dimension:][1:])


def swapped(shape: Shape, first: int, second: int) -> Shape:
    sizes = list(shape)
    sizes[first], sizes[second] = sizes[second], sizes[first]
    return tuple(sizes)


def broadcast(op: Op, *shapes: Shape) -> Shape:
    if (common := _common_shape(shapes)) is None:
        op.require(False, f"cannot broadcast {' with '.join(map(str, shapes))}")
    return common or ()


@functools.lru_cache(maxsize=1 << 12)
def _common_shape(shapes: tuple[Shape, ...]) -> Shape | None:
    rank = max(map(len, shapes))
    sizes = [set(column) - {1} for column in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes))]
    return tuple(max(options, default=1) for options in sizes) if all(len(each) < 2 for each in sizes) else None


def reshaped(op: Op, old: Shape, new: Shape) -> Shape:
    op.require(math.prod(old) == math.prod(new) and min(new, default=0) >= 0, f"cannot reshape {old} to {new}")
    return new


def permuted(op: Op, shape: Shape, order: Sequence[int]) -> Shape:
    op.require(sorted(order) == list(range(len(shape))), f"{order} is not a permutation of rank {len(shape)}")
    return tuple(shape[index] for index in order)


def sliced(op: Op, shape: Shape, begins: Shape, ends: Shape, steps: Shape) -> Shape:
    op.require(len(shape) == len(begins) == len(ends) == len(steps), f"needs bounds for each dimension of {shape}")
    inside = all(0 <= begin <= end <= size and step > 0 for size, begin, end, step in zip(shape, begins, ends, steps))
    op.require(inside, f"slice {begins}:{ends}:{steps} is outside {shape}")
    return tuple(len(range(*bounds)) for bounds in zip(begins, ends, steps))


def concatenated(op: Op, shapes: Sequence[Shape], dimension: int) -> Shape:
    dimension = axis(op, dimension, len(shapes[0]))
    op.require(len({resized(shape, dimension, 0) for shape in shapes}) == 1, f"cannot join {list(shapes)}")
    return resized(shapes[0], dimension, sum(shape[dimension] for shape in shapes))


def padded(op: Op, shape: Shape, padding: Sequence[Sequence[int]]) -> Shape:
    op.require(len(padding) == len(shape) and all(min(pair) >= 0 for pair in padding), f"cannot pad by {padding}")
    return tuple(size + low + high for size, (low, high) in zip(shape, padding))


def reduced(op: Op, shape: Shape, dimensions: Sequence[int], keep: bool) -> Shape:
    axes = {axis(op, dimension, len(shape)) for dimension in dimensions}
    return tuple(1 if index in axes else size for index, size in enumerate(shape) if keep or index not in axes)


def product(op: Op, a: Shape, b: Shape, transpose_a: bool, transpose_b: bool) -> Shape:
    """Of matrices with the same batch dimensions, or with none on the right."""
    op.require(len(a) >= 2 and len(b) >= 2 and b[:-2] in ((), a[:-2]), f"cannot multiply {a} by {b}")
    (rows, inner), (other, columns) = a[-2:][:: -1 if transpose_a else 1], b[-2:][:: -1 if transpose_b else 1]
    op.require(inner == other, f"has inner dimensions {inner} and {other}")
    return (*a[:-2], rows, columns)


def windows(op: Op, image: Shape, window: Shape, stride: Shape, padding: Shape, dilation: Shape = (1, 1)) -> Shape:
    """Height and width of a sliding window's result; `padding` is top, bottom, left, right."""
    room = [n + sum(padding[2 * i : 2 * i + 2]) - (window[i] - 1) * dilation[i] - 1 for i, n in enumerate(image)]
    op.require(min(room) >= 0 and min(padding) >= 0, f"window {window} does not fit {image} padded by {padding}")
    return tuple(extra // step + 1 for extra, step in zip(room, stride))


def heads(op: Op, width: int, query_heads: int, kv_heads: int) -> int:
    """The size of one head in a joined projection."""
    op.require(width % (query_heads + 2 * kv_heads) == 0, f"cannot split {width} into {query_heads}+2*{kv_heads} heads")
    return width // (query_heads + 2 * kv_heads)


def attention(op: Op, query: Shape, key: Shape, value: Shape) -> None:
    """All are [batch, heads, positions, head size]; several query heads may share one key head."""
    fits = len(query) == len(key) == 4 and key == value and query[::3] == key[::3] and query[1] % key[1] == 0
    op.require(fits, f"cannot attend with query {query}, key {key} and value {value}")
