"""Figures, tensors and tables as people read them."""

from collections.abc import Iterable, Sequence

from ttc.runtime.hardware.tensors import TensorSpec

_BOUNDS = {"dram": "DRAM", "noc": "NoC"}


def bound_name(bound: str) -> str:
    return _BOUNDS.get(bound, bound)


def size_text(count: float) -> str:
    for unit in ("B", "KB", "MB"):
        if count < 1000:
            return f"{count:.4g} {unit}"
        count /= 1000
    return f"{count:.4g} GB"


def placement_text(spec: TensorSpec) -> str:
    """Such as "tile, L1, block-sharded 64x32 on 16 cores"."""
    memory = spec.memory
    if not spec.on_device:
        return "host"
    text = f"{spec.layout}, {memory.buffer if memory.buffer == 'staged' else memory.buffer.upper()}"
    if memory.is_sharded:
        holders = "cores" if memory.buffer == "l1" else "banks"
        text += f", {memory.sharding}-sharded {memory.shard[0]}x{memory.shard[1]} on {memory.cores} {holders}"
    return text


def table_lines(rows: Iterable[Sequence[object]], alignments: str = "") -> list[str]:
    """`alignments` has "<" or ">" for each column; by default all are flush left."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    specs = [f"{side}{width}" for side, width in zip(alignments or "<" * len(widths), widths)]
    return ["  ".join(map(format, row, specs)).rstrip() for row in cells]
