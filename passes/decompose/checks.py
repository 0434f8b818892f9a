"""Decides where each run-time check is made: nowhere if it is proved, else on the host or by one flag on the device."""

import functools
from collections.abc import Sequence
from typing import Any, TypeGuard

from ttc.dialects import ttcore, ttir
from ttc.dialects.kit import Block, Function, Op, Tensor, remove_dead
from ttc.dialects.kit.cloning import copy_ops
from ttc.dialects.kit.locations import describe
from ttc.dialects.ttir import build
from ttc.hardware import dtypes
from ttc.passes.context import PassContext
from ttc.passes.decompose.types import needs_host
from ttc.runtime import host
from ttc.runtime.host.checks import ALL_PASSED, CONDITION, FLAG

_MOST_ON_HOST = 1 << 20  # elements of a tensor; the device checks a larger one faster


Condition = dict[str, str]


def place_checks(function: Function, context: PassContext) -> None:
    if any(map(_is_unplaced, function.block.walk())):
        _place_in(function.block, _at_hand(function.block))
        remove_dead(function.block)


def _is_unplaced(op: Op) -> TypeGuard[ttir.CustomCall]:
    return isinstance(op, ttir.CustomCall) and op.target == CONDITION and "condition" not in op.config


def _place_in(block: Block, at_hand: set[Tensor]) -> None:
    """The function, or a region at which the host waits anyway. A loop there must end when a check fails."""
    conditions: list[Condition] = []
    if flag := _flag_of(block, at_hand, conditions):
        with block.terminator.before():
            _call(FLAG, [flag], conditions=tuple(conditions))


def _flag_of(block: Block, at_hand: set[Tensor], conditions: list[Condition]) -> Tensor | None:
    """Removes the checks that are left to the device, and adds them to `conditions`."""
    flags, seen = list[Tensor](), set[Tensor]()
    for op in block.body:
        if _is_unplaced(op):
            holds, *values = op.inputs
            condition = {name: op.config.get(name, "") for name in ("kind", "message", "subject")}
            condition["location"] = describe(op.location)
            with op.before():
                if build.scalar_of(holds) or not holds.size or holds in seen:
                    pass
                elif holds in at_hand:
                    _call(CONDITION, [holds, *(x for x in values if x in at_hand)], condition=condition, on_host=True)
                else:
                    flags.append(build.where(_all(holds), _passed(), len(conditions)))
                    conditions.append(condition)
            seen.add(holds)
            op.erase()
        elif isinstance(op, ttcore.While) and op.trip_count is not None:
            if each_trip := _flag_of(op.parts[1], set(), conditions):
                flags.append(_carried_out(op, each_trip))
        else:
            for nested in op.blocks:
                _place_in(nested, set())
    with block.terminator.before():
        return functools.reduce(build.minimum, flags) if flags else None


def _carried_out(loop: ttcore.While, each_trip: Tensor) -> Tensor:
    """The lowest flag of any trip, which the loop then carries too."""
    old, specs = loop.parts[1], [*(x.spec for x in loop.initial), each_trip.spec]
    with loop.before():
        with Block.build(specs) as condition:
            ttcore.Yield((build.full(True, (), "bool"),))
        with Block.build(specs) as body:
            copies: dict[Tensor, Tensor] = dict(zip(old.arguments, body.arguments))
            copy_ops(old.body, copies)
            lowest = build.minimum(body.arguments[-1], copies[each_trip])
            ttcore.Yield((*(copies.get(x, x) for x in old.results), lowest))
        *results, flag = ttcore.While((*loop.initial, _passed()), (condition, body), loop.trip_count).results
    for before, after in zip(loop.results, results):
        before.replace(after)
    loop.erase()
    return flag


def _passed() -> Tensor:
    return build.full(ALL_PASSED, (1, 1), "int32")


def _call(target: str, operands: Sequence[Tensor], **config: Any) -> None:
    ttir.CustomCall(tuple(operands), target, config, (), has_side_effect=True)


def _all(holds: Tensor) -> Tensor:
    holds = build.compact(holds)
    return build.reshape(ttir.Min(holds, tuple(range(holds.rank))) if holds.size > 1 else holds, (1, 1))


def _at_hand(block: Block) -> set[Tensor]:
    """What the host has, or works out cheaply and exactly: from integer arguments, and from its own results."""
    found: set[Tensor] = {x for x in block.arguments if _is_exact(x) and x.size <= _MOST_ON_HOST}
    for op in block.body:
        if needs_host(op) or (all(x in found for x in op.operands) and _is_cheap(op)):
            found.update(op.results)
    return found


def _is_exact(x: Tensor) -> bool:
    return dtypes.is_integer(x.dtype) or x.dtype == "bool"


def _is_cheap(op: Op) -> bool:
    if not host.runs(op.name) or isinstance(op, ttir.Matmul) or op.results[0].size > _MOST_ON_HOST:
        return False
    moves_floats = isinstance(op, ttir.Movement | ttir.Gather | ttir.Where | ttir.Full)
    return _is_exact(op.results[0]) or moves_floats
