"""Work along a few very long rows, such as the logits of one token for each user.

A call gives each row of tiles to one core. So such rows are transposed, which makes many short rows of tiles.
"""

import math

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware import shapes
from ttc.hardware.dtypes import NATIVE_FLOATS
from ttc.hardware.ops.indexing import GATHER_ROW_TILES
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import Shape, ceil_div
from ttc.passes.context import PassContext

MIN_LENGTH = 1 << 14
MIN_SCAN_LENGTH = 1 << 10  # ttnn.cumsum pads each of its values to a tile's row
MAX_GATHERED_ROW = 1 << 18  # 32-bit values that a core can hold
GROUP = 4 * TILE
FEW_ROWS = TILE // 4


def _last(rank: int, dimension: int) -> list[int]:
    return [*(d for d in range(rank) if d != dimension), dimension]


def as_rows(x: Tensor, dimension: int) -> Tensor:
    return build.reshape(build.permute(x, _last(x.rank, dimension)), (-1, x.shape[dimension]))


def from_rows(rows: Tensor, shape: Shape, dimension: int) -> Tensor:
    """Undoes `as_rows`, for rows of any length."""
    order = _last(len(shape), dimension)
    return build.unpermute(build.reshape(rows, [*(shape[d] for d in order[:-1]), rows.shape[1]]), order)


def padded(rows: Tensor, width: int, value: float) -> Tensor:
    """Padding is cheap only where it adds a tile."""
    missing = width - rows.shape[1]
    longer = build.pad(rows, value, [(0, 0), (0, missing and max(missing, TILE))])
    return build.slice_along(longer, 1, 0, width)


def in_groups(kind: type[ttir.Reduction], rows: Tensor, size: int) -> Tensor:
    """Reduces each `size` neighbours in a row."""
    count, groups = rows.shape[0], rows.shape[1] // size
    if count < FEW_ROWS:
        return build.reshape(kind(build.reshape(rows, (count * groups, size)), (1,)), (count, groups))
    columns = build.reshape(build.swap_last(rows), (groups, size, count))
    return build.swap_last(build.reshape(kind(columns, (1,)), (groups, count)))


def _are_few(context: PassContext, rows: int) -> bool:
    return 0 < ceil_div(rows, TILE) <= context.chip.cores // 8


def _is_long(context: PassContext, x: Tensor, dimension: int, length: int = MIN_LENGTH) -> bool:
    is_last = math.prod(x.shape[dimension % x.rank + 1 :]) == 1
    rows = x.size // max(1, x.shape[dimension])
    return is_last and x.shape[dimension] >= length and _are_few(context, rows)


def _reduced(kind: type[ttir.Reduction], rows: Tensor) -> Tensor:
    """ttnn shares a tall column among the cores."""
    return build.swap_last(kind(ttir.Permute(rows, (1, 0)), (0,)))


def _reduction(context: PassContext, op: ttir.Reduction) -> Tensor | None:
    rows = build.reshape(op.input, (op.size, -1))
    if isinstance(op, ttir.Max | ttir.Min) and not context.assumes_finite:  # a transpose would lose a bfloat16 NaN
        rows = build.cast(rows, "float32")
    return build.reshape(build.cast(_reduced(type(op), rows), op.dtype), op.shape)


def _softmax(op: ttir.Softmax | ttir.LogSoftmax) -> Tensor:
    x = build.cast(as_rows(op.input, op.dimension % op.rank), "float32")
    if isinstance(op, ttir.LogSoftmax) or op.numericStable:
        x = build.subtract(x, _reduced(ttir.Max, x))
    weights = ttir.Exp(x)
    total = _reduced(ttir.Sum, weights)
    result = build.subtract(x, ttir.Log(total)) if isinstance(op, ttir.LogSoftmax) else build.divide(weights, total)
    return build.reshape(build.cast(result, op.dtype), op.shape)


def _argmax(op: ttir.Argmax) -> Tensor:
    """The first largest value lies in the first group that has it."""
    rows = build.reshape(op.input, (op.size, -1))
    rows = padded(rows, ceil_div(rows.shape[1], GROUP) * GROUP, -math.inf)
    start = build.multiply(ttir.Argmax(in_groups(ttir.Max, rows, GROUP), (1,)), GROUP)
    within = ttir.Argmax(ttir.Gather(rows, build.add(start, build.iota(GROUP, 1, 2)), 1), (1,))
    return build.reshape(build.add(start, within), op.shape)


def _scanned(columns: Tensor) -> Tensor:
    """The running sums down each column: within groups of rows, and then over the groups."""
    length, count = columns.shape
    if length <= GROUP:
        return ttir.Cumsum(columns, 0)
    groups = ceil_div(length, TILE)
    whole = build.pad(columns, 0, [(0, groups * TILE - length), (0, 0)])
    stacked = build.permute(build.reshape(whole, (groups, TILE, count)), (1, 0, 2))
    sums = build.reshape(ttir.Cumsum(build.reshape(stacked, (TILE, 1, groups, count)), 0), stacked.shape)
    totals = _scanned(build.reshape(build.slice_along(sums, 0, TILE - 1), (groups, count)))
    sums = build.add(sums, build.pad(totals, 0, [(1, -1), (0, 0)]))
    return build.slice_along(build.reshape(build.permute(sums, (1, 0, 2)), whole.shape), 0, 0, length)


def _cumsum(context: PassContext, op: ttir.Cumsum) -> Tensor | None:
    dimension = op.dimension % op.rank
    length, is_first = op.shape[dimension], math.prod(op.shape[:dimension]) == 1
    is_tall = is_first and length >= MIN_SCAN_LENGTH and _are_few(context, op.size // length)
    if not is_tall and not _is_long(context, op, dimension, MIN_SCAN_LENGTH):
        return None
    x = build.cast(op.input, "float32") if op.dtype == "bfloat16" else op.input
    if is_tall:
        sums = _scanned(build.reshape(x, (length, -1)))
    else:
        sums = build.swap_last(_scanned(build.swap_last(as_rows(x, dimension))))
    return build.reshape(build.cast(sums, op.dtype), op.shape)


def share_row(context: PassContext, op: ttir.Reduction | ttir.AlongDimension) -> Tensor | None:
    match op:
        case ttir.Cumsum(x) if x.dtype in (*NATIVE_FLOATS, "int32"):
            return _cumsum(context, op)
        case _ if op.operands[0].dtype not in NATIVE_FLOATS:
            return None
        case ttir.Softmax(x, dimension) | ttir.LogSoftmax(x, dimension) if _is_long(context, x, dimension):
            return _softmax(op)
        case ttir.Argmax(x, [dimension]):
            is_worth_it = (
                op.size >= FEW_ROWS and x.size >= 1 << 20 and (context.assumes_finite or x.dtype == "bfloat16")
            )
            return _argmax(op) if is_worth_it and _is_long(context, x, dimension) else None
        case ttir.Reduction(x, [dimension]) if _is_long(context, x, dimension) and x.rank > 1:
            return _reduction(context, op)
    return None


def _picked(x: Tensor, index: Tensor) -> Tensor:
    last, length = x.rank - 1, x.shape[-1]
    if length <= MAX_GATHERED_ROW or index.shape[-1] > length // TILE:
        return ttir.Gather(x, index, last)
    half = ceil_div(length, 2 * TILE) * TILE
    low = _picked(build.slice_along(x, last, 0, half), build.minimum(index, half - 1))
    high = _picked(build.slice_along(x, last, half), build.maximum(build.subtract(index, half), 0))
    return build.where(
        build.broadcast(build.less(index, half), shapes.resized(x.shape, last, index.shape[-1])), low, high
    )


def gather_from_long_row(context: PassContext, op: ttir.Gather) -> Tensor | None:
    """The lowering takes such rows out of their tiles, which would make an infinity of a bfloat16 NaN."""
    x = op.input
    if op.dim % op.rank != op.rank - 1 or x.shape[-1] <= GATHER_ROW_TILES * TILE:
        return None
    if x.dtype == "bfloat16" and not context.assumes_finite:
        return build.cast(_picked(build.cast(x, "float32"), op.index), x.dtype)
    return _picked(x, op.index) if x.shape[-1] > MAX_GATHERED_ROW else None
