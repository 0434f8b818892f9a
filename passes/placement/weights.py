"""Shards the weights of one-row products over the DRAM banks. The search then finds shards for their other tensors."""

from __future__ import annotations

from typing import NamedTuple

from ttc.dialects import ttcore, ttnn
from ttc.dialects.kit import Block, Op, Tensor
from ttc.hardware.ops.definition import Kinship
from ttc.hardware.tensors import DRAM, L1, Memory, TensorSpec, bank_bytes, matrix
from ttc.passes.context import PassContext
from ttc.passes.placement.configure import configure
from ttc.passes.placement.flow import Flow
from ttc.passes.placement.tuner import TIGHT_SHARE, Option, Tuner
from ttc.passes.placement.ways import LARGE_SHARE
from ttc.passes.weights.banks import suits_banks

Memories = dict[Tensor, Memory]


class _Banked(NamedTuple):
    weights: Memories
    anywhere: Option  # with its operand and result interleaved
    in_shards: tuple[Memory, Memory, Option] | None  # of its operand and result, with the call beside the banks


def shard_weights(block: Block, tuner: Tuner, context: PassContext) -> None:
    products = [op for op in block if isinstance(op, ttnn.Matmul) and context.shards_weights(matrix(op.spec)[0])]
    found = {op: banked for op in products if (banked := _banked(op, tuner))}
    if context.weight_sharding == "auto":
        found = {op: banked for op, banked in found.items() if _pays(op, banked, tuner)}
    # Leaving one product out can leave a shared weight or bias with a reader that needs it interleaved.
    while mixed := [op for op, each in found.items() if not all(_is_only_for(x, found) for x in each.weights)]:
        found = {op: banked for op, banked in found.items() if op not in mixed}
    if not found:
        return
    flow = Flow(block, tuner, is_traced=context.is_traced)
    for op, (weights, option, in_shards) in found.items():
        for tensor, memory in weights.items():
            tensor.place(memory)
        if in_shards and not _search_finds_shards(op, in_shards[0], flow):
            operand, result, option = in_shards
            with op.before():
                op.swap_operand(op.input_tensor_a, ttnn.ToMemoryConfig(op.input_tensor_a).place(operand))
            with op.after():
                op.replace(ttnn.ToMemoryConfig(op))
            op.place(result)
        configure(op, option)


def _search_finds_shards(op: ttnn.Matmul, operand: Memory, flow: Flow) -> bool:
    """It gives none to a result that leaves the block or waits long, and tries no large ones."""
    storage, chip = flow.storage_of[op], flow.tuner.chip
    size = bank_bytes(op.input_tensor_a.spec._replace(memory=operand), chip)
    return storage.is_movable and not flow.waits(storage) and size <= LARGE_SHARE * chip.l1_usable_bytes


def _is_weight(x: Tensor) -> bool:
    is_argument = isinstance(x, ttcore.Load) and not x.owned and x.input.users == [x]
    return is_argument or isinstance(x, ttcore.LoadCached)


def _is_only_for(weight: Tensor, products: dict[ttnn.Matmul, _Banked]) -> bool:
    return all(op in products and weight is not op.operands[0] for op in weight.users)


def _options(op: Op, memories: Memories, tuner: Tuner) -> list[Option]:
    specs = {x: x.spec._replace(memory=memory) for x, memory in memories.items()}
    taken = sum(bank_bytes(spec, tuner.chip) for spec in specs.values() if spec.memory.buffer == "l1")
    room = TIGHT_SHARE * tuner.chip.l1_usable_bytes - taken
    return [option for option in tuner.options(op, specs) if option.l1_bytes <= room]


def _banked(op: ttnn.Matmul, tuner: Tuner) -> _Banked | None:
    chip, (a, weight, *biases) = tuner.chip, op.operands
    if not suits_banks(weight.spec, chip) or not all(map(_is_weight, (weight, *biases))):
        return None
    product = op.record().product
    weights = {weight: product.bank_shards(chip)} | dict.fromkeys(biases, product.bank_shards(chip, 1))
    if not (anywhere := _options(op, weights, tuner)):
        return None
    if not product.is_one_row:
        return _Banked(weights, anywhere[0], None)
    specs = {x: x.spec._replace(memory=memory) for x, memory in weights.items()}
    operand, result = tuner.arrangements(op, specs)[0][0], tuner.shardings(op, specs)[0]
    options = _options(op, weights | {a: operand, op: result}, tuner)
    return _Banked(weights, anywhere[0], (operand, result, options[0]) if options else None)


def _pays(op: ttnn.Matmul, banked: _Banked, tuner: Tuner) -> bool:
    """With the moves that its neighbours need, it must beat the plain call wherever that one's tensors lie."""
    if not banked.in_shards:
        return False
    a, (operand, result, option) = op.input_tensor_a, banked.in_shards
    plain = (option.ns for place in (DRAM, L1) for option in _options(op, {a: place, op: place}, tuner))
    before = 0 if _works_on_shards(a.producer) else _move_ns(a.spec, L1, operand, tuner)
    after = 0 if all(map(_works_on_shards, op.users)) else _move_ns(op.spec, result, L1, tuner)
    return before + option.ns + after < min(plain, default=0)


def _works_on_shards(op: Op | None) -> bool:
    return isinstance(op, ttnn.DeviceOp) and op.definition.kinship in (Kinship.ROWS, Kinship.LANES)


def _move_ns(spec: TensorSpec, old: Memory, new: Memory, tuner: Tuner) -> float:
    move = tuner.move(spec._replace(memory=old), spec._replace(memory=new))
    return move.ns if move else float("inf")
