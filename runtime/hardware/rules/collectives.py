"""Calls across chips, on whole tiles of rank 4. ttnn has slower routes for other forms, which ttc builds itself."""

from collections.abc import Iterable

from ttc.runtime.hardware.rules.footprint import BOOKKEEPING_BYTES, WORD_TILE, Footprint, resized
from ttc.runtime.hardware.rules.registry import FLOATS, PLAIN_FORMATS, Scratch, require, require_plain, rule, tensors_of
from ttc.runtime.hardware.targets import TILE, Chip
from ttc.runtime.hardware.tensors import DRAM, Shape, TensorSpec, ceil_div
from ttc.runtime.program import Operation

ALL_TO_ALL = "ttnn.experimental.all_to_all_async_generic"
POINT_TO_POINT = "ttnn.point_to_point"
RANK = 4
PACKET_BYTES = 12 * WORD_TILE  # a few packets on their way to a link
SUMMING_BYTES = 48 * WORD_TILE  # a batch of tiles each: own, received, summed and leaving
SENDING_TEMPORARY = TensorSpec((TILE, TILE * 32), "float32", "tile", DRAM)  # 128 KiB, whatever is sent

# These put semaphores among the tensors of L1, where they stay for as long as ttnn caches the call's program.
SEMAPHORES = {"ttnn.all_reduce": 4, POINT_TO_POINT: 1}


def cuts_between_tiles(part: Shape, dim: int) -> bool:
    """Whether parts of this shape lie side by side along `dim` with no padding between them."""
    return dim < len(part) - 2 or part[dim] % TILE == 0


def scatter_dim(shape: Shape, chips: int) -> int | None:
    """Where all_reduce splits its tensor to scatter and gather it; None where it gathers every copy and sums those."""
    in_tiles = (*shape[:-2], *(ceil_div(size, TILE) for size in shape[-2:]))
    dim = next((dim for dim in reversed(range(len(shape))) if in_tiles[dim] % chips == 0), None)
    return dim if dim is not None and cuts_between_tiles(shape, dim) else None


def semaphore_bytes(ops: Iterable[Operation], chip: Chip) -> int:
    """What a program's calls keep at the top of each core's L1. Equal calls share theirs."""
    calls = {(op.name, repr(op.attributes), op.result) for op in ops if op.name in SEMAPHORES}
    return sum(SEMAPHORES[name] for name, *_ in calls) * chip.dram_alignment


def _source(op: Operation, formats: tuple[str, ...]) -> TensorSpec:
    source = require_plain(op, formats, "tile")
    require(op, len(source.shape) == RANK, f"needs a tensor of rank {RANK}")
    if op.name in SEMAPHORES:
        require(
            op, all(spec.memory == DRAM for spec in tensors_of(op)), "needs DRAM, as its semaphores outlive it in L1"
        )
    if op.name != POINT_TO_POINT:
        is_group = op.attributes["cluster_axis"] in (0, 1) and op.attributes["group_size"] > 1
        require(op, is_group, "needs several chips along axis 0 or 1 of the mesh")
    return source


def _require_whole_tiles(op: Operation, part: TensorSpec, dim: int) -> None:
    require(op, 0 <= dim < RANK and cuts_between_tiles(part.shape, dim), f"needs parts of whole tiles along {dim}")


@rule("ttnn.all_gather")
def all_gather(op: Operation, chip: Chip) -> Scratch:
    _require_whole_tiles(op, _source(op, PLAIN_FORMATS), op.attributes["dim"])
    return Scratch(PACKET_BYTES)


@rule("ttnn.mesh_partition")
def mesh_partition(op: Operation, chip: Chip) -> Scratch:
    _source(op, PLAIN_FORMATS)
    _require_whole_tiles(op, op.result, op.attributes["dim"])
    return Scratch(2 * WORD_TILE + BOOKKEEPING_BYTES)


@rule("ttnn.reduce_scatter")
def reduce_scatter(op: Operation, chip: Chip) -> Scratch:
    source, call = _source(op, FLOATS), Footprint(chip)
    _require_whole_tiles(op, op.result, op.attributes["dim"])
    require(op, op.attributes.get("use_l1_small_for_semaphores"), "must keep its semaphores out of the tensors' L1")
    call.buffers(SUMMING_BYTES)
    call.keep(_copies(source, 2))  # the sums that travel in each direction
    return call.scratch()


@rule("ttnn.all_reduce")
def all_reduce(op: Operation, chip: Chip) -> Scratch:
    source, chips, call = _source(op, FLOATS), op.attributes["group_size"], Footprint(chip)
    call.buffers(SUMMING_BYTES)
    if scatter_dim(source.shape, chips) is not None:
        call.keep(_copies(source, 3))  # as reduce_scatter, and the scattered sum
        return call.scratch()
    call.keep_all([_copies(source, chips)] * 2)  # as they arrive, and joined
    if source.dtype == "float32":  # summed along the rows of tiles, each padded
        batch, channels, height, width = source.shape
        call.keep(_copies(source, chips))
        call.keep_all([source._replace(shape=(batch * channels * height, rows, width)) for rows in (chips, 1)])
    return call.scratch()


@rule(ALL_TO_ALL)
def all_to_all(op: Operation, chip: Chip) -> Scratch:
    joined, split = op.attributes["in_dim"], op.attributes["out_dim"]
    _require_whole_tiles(op, _source(op, PLAIN_FORMATS), joined)
    _require_whole_tiles(op, op.result, split)
    require(op, joined != split, "needs two different dimensions")
    return Scratch(PACKET_BYTES)


@rule(POINT_TO_POINT)
def point_to_point(op: Operation, chip: Chip) -> Scratch:
    source, call = _source(op, PLAIN_FORMATS), Footprint(chip)
    require(op, op.operand("input_tensor") == source, "needs two tensors of one type")
    ends = zip(op.attributes["sender_coord"], op.attributes["receiver_coord"])
    require(op, any(one == other for one, other in ends), "needs chips in one row or one column of the mesh")
    call.buffers(PACKET_BYTES)
    call.keep(_copies(source, 2))  # the packets as they arrive, the last one padded
    call.keep(SENDING_TEMPORARY)
    return call.scratch()


def _copies(spec: TensorSpec, count: int) -> TensorSpec:
    return spec._replace(shape=resized(spec.shape, 0, spec.shape[0] * count), memory=DRAM)
