"""Builds the prepare functions."""

import hashlib

from ttc.dialects import ttcore, ttir
from ttc.dialects.kit import Block, Function, Op, Tensor, remove_dead
from ttc.dialects.kit.cloning import copy_ops
from ttc.hardware import dtypes
from ttc.hardware.tensors import TensorSpec
from ttc.passes.context import PassContext
from ttc.passes.statics import Statics


def sources_of(tensor: Tensor) -> tuple[list[Tensor], list[Op]]:
    """The arguments that a tensor is made from, and the ops between, in an order that can run."""
    arguments: list[Tensor] = []
    ops: list[Op] = []
    seen, pending = set(), [(tensor, False)]
    while pending:
        current, ready = pending.pop()
        if ready and current.producer:
            ops.append(current.producer)
        elif current not in seen:
            seen.add(current)
            if current.producer:
                pending += [(current, True), *((x, False) for x in reversed(current.producer.operands))]
            else:
                arguments.append(current)
    return arguments, ops


def hoist(tensor: Tensor, spec: TensorSpec) -> ttcore.LoadCached:
    """A static tensor as a prepare function, at the cursor."""
    arguments, ops = sources_of(tensor)
    with Block.build([argument.spec for argument in arguments]) as block:
        copies: dict[Tensor, Tensor] = dict(zip(arguments, block.arguments))
        copy_ops(ops, copies)
        ttcore.Yield((copies[tensor],))
    numbers = {value: number for number, value in enumerate(copies)}
    recipe = [(op.name, op.properties, op.results[0].spec, [numbers[x] for x in op.operands]) for op in ops]
    key = hashlib.sha256(repr(([argument.spec for argument in arguments], recipe)).encode()).hexdigest()[:32]
    return ttcore.LoadCached(tuple(arguments), key, (block,), spec)


def _worth_preparing(tensor: Tensor) -> Tensor | None:
    """What to prepare for a use of a static tensor: reshapes are free, and a broadcast is better left small."""
    device_type = tensor.dtype not in dtypes.HOST_ONLY
    while device_type and isinstance(tensor, ttir.Reshape | ttir.Broadcast):
        tensor = tensor.input
    return None if tensor.producer is None or isinstance(tensor, ttir.Full | ttcore.LoadCached) else tensor


def prepare_weights(function: Function, context: PassContext) -> None:
    statics, block = Statics(function, context), function.block
    used = [
        operand
        for op in block.walk()
        if not isinstance(op.block.parent, ttcore.LoadCached) and not (op.results and op.results[0] in statics)
        for operand in op.operands
        if operand in statics
    ]
    first, prepared = next(iter(block)), {}
    for tensor in filter(None, map(_worth_preparing, used)):
        if tensor not in prepared and tensor.producer:
            with first.before(tensor.producer.location):
                prepared[tensor] = hoist(tensor, tensor.spec)
    for tensor, cached in prepared.items():
        tensor.replace(cached)
    remove_dead(block)
