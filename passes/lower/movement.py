"""Ops that move elements."""

import itertools
import math
from typing import Any

from ttc.dialects import ttir, ttnn
from ttc.dialects.kit import Tensor
from ttc.hardware import dtypes, shapes
from ttc.hardware.errors import DeviceError
from ttc.hardware.ops.indexing import GATHER_ROW_INDICES
from ttc.hardware.targets import FACE, TILE
from ttc.hardware.tensors import Shape, ceil_div
from ttc.passes.lower.forms import Forms, convert, has_few_heads, lowers, number_for, padded_size
from ttc.passes.views import View

MAX_EMBEDDING_WIDTH = 16384  # ttnn.embedding buffers whole rows in L1
MAX_ROW_COPIES = 8  # up to here, three quarters of a tile would be padding
MIN_POSITIONS_A_COPY = 512  # fewer do not pay for copying the table


def _as_is(forms: Forms, x: Tensor) -> Tensor:
    return forms.tiled(x, x.shape, forms.format_of(x))


def _is_accepted(forms: Forms, call: Any) -> bool:
    try:
        call.record().scratch(forms.context.chip)
    except DeviceError:
        return False
    return True


def _turned(values: Shape, absent: int) -> Shape:
    """The last two change places. A vector is first a matrix of one row, for which `absent` stands."""
    *leading, rows, columns = values if len(values) > 1 else (absent, *values)
    return (*leading, columns, rows)


def _transposed(x: Tensor) -> Tensor:
    """Many calls hold a whole row in L1. Where one is too long for that, they work on the transpose."""
    x = x if x.rank > 1 else ttnn.Reshape(x, (1, *x.shape))
    return ttnn.Permute(x, _turned(tuple(range(x.rank)), 0))


def _turned_back(x: Tensor, shape: Shape) -> Tensor:
    return convert(_transposed(x), x.spec._replace(shape=shape))


def repeat_to(tensor: Tensor, shape: Shape) -> Tensor:
    return (
        tensor if tensor.shape == shape else ttnn.Repeat(tensor, tuple(n // own for n, own in zip(shape, tensor.shape)))
    )


def _as_upsampling(op: ttir.Broadcast) -> tuple[Shape, Shape] | None:
    """An image and its scale, where a few copies of each of many rows would each be padded to a tile's 32."""
    *sizes, (channels, width) = list(zip(op.input.shape, op.shape)) or [(1, 1)]
    is_wasteful = sizes and sizes[-1][0] == 1 < sizes[-1][1] <= MAX_ROW_COPIES
    if not is_wasteful or channels != width or channels < FACE or op.input.size < TILE * channels:
        return None
    runs = itertools.groupby((pair for pair in sizes if pair[1] > 1), lambda pair: pair[0] == 1)
    lengths = [math.prod(size for _, size in run) for _, run in runs]  # kept and repeated in turn
    height, down, pixels, across = [1, 1, 1, *lengths][-4:]
    return ((1, height, pixels, channels), (down, across)) if len(lengths) <= 4 else None


@lowers(ttir.Broadcast)
def broadcast(forms: Forms, op: ttir.Broadcast) -> Tensor:
    if found := _as_upsampling(op):
        image = forms.row_major(op.input, found[0], forms.format_of(op.input))
        if _is_accepted(forms, call := ttnn.Upsample(image, found[1])):
            return call
    x = _as_is(forms, op.input)
    call = repeat_to(x, op.shape)
    if call is x or _is_accepted(forms, call):
        return call
    return _turned_back(repeat_to(_transposed(x), _turned(op.shape, 1)), op.shape)


def _lies_side_by_side(forms: Forms, x: Tensor, heads: Shape) -> bool:
    """Whether `x`, seen as [batch, positions, heads, size], has a few heads that lie in one row."""
    held = has_few_heads(x.spec._replace(shape=heads)) and forms.lying(x)
    return bool(held and held.shape[-1:] == (math.prod(heads[2:]),))


def _swap_heads(forms: Forms, op: ttir.Permute) -> Tensor | None:
    """Heads and positions change places, without a tensor whose tiles are mostly padding."""
    x, view = op.input, View.through(op.input, [op])
    match view and view.runs:
        case [*batches, (heads, step), (positions, _), (size, 1)] if step == size and len(batches) < 2:
            batch = x.size // (heads * positions * size)
        case _:
            return None
    if not view or not view.reads((batch, x.size // batch), (heads, size), (positions, heads * size), (size, 1)):
        return None
    if has_few_heads(op.spec) and op.users == [op.block.terminator] and op.shape == (batch, heads, positions, size):
        joined = ttnn.ConcatenateHeads(forms.tiled(x, (batch, positions, heads, size)))
        return joined if _is_accepted(forms, joined) else None
    if not _lies_side_by_side(forms, x, (batch, positions, heads, size)):
        return None
    rows = forms.tiled(x, (batch, 1, positions, heads * size))
    bounds = (((0, 0, 0, head * size), (*rows.shape[:3], (head + 1) * size)) for head in range(heads))
    return ttnn.Concat(tuple(ttnn.Slice(rows, *each, (1,) * 4) for each in bounds), 1)


@lowers(ttir.Permute)
def permute(forms: Forms, op: ttir.Permute) -> Tensor:
    """Above rank 4, dimensions that stay neighbours move as one, and those of size 1 not at all."""
    x = op.input
    if op.dtype == "bfloat16" and op.size and (swapped := _swap_heads(forms, op)):
        return swapped
    if op.rank <= 4:
        return ttnn.Permute(_as_is(forms, x), op.permutation)
    long = [d for d in range(x.rank) if x.shape[d] != 1]
    order = [long.index(d) for d in op.permutation if d in long]
    heads = [d for position, d in enumerate(order) if position == 0 or order[position - 1] != d - 1]
    sizes: list[int] = []
    for d, dimension in enumerate(long):
        sizes.append(x.shape[dimension] * (1 if d in heads else sizes.pop()))
    return ttnn.Permute(forms.tiled(x, tuple(sizes), forms.format_of(x)), tuple(sorted(heads).index(d) for d in heads))


@lowers(ttir.Slice)
def slice_(forms: Forms, op: ttir.Slice) -> Tensor:
    if op.shape[-2:] == op.input.shape[-2:] and _lies_side_by_side(forms, op.input, op.input.shape):
        rows = forms.tiled(op.input, (*op.input.shape[:-2], math.prod(op.shape[-2:])))
        return ttnn.Slice(rows, op.begins[:-1], (*op.ends[:-2], rows.shape[-1]), op.step[:-1])
    is_cache = forms.is_in_blocks(op.input)  # which is not worth widening whole for a part
    if is_cache and _is_accepted(forms, call := ttnn.Slice(forms.stored(op.input), op.begins, op.ends, op.step)):
        return call
    x = _as_is(forms, op.input)
    if _is_accepted(forms, call := ttnn.Slice(x, op.begins, op.ends, op.step)):
        return call
    bounds = _turned(op.begins, 0), _turned(op.ends, 1), _turned(op.step, 1)
    return _turned_back(ttnn.Slice(_transposed(x), *bounds), op.shape)


def _joined(forms: Forms, parts: tuple[Tensor, ...], dim: int) -> Tensor:
    if _is_accepted(forms, call := ttnn.Concat(parts, dim)):
        return call
    turned_dim = _turned(tuple(range(call.rank)), -1).index(dim)
    return _turned_back(ttnn.Concat(tuple(map(_transposed, parts)), turned_dim), call.shape)


@lowers(ttir.Concat)
def concat(forms: Forms, op: ttir.Concat) -> Tensor:
    device_format = forms.format_of(op.inputs[0])
    return _joined(forms, tuple(forms.tiled(part, part.shape, device_format) for part in op.inputs), op.dim)


@lowers(ttir.Pad)
def pad(forms: Forms, op: ttir.Pad) -> Tensor:
    """ttnn.pad adds only whole tiles, behind a tensor, and takes its value as a float. Else fills are joined on."""
    x = _as_is(forms, op.input)
    value = number_for(op.value, x.dtype)
    adds_tiles = op.rank > 1 and padded_size(op.shape) > padded_size(x.shape)
    if adds_tiles and not any(low for low, _ in op.pairs) and (value == 0 or dtypes.is_float(x.dtype)):
        return ttnn.Pad(x, op.pairs, value)
    for d, (low, high) in enumerate(op.pairs):
        if low or high:
            before, after = (
                [forms.filled(value, shapes.resized(x.shape, d, size), x.dtype)] if size else [] for size in (low, high)
            )
            x = _joined(forms, (*before, x, *after), d)
    return x


def _gather(table: Tensor, dim: int, index: Tensor) -> Tensor:
    return ttnn.Gather(table, dim, repeat_to(index, shapes.resized(table.shape, dim, index.shape[dim])))


def _gather_by_rows(forms: Forms, op: ttir.Gather) -> Tensor | None:
    """A core holds one row. In tiles, it would have 32 long rows stream past it, for each tile of indices."""
    length, count, device_format = op.input.shape[-1], op.shape[-1], forms.format_of(op.input)
    if op.dim % op.rank != op.rank - 1 or length <= GATHER_ROW_INDICES:
        return None
    rows = op.size // count
    table = forms.row_major(op.input, (rows, length), device_format)
    if op.index.shape == op.shape:
        index = forms.tiled(op.index, (rows, count), "uint32")
    else:
        index = repeat_to(forms.tiled(op.index, op.index.shape, "uint32"), op.shape)
        index = convert(index, index.spec._replace(shape=(rows, count)))
    parts = []
    for begin in range(0, count, GATHER_ROW_INDICES):
        end = min(count, begin + GATHER_ROW_INDICES)
        part = index if end - begin == count else ttnn.Slice(index, (0, begin), (rows, end), (1, 1))
        if not _is_accepted(forms, call := ttnn.Gather(table, 1, ttnn.ToLayout(part, "row_major"))):
            return None
        parts.append(ttnn.ToLayout(call, "tile"))
    while len(parts) > 1:
        batches = (parts[first : first + TILE] for first in range(0, len(parts), TILE))
        parts = [_joined(forms, tuple(batch), 1) if len(batch) > 1 else batch[0] for batch in batches]
    return parts[0]


@lowers(ttir.Gather)
def gather(forms: Forms, op: ttir.Gather) -> Tensor:
    if found := _gather_by_rows(forms, op):
        return found
    lifted = int(op.rank == 1)
    table = forms.tiled(op.input, (1,) * lifted + op.input.shape, forms.format_of(op.input))
    return _gather(table, op.dim + lifted, forms.tiled(op.index, (1,) * lifted + op.index.shape, "uint32"))


def _copies_of_table(count: int, rows: int, width: int, cores: int) -> int:
    """A gather has work for one core in each 32 columns. So copies of a small table share out many positions."""
    most = min(cores // ceil_div(width, TILE), count // max(rows, MIN_POSITIONS_A_COPY))
    return next((copies for copies in range(most, 1, -1) if count % (copies * TILE) == 0), 1)


@lowers(ttir.Embedding)
def embedding(forms: Forms, op: ttir.Embedding) -> Tensor:
    if forms.format_of(op.weight) == "bfloat16" and op.weight.shape[1] <= MAX_EMBEDDING_WIDTH:
        positions = forms.row_major(op.input, (1, op.input.size), "uint32")
        return ttnn.Embedding(positions, forms.row_major(op.weight, op.weight.shape))
    rows, width = op.weight.shape
    if (copies := _copies_of_table(op.input.size, rows, width, forms.context.chip.cores)) > 1:
        tables = repeat_to(forms.tiled(op.weight, (1, rows, width), forms.format_of(op.weight)), (copies, rows, width))
        return _gather(tables, 1, forms.tiled(op.input, (copies, op.input.size // copies, 1), "uint32"))
    return _gather(_as_is(forms, op.weight), 0, forms.tiled(op.input, (op.input.size, 1), "uint32"))


@lowers(ttir.Scatter)
def scatter(forms: Forms, op: ttir.Scatter) -> Tensor:
    """Row-major, the one layout in which ttnn scatters every format."""
    index = repeat_to(forms.tiled(op.index), op.updates.shape)
    target, source = (forms.row_major(x, x.shape) for x in (op.input, op.updates))
    call = ttnn.ScatterAdd if op.accumulate else ttnn.Scatter
    return call(target, op.dim, convert(index, index.spec._replace(layout="row_major")), source)
