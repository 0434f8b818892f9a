"""A kernel of our own: what each of its ops costs, times the turns of the loops around it."""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ttc.hardware.costs.constants import FIDELITY_PASSES, TILE_PRODUCT_CYCLES, TILE_PRODUCT_FLOPS
from ttc.hardware.costs.cost import Cost
from ttc.hardware.costs.kernel import Kernel, Machine
from ttc.hardware.kernels import ir
from ttc.hardware.kernels.ops import ARITHMETIC, LOOP
from ttc.hardware.kernels.tile_math import TILE_OPS
from ttc.hardware.tensors import TILE_BYTES, TensorSpec

_VECTOR_INSTRUCTIONS = {name: op.instructions for name, op in TILE_OPS.items()} | {
    "fill_tile": 1,
    "sfpu_add_bcast_col": 6,
    **dict.fromkeys(("iota_tile", "sfpu_reduce_row_sum", "sfpu_reduce_row_max"), 16),
}
_PASSES = FIDELITY_PASSES["HiFi4"]


@functools.lru_cache(maxsize=1024)
def _tally(kernel: ir.Kernel) -> tuple[Counter[Any], Counter[Any], int]:
    """How often the first core, which is the busiest, runs each op; how often all do; and its outer loop's turns."""
    first: Counter[Any] = Counter()
    everywhere: Counter[Any] = Counter()
    turns = [1]

    def count(body: Sequence[ir.Instruction], values: dict[str, int], mine: int, total: float) -> None:
        shared = {}
        for each in body:
            operands = [values.get(operand, 0) if isinstance(operand, str) else operand for operand in each.operands]
            if each.name in ARITHMETIC:
                values[each.result] = ARITHMETIC[each.name](*operands) if operands[1] else operands[0]
            elif each.name == "work_end":
                values[each.result], shared[each.result] = ir.work_bound(1, kernel.cores, operands[0]), operands[0]
            elif each.name == LOOP:
                trips = len(range(operands[0], operands[1], max(operands[2], 1)))
                average = shared[each.operands[1]] / kernel.cores if each.operands[1] in shared else trips
                turns.append(mine * trips)
                count(each.body, values | {each.result: operands[0]}, mine * trips, total * average)
            else:
                key = (each.name, operands[1]) if each.name.startswith("noc") and operands else each.name
                first[key] += mine
                everywhere[key] += round(total)

    for body in kernel.threads:
        count(body, {}, 1, kernel.cores)
    return first, everywhere, max(turns)


def estimate(program: ir.Kernel, specs: Sequence[TensorSpec], machine: Machine) -> Cost:
    """`specs` say where the kernel's inputs and outputs lie."""
    constants, inputs = machine.constants, len(program.inputs)
    first, everywhere, turns = _tally(program)
    kernel = Kernel(machine, turns * program.cores, cores=program.cores)
    reads = sum(first["noc_async_read_tile", index] for index in range(inputs))
    together = max(1, round(reads / max(1, first["noc_async_read_barrier"])))
    for index, spec in enumerate(specs):
        for name, move in ("noc_async_read_tile", kernel.read), ("noc_async_write_tile", kernel.write):
            if tiles := everywhere[name, index]:
                kernel.share = first[name, index] / tiles
                move(spec, (tiles, TILE_BYTES[spec.dtype]), together if "read" in name else 1)
    kernel.reader += (first["spread_first_row"] + first["spread_first_column"]) * constants.broadcast_cycles
    kernel.compute = (
        machine.vector_cycles(sum(first[name] * count for name, count in _VECTOR_INSTRUCTIONS.items()))
        + (first["copy_tile"] + first["pack_tile"]) * constants.vector_tile_cycles / 2
        + first["matmul_tiles"] * TILE_PRODUCT_CYCLES * _PASSES
    )
    products = everywhere["matmul_tiles"] * TILE_PRODUCT_FLOPS
    return kernel.finish(products or specs[inputs].size, machine.peak_ns(products, _PASSES))
