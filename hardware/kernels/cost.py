"""A kernel of our own: what each of its ops costs, times the turns of the loops around it."""

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ttc.hardware.costs.constants import FIDELITY_PASSES, PACK_BYTES_PER_CYCLE, TILE_PRODUCT_FLOPS
from ttc.hardware.costs.cost import Cost
from ttc.hardware.costs.kernel import Kernel, Machine
from ttc.hardware.costs.products import Arithmetic
from ttc.hardware.kernels import ir
from ttc.hardware.kernels.ops import ARITHMETIC, LOOP, PRODUCTS
from ttc.hardware.kernels.tile_math import TILE_OPS
from ttc.hardware.tensors import TILE_BYTES, TensorSpec

_VECTOR_INSTRUCTIONS = {name: op.instructions for name, op in TILE_OPS.items()} | {
    "fill_tile": 1,
    "sfpu_add_bcast_col": 6,
    **dict.fromkeys(("iota_tile", "sfpu_reduce_row_sum", "sfpu_reduce_row_max"), 16),
}
MATRIX_UNIT = Arithmetic(FIDELITY_PASSES["HiFi4"], wide=True, packer_adds=True)
_READ, _WRITE = "noc_async_read_tile", "noc_async_write_tile"


class _Tally(NamedTuple):
    busiest: Counter[Any]  # for each kind of op, how often the core that has most of it runs it
    everywhere: Counter[Any]
    turns: int  # of the longest loop
    rounds: Counter[str]  # the most that any one op of each name runs on a core


def _kind(kernel: ir.Kernel, op: ir.Instruction) -> Any:
    if op.name.startswith((_READ, _WRITE)):
        return op.name.removesuffix("_at"), op.operands[1]
    if op.name in PRODUCTS:
        subblock = op.attributes[0][:2] if op.attributes else (1, 1)
        return "product", *(kernel.buffers[buffer].dtype for buffer in op.operands[:2]), subblock
    if op.name == "pack_block":
        return op.name, op.attributes[0][0] * op.attributes[0][1]
    if op.name == "noc_async_multicast":
        return op.name, op.operands[1] * TILE_BYTES[kernel.buffers[op.operands[0]].dtype]
    return op.name.removesuffix("_at")


@functools.lru_cache(maxsize=1024)
def _tally(kernel: ir.Kernel) -> _Tally:
    """Integers are arrays over the cores, and over the turns of those loops whose counters steer other loops."""
    counts: dict[Any, Any] = defaultdict(int)
    rounds, turns = Counter[str](), [1]

    def count(body: Sequence[ir.Instruction], values: dict[str, Any], cores: np.ndarray, weights: np.ndarray) -> None:
        runs, kinds = np.bincount(cores, weights, kernel.cores), Counter[Any]()
        turns.append(most := int(runs.max()))
        # A tile that is only transposed never comes to the vector unit. It is priced as in ttnn's own transposition.
        if [each.name for each in body if each.of_kind("do")] == ["transpose_tile", "pack_tile_at"]:
            counts["tile_pass"] = counts["tile_pass"] + runs
            return
        for each in body:
            if each.name != LOOP and each.result not in steering:
                kinds[_kind(kernel, each)] += 1
                rounds[each.name] = max(rounds[each.name], most)
                continue
            operands = [values.get(operand, 0) if isinstance(operand, str) else operand for operand in each.operands]
            if each.name in ARITHMETIC:
                divisor = np.maximum(operands[1], 1) if each.name.endswith("ui") else operands[1]
                values[each.result] = ARITHMETIC[each.name](operands[0], divisor)
            elif each.name in ("work_begin", "work_end"):
                core, (share, more) = cores + (each.name == "work_end"), divmod(operands[0], kernel.cores)
                values[each.result] = core * share + np.minimum(core, more)
            elif each.name == "core_index":
                values[each.result] = cores
            elif each.name == LOOP:
                start, stop, step = np.broadcast_arrays(*operands, cores)[:3]
                trips = np.maximum(0, -((start - stop) // np.maximum(step, 1)))
                if each.result not in steering:
                    count(each.body, dict(values), cores, weights * trips)
                    continue
                rows = np.repeat(np.arange(len(cores)), trips)
                turn = np.arange(len(rows)) - (np.cumsum(trips) - trips)[rows]
                spread = {name: value[rows] if np.ndim(value) else value for name, value in values.items()}
                count(each.body, spread | {each.result: start[rows] + turn * step[rows]}, cores[rows], weights[rows])
        for kind, times in kinds.items():
            counts[kind] = counts[kind] + runs * times

    for body in kernel.threads:
        steering = ir.steering_values(body)
        count(body, {}, np.arange(kernel.cores), np.ones(kernel.cores))
    busiest, everywhere = (Counter({kind: int(fold(n)) for kind, n in counts.items()}) for fold in (np.max, np.sum))
    return _Tally(busiest, everywhere, max(turns), rounds)


def estimate(program: ir.Kernel, specs: Sequence[TensorSpec], machine: Machine) -> Cost:
    """`specs` say where the kernel's inputs and outputs lie."""
    constants, inputs = machine.constants, len(program.inputs)
    first, everywhere, turns, rounds = _tally(program)
    steps = rounds["noc_async_read_barrier"] if program.work else turns
    kernel = Kernel(machine, steps * program.cores, cores=program.cores)
    for index, spec in enumerate(specs):
        for name, move, barrier in (_READ, kernel.read, "read"), (_WRITE, kernel.write, "write"):
            if tiles := everywhere[name, index]:
                moved = sum(first[name, other] for other in range(len(specs)))
                is_grouped = name == _READ or program.work
                together = round(moved / max(1, first[f"noc_async_{barrier}_barrier"])) if is_grouped else 1
                kernel.share = first[name, index] / tiles
                move(spec, (tiles, TILE_BYTES[spec.dtype]), max(1, together))
    kernel.reader += (first["spread_first_row"] + first["spread_first_column"]) * constants.broadcast_cycles
    kernel.compute = (
        machine.vector_cycles(sum(first[name] * count for name, count in _VECTOR_INSTRUCTIONS.items()))
        + (first["copy_tile"] + first["transpose_tile"] + first["pack_tile"]) * constants.vector_tile_cycles / 2
        + (first["tile_pass"] + first["transpose_tile"] + first["pack_fence"]) * constants.tile_pass_cycles
    )
    flops = _add_products(kernel, program) * TILE_PRODUCT_FLOPS
    peak_ns = machine.peak_ns(flops, MATRIX_UNIT.passes)
    if not program.work:
        return kernel.finish(flops or specs[inputs].size, peak_ns)
    blocks = max(1, rounds["noc_async_write_barrier"])
    kernel.serial = (blocks - 1) * constants.output_block_cycles * bool(flops)
    return kernel.finish(flops or specs[inputs].size, peak_ns, writes_last=1 / blocks)


def _add_products(kernel: Kernel, program: ir.Kernel) -> int:
    """As for ttnn's matmul. Gives the products of tiles on all cores."""
    machine, (first, everywhere, *_), products = kernel.machine, _tally(program), 0
    # With half of DST, the packer empties one subblock behind the products of the next.
    is_hidden = program.registers <= ir.DST_REGISTERS // 2
    packing = machine.constants.tile_pass_cycles / 2 if is_hidden else TILE_BYTES["float32"] / PACK_BYTES_PER_CYCLE
    for kind, count in first.items():
        match kind:
            case "product", left, right, (height, width):
                cycles = MATRIX_UNIT.product_cycles(machine, left, right, (height, width))
                kernel.compute += count * height * width * cycles
                products += everywhere[kind] * height * width
            case "pack_block", tiles:
                kernel.compute += count * tiles * packing
            case "noc_async_multicast", size:
                handshake = machine.round_trip + program.columns * machine.constants.handshake_cycles
                kernel.reader += count * (size / machine.links.noc_bytes_per_cycle + handshake)
    return products
