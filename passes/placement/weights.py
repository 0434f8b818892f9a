"""Shards the weights of one-row products over the DRAM banks, where that pays for the moves that it needs."""

from __future__ import annotations

from typing import NamedTuple

from ttc.dialects import ttcore, ttnn
from ttc.dialects.kit import Block
from ttc.hardware.costs.constants import HOST_CALL_NS
from ttc.hardware.ops.layouts import ToMemoryConfig
from ttc.hardware.ops.matmul_configs import width_shards
from ttc.hardware.program import Value
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import DRAM, L1, Memory, TensorSpec, bank_bytes, ceil_div, matrix, stored_bytes
from ttc.passes.placement.configure import configure
from ttc.passes.placement.tuner import Option, Tuner

MOVES = 2  # the operand into shards, and the result out of them
L1_SHARE = 0.75  # of a core, for the call and its shards


class _Sharded(NamedTuple):
    operand: Memory
    weight: Memory
    result: Memory
    option: Option


def shard_weights(block: Block, tuner: Tuner) -> None:
    for op in block:
        if isinstance(op, ttnn.Matmul) and _is_eligible(op, tuner) and (sharded := _best_sharding(op, tuner)):
            with op.before():
                operand = ttnn.ToMemoryConfig(op.input_tensor_a).place(sharded.operand)
            with op.after():
                op.replace(ttnn.ToMemoryConfig(op))
            op.swap_operand(op.input_tensor_a, operand)
            op.input_tensor_b.place(sharded.weight)
            configure(op.place(sharded.result), sharded.option)


def _is_eligible(op: ttnn.Matmul, tuner: Tuner) -> bool:
    """One row of tiles times a weight of its own, which takes longer to read than the moves to enqueue."""
    weight = op.input_tensor_b
    is_argument = isinstance(weight, ttcore.Load) and not weight.owned and weight.input.users == [weight]
    is_own = (is_argument or isinstance(weight, ttcore.LoadCached)) and weight.users == [op]
    is_large = stored_bytes(weight.spec) / tuner.chip.dram_gb_per_s > MOVES * HOST_CALL_NS
    return is_own and is_large and matrix(op.spec)[0] == TILE and op.spec.memory == DRAM


def _best_sharding(op: ttnn.Matmul, tuner: Tuner) -> _Sharded | None:
    chip, a, product = tuner.chip, op.input_tensor_a, op.record().product
    weight, result = product.bank_shards(chip), width_shards(product.n, ceil_div(product.n, chip.cores), chip)
    # To be chosen, it must beat the plain call wherever that one's tensors come to lie.
    plain = (tuner.options(op, {each: each.spec._replace(memory=place) for each in (a, op)}) for place in (DRAM, L1))
    best, best_ns = None, min((options[0].ns for options in plain if options), default=0.0)
    for cores in (count for count in range(1, min(product.k, chip.cores) + 1) if product.k % count == 0):
        operand = width_shards(product.k, product.k // cores, chip)
        memories = {a: operand, op.input_tensor_b: weight, op: result}
        specs = {tensor: tensor.spec._replace(memory=memory) for tensor, memory in memories.items()}
        room = L1_SHARE * chip.l1_usable_bytes - bank_bytes(specs[a], chip) - bank_bytes(specs[op], chip)
        if option := next((option for option in tuner.options(op, specs) if option.l1_bytes <= room), None):
            ns = option.ns + _move_ns(a.spec, specs[a], tuner) + _move_ns(specs[op], op.spec, tuner)
            if ns < best_ns:
                best, best_ns = _Sharded(operand, weight, result, option), ns
    return best


def _move_ns(source: TensorSpec, result: TensorSpec, tuner: Tuner) -> float:
    move = tuner.price(ToMemoryConfig(source, results=(Value(0, result),)))
    return max(move.ns, HOST_CALL_NS) if move else float("inf")
