"""Figures, tensors and tables as people read them."""

from collections.abc import Iterable, Sequence

from ttc.hardware.tensors import TensorSpec

_BYTES = {"B": 1, "KB": 10**3, "MB": 10**6, "GB": 10**9, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
_BOUNDS = {"dram": "DRAM", "noc": "NoC"}


def bound_name(bound: str) -> str:
    return _BOUNDS.get(bound, bound)


def size_text(count: float, unit: str = "") -> str:
    """To four digits, by default in the largest decimal unit that the count fills."""
    unit = unit or next((name for name in ("GB", "MB", "KB") if count >= _BYTES[name]), "B")
    amount = count / _BYTES[unit]
    return f"{amount:.4g} {unit}" if amount < 1000 else f"{amount:,.0f} {unit}"


def time_text(us: float, unit: str = "us") -> str:
    return f"{us:.1f} us" if unit == "us" else f"{us / 1000:.2f} ms"


def printable(text: str) -> str:
    """A name must not move the cursor or start a line."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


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
