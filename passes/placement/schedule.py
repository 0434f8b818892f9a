"""Orders ops so that tensors live briefly, and more of them fit in L1."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from ttc.dialects import ttcore, ttnn
from ttc.dialects.kit import Block, Function, Op, Tensor, sort_by_use
from ttc.hardware.tensors import stored_bytes
from ttc.passes.context import PassContext
from ttc.passes.lifetimes import blocks_of, is_freeable, uses


class _Pressure(NamedTuple):
    peak_bytes: int
    byte_steps: int  # of the tensors that could be in L1: each one's size times its lifetime


def schedule_ops(function: Function, context: PassContext) -> None:
    """Compute a value just before it is needed, and a result, such as an updated weight, as soon as it can be."""
    for block in blocks_of(function.block):
        # Which version of a cache an op reads depends on its position alone.
        if not any(isinstance(op, ttnn.UpdateCache) for op in block.walk()):
            _schedule(block)


def _schedule(block: Block) -> None:
    body = block.body
    before = _pressure(block, body)
    sort_by_use(block, _roots(block, body))
    after = _pressure(block, block.body)
    if after.peak_bytes > before.peak_bytes or after.byte_steps >= before.byte_steps:
        sort_by_use(block, body)


def _roots(block: Block, body: list[Op]) -> list[Op]:
    """The heavy ops and those with effects, in their order; each final op follows the last of them that it needs."""
    ready: dict[Op | None, int] = {}
    roots = []
    for position, op in enumerate(body):
        is_anchor = (isinstance(op, ttnn.DeviceOp) and op.definition.tuned) or not op.is_pure
        ready[op] = position if is_anchor else max((ready.get(each.producer, -1) for each in uses(op)), default=-1)
        if is_anchor or all(user is block.terminator for result in op.results for user in result.users):
            roots.append(op)
    return sorted(roots, key=ready.__getitem__)


def _pressure(block: Block, body: list[Op]) -> _Pressure:
    last_use: dict[Tensor, int] = {}
    for position, op in enumerate((*body, block.terminator)):
        last_use.update(dict.fromkeys(uses(op), position))
    changes, byte_steps = [0] * (len(body) + 2), 0
    for start, op in enumerate(body):
        for result in op.results:
            if result.spec.on_device and is_freeable(result):
                is_kept = any(isinstance(user, ttcore.Store) for user in result.users)
                size, end = stored_bytes(result.spec), len(body) if is_kept else last_use.get(result, start)
                is_load = isinstance(op, ttcore.Load)  # a donated argument is there from the start
                changes[0 if is_load else start] += size
                changes[end + 1] -= size
                byte_steps += 0 if is_kept or is_load else size * (end - start)
    return _Pressure(max(itertools.accumulate(changes)), byte_steps)
