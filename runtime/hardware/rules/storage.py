"""Which tensors can exist on the device, and which results lie in an operand's storage."""

from collections.abc import Sequence

from ttc.runtime.dtypes import BLOCK_FLOATS
from ttc.runtime.hardware.rules.registry import describe, refusal, tensors_of
from ttc.runtime.hardware.targets import TILE, Chip
from ttc.runtime.hardware.tensors import TILE_BYTES, TensorSpec, ceil_div, is_view, matrix
from ttc.runtime.program import Operation

# These return their operand where the result would have its type.
_IDLE_WHEN_SAME = ("ttnn.to_memory_config", "ttnn.to_layout", "ttnn.slice", "ttnn.repeat", "ttnn.pad", "ttnn.concat")


def shares_storage(op: Operation) -> bool:
    """Whether the op's result lies in the storage of its first operand."""
    if op.name == "ttnn.reshape":
        return is_view(op.inputs[0].spec, op.result.shape)
    if op.name == "ttnn.permute":
        return op.inputs[0].spec == op.result and moves_nothing(op.result, op.attributes["dims"])
    if op.name == "ttnn.slice" and any(step != 1 for step in op.attributes["slice_step"]):
        return False
    if op.name in _IDLE_WHEN_SAME:
        return op.inputs[0].spec == op.result
    return op.name in ("ttnn.experimental.paged_update_cache", "ttnn.point_to_point")


def overwritten(op: Operation) -> dict[int, int]:
    """For each result that a kernel writes over one of its inputs, the position of that input."""
    return {result: given for result, given in enumerate(op.attributes.get("overwrites", ())) if given >= 0}


def moves_nothing(source: TensorSpec, dims: Sequence[int]) -> bool:
    """Whether ttnn sees that a permutation moves only dimensions of size 1, and none that lie within a page."""
    moved = [dim for position, dim in enumerate(dims) if dim != position]
    first_in_page = len(dims) - (2 if source.layout == "tile" else len(moved) > 2 or len(dims) > 4)
    return all(source.shape[dim] == 1 and dim < first_in_page for dim in moved)


def check_specs(op: Operation, chip: Chip) -> None:
    for spec in tensors_of(op):
        if spec.on_device and (fault := _fault(spec, chip)):
            raise refusal(op, f"cannot have {describe(spec)}: {fault}")


def _fault(spec: TensorSpec, chip: Chip) -> str:
    if spec.dtype not in TILE_BYTES:
        return "the device has no such format"
    if spec.layout != "tile" and spec.dtype in BLOCK_FLOATS:
        return "block floats exist only in tiles"
    return _sharding_fault(spec, chip) if spec.memory.is_sharded else ""


def _sharding_fault(spec: TensorSpec, chip: Chip) -> str:
    buffer, sharding, (columns, rows), cores, shard = spec.memory
    most_columns, most_rows = chip.grid if buffer == "l1" else (chip.dram_banks, 1)
    if columns > most_columns or rows > most_rows or not 0 < cores <= columns * rows:
        return f"{cores} cores of a {columns}x{rows} grid are not within the chip's {most_columns}x{most_rows}"
    step = TILE if spec.layout == "tile" else 1
    if min(shard) <= 0 or shard[0] % step or shard[1] % step:
        return f"its {shard[0]}x{shard[1]} shards are not whole pages"
    if spec.layout != "tile" and len(spec.shape) < 2 and shard[0] != 1:
        return "the shards of one row are one row high"
    height, width = matrix(spec)
    down, across = ceil_div(height, shard[0]), ceil_div(width, shard[1])
    covers = {
        "height": shard[1] == width and down <= cores,
        "width": shard[0] == height and across <= cores,
        "block": down <= rows and across <= columns and cores == columns * rows,
    }
    return "" if covers.get(sharding) else f"{cores} shards of {shard[0]}x{shard[1]} do not cover {height}x{width}"
