"""Holds the tensors that ttnn returns to the specs in the binary."""

from typing import Any

import ttnn

from ttc.hardware.errors import DeviceError
from ttc.hardware.tensors import Memory, TensorSpec, ceil_div


def check_result(op_name: str, tensor: Any, expected: TensorSpec) -> None:
    compared = {
        "shape": (list(tensor.shape), list(expected.shape)),
        "dtype": (tensor.dtype.name.lower(), expected.dtype),
        "layout": (tensor.layout.name.lower(), expected.layout),
        "memory": (_describe(_memory_of(tensor)), _describe(_trimmed(expected.memory))),
    }
    if wrong := [
        f"{what} {real} instead of {planned}" for what, (real, planned) in compared.items() if real != planned
    ]:
        raise DeviceError(
            f"{op_name} gave a result with {' and '.join(wrong)}",
            remedy="The compiler's model of this op is wrong. A lower optimization level may avoid it.",
        )


def spec_of(tensor: Any) -> TensorSpec:
    return TensorSpec(tuple(tensor.shape), tensor.dtype.name.lower(), tensor.layout.name.lower(), _memory_of(tensor))


def _memory_of(tensor: Any) -> Memory:
    config = tensor.memory_config()
    buffer, shards = config.buffer_type.name.lower(), config.shard_spec
    sharding = config.memory_layout.name.lower().removesuffix("_sharded")
    if not config.is_sharded() or shards is None:
        return Memory(buffer, sharding)
    corner, count = shards.grid.bounding_box().end, shards.grid.num_cores()
    columns = corner.x + 1
    if not all(shards.grid.contains(ttnn.CoreCoord(core % columns, core // columns)) for core in range(count)):
        sharding = f"scattered {sharding}"
    if shards.orientation != ttnn.ShardOrientation.ROW_MAJOR:
        sharding = f"column-major {sharding}"
    return Memory(buffer, sharding, (columns, corner.y + 1), count, tuple(shards.shape))


def _trimmed(memory: Memory) -> Memory:
    """With the smallest rectangle that holds the same cores."""
    if not memory.is_sharded:
        return memory
    columns = min(memory.grid[0], memory.cores)
    return memory._replace(grid=(columns, ceil_div(memory.cores, columns)))


def _describe(memory: Memory) -> str:
    if not memory.is_sharded:
        return f"{memory.buffer} (interleaved)"
    (columns, rows), (height, width) = memory.grid, memory.shard
    return f"{memory.buffer} ({memory.sharding} shards of {height}x{width} on {memory.cores} of {columns}x{rows} cores)"
