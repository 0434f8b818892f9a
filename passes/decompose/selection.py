"""Top-k and sorting on many cores.

ttnn.sort gives a row of tiles to one core unless it is long, and sorting a whole row is a waste where only its first
few places are wanted. Keys are integers, and equal ones keep their order in every form.
"""

import functools
import math

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware import dtypes
from ttc.hardware.costs.constants import FITTED
from ttc.hardware.costs.kernel import Machine
from ttc.hardware.ops.reductions import SORT_ONE_CORE_TILES, Sort, for_bitonic_sort
from ttc.hardware.targets import TILE, Chip
from ttc.hardware.tensors import DRAM, TensorSpec, ceil_div
from ttc.passes.decompose.integers import EXACT_FLOAT_BITS
from ttc.passes.decompose.long_rows import as_rows, from_rows, in_groups, padded

SHARED_WIDTH = 2 * SORT_ONE_CORE_TILES * TILE  # the shortest row that many cores sort
MAX_PAIRS = 1 << 25  # compared at once; each takes 4 bytes
PROGRAM_NS = 5_000  # a small call


def _largest(keys: Tensor) -> int:
    return dtypes.integer_range(keys.dtype)[1]


@functools.lru_cache(maxsize=256)
def _sort_ns(chip: Chip, rows: int, width: int) -> float:
    return Sort.network_cost(
        Machine(chip, FITTED), for_bitonic_sort(TensorSpec((rows, width), "float32", "tile", DRAM))
    ).ns


def _sorting_plan(chip: Chip, keys: Tensor) -> tuple[float, int]:
    """The time of a sort, and the width to pad its rows to."""
    rows, width = keys.shape
    passes = ceil_div(dtypes.bit_width(keys.dtype), EXACT_FLOAT_BITS)
    shared = max(width, SHARED_WIDTH)
    return min(
        (passes * _sort_ns(chip, rows, width), width),
        (passes * (_sort_ns(chip, rows, shared) + 20 * PROGRAM_NS), shared),
    )


def _ranking_ns(chip: Chip, keys: Tensor) -> float:
    rows, width = keys.shape
    if rows * width**2 > MAX_PAIRS:
        return math.inf
    tiles = ceil_div(rows * ceil_div(width, TILE) ** 2, chip.cores)
    return 12 * PROGRAM_NS + tiles * 3 * FITTED.broadcast_cycles / chip.clock_ghz


def _by_ranks(keys: Tensor, count: int) -> Tensor:
    """A key's place is the number of keys that come before it."""
    rows, width = keys.shape
    own = build.reshape(keys, (rows, 1, width))
    other, position = build.swap_last(own), build.iota(width, 2, 3)
    is_tie_lost = build.and_(build.equal(other, own), build.less(build.iota(width, 1, 3), position))
    ranks = ttir.Sum(build.cast(build.or_(build.less(other, own), is_tie_lost), "int32"), (1,))
    placed = build.where(build.equal(ranks, build.iota(count, 1, 3)), position, 0)
    return build.reshape(ttir.Sum(placed, (2,)), (rows, count))


def _by_groups(chip: Chip, keys: Tensor, count: int, size: int) -> Tensor:
    """The first `count` keys lie in the `count` groups of neighbours whose own first keys come first."""
    rows, groups = keys.shape[0], ceil_div(keys.shape[1], size)
    keys = padded(keys, groups * size, _largest(keys))
    chosen = _first(chip, in_groups(ttir.Min, keys, size), count)
    chosen = ttir.Gather(chosen, _first(chip, build.cast(chosen, "uint16") if groups < 1 << 16 else chosen, count), 1)
    spread = build.add(build.multiply(build.reshape(chosen, (rows, count, 1)), size), build.iota(size, 2, 3))
    candidates = build.reshape(spread, (rows, count * size))
    return ttir.Gather(candidates, _first(chip, ttir.Gather(keys, candidates, 1), count), 1)


def group_size(width: int, count: int) -> int:
    """0 where the candidates would be no small part of a row."""
    size = TILE if width < 4 * count * TILE**2 else 2 * TILE
    return size if width >= 4 * count * size else 0


def _first(chip: Chip, keys: Tensor, count: int) -> Tensor:
    """The positions of the `count` least keys in each row, in their order."""
    if count == keys.shape[1] == 1:
        return build.full(0, keys.shape, "int32")
    (sorting, width), ranking = _sorting_plan(chip, keys), _ranking_ns(chip, keys)
    if (size := group_size(keys.shape[1], count)) and min(sorting, ranking) > 80 * PROGRAM_NS:
        return _by_groups(chip, keys, count, size)
    if ranking < sorting:
        return _by_ranks(keys, count)
    return build.slice_along(ttir.Argsort(padded(keys, width, _largest(keys)), 1), 1, 0, count)


def _wanted(op: ttir.Argsort, dimension: int) -> int:
    """How many of the first places are read."""
    size = op.shape[dimension]
    return max((user.ends[dimension] if isinstance(user, ttir.Slice) else size for user in op.users), default=size)


def select(chip: Chip, op: ttir.Argsort) -> Tensor | None:
    dimension = op.dimension % op.rank
    if not dtypes.is_integer(op.input.dtype) or not op.size:
        return None
    count = _wanted(op, dimension)
    positions = from_rows(_first(chip, as_rows(op.input, dimension), count), op.shape, dimension)
    # The slices that follow take this padding off again.
    return build.pad(positions, 0, [(0, op.shape[d] - size) for d, size in enumerate(positions.shape)])
