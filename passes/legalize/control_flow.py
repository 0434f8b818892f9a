"""Calls, loops, branches, and ops that only pass values on."""

from collections.abc import Sequence
from typing import Any

from ttc.dialects import ttcore, ttir
from ttc.dialects.kit import Block, Tensor
from ttc.dialects.kit.types import TOKEN
from ttc.dialects.ttir import build
from ttc.hardware.tensors import TensorSpec
from ttc.passes.legalize.reader import Source, handles


@handles("func.call", lanewise=True)
def call(op: Source) -> list[Any]:
    return op.call(op.attribute("callee"))


def _block(op: Source, region: int, carried: Sequence[TensorSpec] = ()) -> Block:
    with Block.build(carried) as block:
        ttcore.Yield(tuple(op.reader.run(op.block(region), block.arguments)))
    return block


@handles("while")
def while_(op: Source) -> Sequence[Tensor]:
    return ttcore.While(tuple(op.operands), (_block(op, 0, op.specs), _block(op, 1, op.specs))).results


@handles("case")
def case(op: Source) -> Sequence[Tensor]:
    return ttcore.Case(op.operands[0], tuple(_block(op, index) for index in range(len(op.handle.regions)))).results


@handles("if")
def if_(op: Source) -> Sequence[Tensor]:
    return ttcore.Case(build.cast(op.operands[0], "int32"), (_block(op, 1), _block(op, 0))).results


@handles("optimization_barrier", lanewise=True)
def optimization_barrier(op: Source) -> Sequence[Any]:
    is_plain = not op.reader.lanewise and all(isinstance(x, Tensor) for x in op.operands)
    return ttcore.Barrier(tuple(op.operands)).results if is_plain else op.operands


@handles("sdy.sharding_constraint", "sdy.reshard", "async_done", lanewise=True)
def pass_on(op: Source) -> list[Any]:
    return op.operands


@handles("async_start")
def start_at_once(op: Source) -> list[Any]:
    return op.reader.run(op.block(), op.operands)


@handles("tuple", lanewise=True)
def make_tuple(op: Source) -> list[Any]:
    return [tuple(op.operands)]


@handles("get_tuple_element", lanewise=True)
def get_tuple_element(op: Source) -> list[Any]:
    return [op.operands[0][op.attribute("index")]]


@handles("create_token", "after_all")
def token(op: Source) -> Tensor:
    return ttir.Full(0, TOKEN.shape, TOKEN.dtype)
