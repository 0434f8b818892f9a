"""Reductions, scans and sorting. Each kernel works along one fixed dimension, to which others are permuted."""

from ttc.runtime.hardware.rules.footprint import (
    BOOKKEEPING_BYTES,
    WORD_TILE,
    Footprint,
    resized,
    row_bytes,
    row_tiles,
    swapped,
    width_of,
)
from ttc.runtime.hardware.rules.registry import (
    FLOATS,
    Scratch,
    require,
    require_formats,
    require_interleaved,
    require_layout,
    require_plain,
    rule,
)
from ttc.runtime.hardware.targets import TILE, Chip
from ttc.runtime.hardware.tensors import TensorSpec, ceil_div
from ttc.runtime.program import Operation

REDUCE_BYTES = 20 * WORD_TILE  # a batch of 16 operand tiles, the scaler and the result
TILE_SUM_RANK = 8
SORT_ONE_CORE_TILES = 64
SORT_CORE_TILES = 128  # the most of a longer row that one core holds; beyond that, it is streamed
ARGMAX_CORE_BYTES = 64  # each core's best value and index


@rule("ttnn.sum", "ttnn.mean", "ttnn.max", "ttnn.min")
def reduction(op: Operation, chip: Chip) -> Scratch:
    source = require_plain(op, FLOATS if op.name == "ttnn.mean" else (*FLOATS, "int32"), "tile")
    result, rank, call = op.result, len(source.shape), Footprint(chip)
    require(op, rank and op.attributes["dim"], "needs a dimension to reduce")
    dims = sorted({dim % rank for dim in op.attributes["dim"]}, reverse=True)
    call.buffers(REDUCE_BYTES)
    # A sum of bfloat16 adds whole tiles along the leading dimensions, first, and may keep float32 in between.
    adds_tiles = op.name == "ttnn.sum" and source.dtype == "bfloat16"
    if adds_tiles:
        require(op, rank <= TILE_SUM_RANK, f"takes bfloat16 up to rank {TILE_SUM_RANK}")
        dims.sort(key=lambda dim: dim >= rank - 2)
    step = source._replace(dtype="float32" if len(dims) > 1 else source.dtype, memory=result.memory)
    for dim in dims:
        step_in = step
        if dim < rank - 2 and not adds_tiles:
            turned = call.keep(step._replace(shape=swapped(step.shape, dim, -2)), source)
            call.keep(turned._replace(shape=resized(turned.shape, rank - 2, 1)))
            step_in = turned
        if op.name == "ttnn.min" and dim != rank - 1:  # the maximum of the negated, in buffers or in a tensor
            call.buffers(2 * REDUCE_BYTES)
            call.keep(step_in, source)
        step = call.keep(step._replace(shape=resized(step.shape, dim, 1)))
        if dim == rank - 2 or (adds_tiles and dim < rank - 2):
            call.keep(step._replace(dtype="float32"))  # partial results, or those before their padding is cut
    call.reshape(step, result.shape)
    return call.scratch()


@rule("ttnn.argmax")
def argmax(op: Operation, chip: Chip) -> Scratch:
    source, result, call = op.operand("input_tensor"), op.result, Footprint(chip)
    require(op, source.shape, "needs a dimension to reduce")
    rank = len(source.shape)
    dim = op.attributes["dim"] % rank
    by_rows = source.layout != "tile" and dim == rank - 1
    require_formats(op, (*FLOATS, "int32") if by_rows else FLOATS, source)
    require_formats(op, ("uint32",), result)
    require_layout(op, "row_major", result)
    require_interleaved(op, source, result)
    if by_rows:
        shares = 2 * (row_bytes(source, chip) // chip.cores + BOOKKEEPING_BYTES)
        partials = min(chip.cores, ceil_div(width_of(source), 8)) * max(2 * row_bytes(result, chip), ARGMAX_CORE_BYTES)
        return Scratch(shares + partials + row_bytes(result, chip))
    if source.layout != "tile":
        call.keep(call.tilize(source))
    call.buffers(4 * WORD_TILE + row_bytes(result, chip))
    if dim < rank - 2:
        call.untilize(call.keep(result._replace(shape=resized(source.shape, dim, 1), layout="tile"), source))
        call.keep(result, source)
    return call.scratch()


@rule("ttnn.cumsum")
def cumsum(op: Operation, chip: Chip) -> Scratch:
    source, call = require_plain(op, (*FLOATS, "int32", "uint32"), "tile"), Footprint(chip)
    require(op, source.shape, "needs a dimension to sum along")
    rank = len(source.shape)
    dim = op.attributes["dim"] % rank
    call.buffers(10 * WORD_TILE)
    if rank - dim < 4 and (source.dtype, dim) != ("bfloat16", rank - 1):
        shape = (1,) * (4 - rank) + source.shape
        turned = source._replace(shape=swapped(shape, 0, dim - rank))
        call.keep_all([turned, turned], op.result)
    return call.scratch()


@rule("ttnn.sort")
def sort(op: Operation, chip: Chip) -> Scratch:
    source, call = require_plain(op, ("float32",), "tile"), Footprint(chip)
    values, positions = (value.spec for value in op.results)
    require(op, positions == values._replace(dtype="uint32"), "gives uint32 positions in the memory of its values")
    require(op, source.shape, "needs a dimension to sort along")
    dim = op.attributes["dim"] % len(source.shape)
    if dim != len(source.shape) - 1:
        require(op, values.memory == source.memory, "ignores memory_config, unless along the last dimension")
    rows = call.to_last(source, dim)
    padded = _padded_to_power_of_two(rows)
    call.keep_all([padded] * 3 + [rows] * 2, values)
    tiles = row_tiles(padded)
    if tiles > SORT_ONE_CORE_TILES:
        tiles = min(SORT_CORE_TILES, max(2, ceil_div(tiles, 1 << chip.cores.bit_length() - 1)))
    call.buffers((2 * tiles + 18) * WORD_TILE)
    return call.scratch()


def _padded_to_power_of_two(spec: TensorSpec) -> TensorSpec:
    return spec._replace(shape=(*spec.shape[:-1], max(2 * TILE, 1 << (width_of(spec) - 1).bit_length())))
