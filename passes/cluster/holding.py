"""Which broadcast tiles an elementwise kernel keeps while it works on several, in place of spreading them for each.

A core takes *runs* of whole rows of tiles. A row vector, such as a norm's gain, then serves a whole run, and a column
vector a whole row.
"""

import math
from typing import NamedTuple

from ttc.hardware.costs.constants import FITTED
from ttc.hardware.kernels import ir
from ttc.hardware.kernels.streams import Stream
from ttc.hardware.targets import Chip
from ttc.hardware.tensors import TILE_BYTES, ceil_div
from ttc.passes.cluster.plumbing import Tensors

L1_SHARE = 0.2
LEAST_GAIN = 1.25
MAX_ROWS = 256
_TILE_CYCLES = 600  # about what streaming one tile through a short formula takes


class Holding(NamedTuple):
    """Leaves go by their numbers in the stream."""

    rows: int  # of tiles, in a run
    columns: int
    for_a_run: dict[int, int]  # with the count of its tiles
    for_a_row: list[int]


def _rows_served(shape: tuple[int, ...], extent: tuple[int, ...]) -> int:
    """How many rows of tiles in turn take the same tiles of a row vector."""
    rows = 1
    for count, own in zip(ir.tile_counts(shape)[-2::-1], extent[-2::-1]):
        if own > 1:
            break
        rows *= count
    return rows


def choose_holding(stream: Stream, inputs: Tensors, chip: Chip) -> Holding | None:
    """None where tile by tile is about as fast."""
    *leading, columns = ir.tile_counts(stream.shape)
    all_rows = common = math.prod(leading)
    for_a_run, for_a_row, spreads, size = dict[int, int](), list[int](), dict[int, int](), 0
    for number, term in enumerate(stream.terms):
        if term.name == "tensor":
            tensor, shape, _, _, extent = term.detail
            spreads[number] = (extent[-1] < shape[-1]) + (extent[-2] < shape[-2])
            if extent[-2] < shape[-2]:
                for_a_run[number] = columns if extent[-1] > 1 else 1
                common = math.gcd(common, _rows_served(shape, extent))
                size += for_a_run[number] * TILE_BYTES[inputs[tensor].dtype]
            elif spreads[number]:
                for_a_row.append(number)
    if not any(spreads.values()) or size > L1_SHARE * chip.l1_usable_bytes:
        return None

    def cycles(rows: int) -> float:
        once = sum(spreads[number] * count for number, count in for_a_run.items()) * FITTED.broadcast_cycles
        each_row = len(for_a_row) * FITTED.broadcast_cycles + columns * _TILE_CYCLES
        return ceil_div(all_rows // rows, chip.cores) * (once + rows * each_row)

    rows = min((rows for rows in range(1, min(common, MAX_ROWS) + 1) if common % rows == 0), key=cycles)
    plain = ceil_div(all_rows * columns, chip.cores) * (_TILE_CYCLES + sum(spreads.values()) * FITTED.broadcast_cycles)
    return Holding(rows, columns, for_a_run, for_a_row) if LEAST_GAIN * cycles(rows) < plain else None
