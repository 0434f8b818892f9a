"""Sorts a few very long rows by Leighton's columnsort. As it is, one row would be padded to a tile's 32."""

import math
from collections.abc import Sequence

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware import dtypes
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import ceil_div, round_up

MIN_LENGTH = 2 * TILE**3
_EXACT_POSITIONS = 1 << 24  # as float32, which the device sorts in one pass


def is_long(x: Tensor, dimension: int) -> bool:
    return x.shape[dimension] >= MIN_LENGTH and x.size // x.shape[dimension] < TILE


def order_of(keys: Sequence[Tensor], dimension: int) -> Tensor:
    """The positions that sort by all the keys: a stable sort by each, the least significant first."""
    order: Tensor = ttir.Argsort(keys[-1], dimension)
    for key in reversed(keys[:-1]):
        order = ttir.Gather(order, ttir.Argsort(ttir.Gather(key, order, dimension), dimension), dimension)
    return order


def columnsort(keys: Sequence[Tensor], values: Sequence[Tensor], dimension: int) -> list[Tensor]:
    """`values`, in the order of the integer `keys`. Each row is cut in runs, which are sorted and dealt out in turn."""
    size, rank = keys[0].shape[dimension], keys[0].rank
    order = [*(d for d in range(rank) if d != dimension), dimension]
    runs = max(int((size / 2) ** (1 / 3)) // TILE, 1) * TILE  # a run is twice their number squared, or longer
    length = round_up(ceil_div(size, runs), math.lcm(runs, 2 * TILE))
    shape, half = (keys[0].size // size, runs, length), length // 2

    def in_runs(x: Tensor, fill: int) -> Tensor:
        rows = build.reshape(build.permute(x, order), (-1, size))
        return build.reshape(build.pad(rows, fill, [(0, 0), (0, runs * length - size)]), shape)

    def each_run(tensors: list[Tensor]) -> list[Tensor]:
        positions = order_of(tensors[: len(keys) + 1], 2)
        return [ttir.Gather(x, positions, 2) for x in tensors]

    origins = build.broadcast(build.add(build.iota(runs, 1, 3, step=length), build.iota(length, 2, 3)), shape)
    origins = build.cast(origins, "float32") if runs * length <= _EXACT_POSITIONS else origins  # these break ties
    tensors = [*(in_runs(x, dtypes.integer_range(x.dtype)[1]) for x in keys), origins, *(in_runs(x, 0) for x in values)]
    tensors = each_run([build.swap_last(build.reshape(x, (-1, length, runs))) for x in each_run(tensors)])
    tensors = each_run([build.reshape(build.swap_last(x), shape) for x in tensors])
    # Now each element is within half a run of its place.
    heads, tails = ([build.slice_along(x, 2, begin, begin + half) for x in tensors] for begin in (0, half))
    seams = each_run(
        [
            build.concat([build.slice_along(t, 1, 0, runs - 1), build.slice_along(h, 1, 1)], 2)
            for h, t in zip(heads, tails)
        ]
    )
    results = []
    for x, head, tail, seam in zip(values, *(each[len(keys) + 1 :] for each in (heads, tails, seams))):
        head = build.concat([build.slice_along(head, 1, 0, 1), build.slice_along(seam, 2, half)], 1)
        tail = build.concat([build.slice_along(seam, 2, 0, half), build.slice_along(tail, 1, runs - 1)], 1)
        rows = build.slice_along(build.reshape(build.concat([head, tail], 2), (shape[0], -1)), 1, 0, size)
        results.append(build.unpermute(build.reshape(rows, [x.shape[d] for d in order]), order))
    return results
