"""Brings each row to its expert."""

import math

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware.targets import TILE

MIN_SIDE = 8  # of an expert; a narrower one is rather a row of a table
MAX_EXPERTS = 1 << 16  # ttnn numbers them in 16 bits
ROWS_FOR_A_READ = 128  # multiplying about so many rows takes as long as reading the expert
BLOCK_ROWS = tuple(TILE << step for step in range(5))


def is_stack(count: int, depth: int, width: int) -> bool:
    return 1 < count <= MAX_EXPERTS and min(depth, width) >= MIN_SIDE


def routed(a: Tensor, weights: Tensor, experts: Tensor, dtype: str) -> Tensor:
    """A stack of `a[i] @ weights[experts[i]]`. The batch dimensions of `a` broadcast to the shape of `experts`."""
    if "float16" in (a.dtype, weights.dtype, dtype):
        return build.cast(routed(build.cast(a, "float32"), build.cast(weights, "float32"), experts, "float32"), dtype)
    *batch, height, depth = a.shape
    count, flat = math.prod(batch), build.reshape(experts, (-1,))
    if experts.size > weights.shape[0] and height == 1:
        positions = build.broadcast(build.reshape(build.iota(count, 0, 1), batch), experts.shape)
        products = _in_blocks(build.reshape(a, (count, depth)), positions, weights, flat, dtype)
        return build.reshape(products, (experts.size, 1, -1))
    a = a if count == 1 else build.broadcast(a, (*experts.shape, height, depth))
    return _in_calls(build.reshape(a, (-1, height, depth)), weights, flat, dtype)


def _in_calls(a: Tensor, weights: Tensor, experts: Tensor, dtype: str) -> Tensor:
    parts, count = [], weights.shape[0]
    for begin in range(0, experts.size, count):
        end = min(begin + count, experts.size)
        own = a if a.shape[0] == 1 else build.slice_along(a, 0, begin, end)
        parts.append(ttir.ExpertMatmul(own, weights, build.slice_along(experts, 0, begin, end), dtype))
    return build.concat(parts, 0)


def _in_blocks(rows: Tensor, positions: Tensor, weights: Tensor, experts: Tensor, dtype: str) -> Tensor:
    """Each expert takes the row at its position. Its rows fill blocks of their own, and it is read once a block."""
    total, count = experts.size, weights.shape[0]

    def most_blocks(size: int) -> int:
        return count + (total - count) // size

    size = min(BLOCK_ROWS, key=lambda size: most_blocks(size) * (size + ROWS_FOR_A_READ))
    blocks = most_blocks(size)
    is_own = build.cast(build.equal(build.reshape(experts, (total, 1)), build.iota(count, 1, 2)), "int32")
    taken = build.shift_right(build.add(ttir.Sum(is_own, (0,)), size - 1), size.bit_length() - 1)
    ends = ttir.Cumsum(taken, 1)
    places = build.add(ttir.Cumsum(is_own, 0), build.subtract(build.multiply(build.subtract(ends, taken), size), 1))
    places = build.reshape(ttir.Sum(build.multiply(is_own, places), (1,)), (1, total))
    sources = ttir.Scatter(build.full(0, (1, blocks * size), "int32"), places, build.reshape(positions, (1, total)), 1)
    passed = ttir.Sum(build.cast(build.less_equal(ends, build.iota(blocks, 0, 2)), "int32"), (1,))
    owners = build.reshape(build.minimum(passed, count - 1), (blocks,))
    products = _in_calls(build.reshape(ttir.Embedding(sources, rows), (blocks, size, -1)), weights, owners, dtype)
    return ttir.Embedding(places, build.reshape(products, (blocks * size, -1)))
