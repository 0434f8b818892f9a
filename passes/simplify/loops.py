"""Loops and branches: invariants become captures, trips are counted, and short elementwise loops are unrolled."""

from collections.abc import Sequence

from ttc.dialects import ttcore, ttir
from ttc.dialects.kit import Argument, Block, Tensor
from ttc.dialects.kit.cloning import inline
from ttc.dialects.ttir import build
from ttc.hardware import dtypes

MAX_UNROLLED_TRIPS, MAX_UNROLLED_OPS = 8, 1000
_LIGHT = ttir.Elementwise | ttir.Movement | ttir.Full | ttir.Constant | ttir.Arange | ttir.Gather | ttir.Concat


def counter(loop: ttcore.While, index: int) -> tuple[int, int] | None:
    """The start and step of a carried integer scalar that grows by a known amount."""
    body, start = loop.parts[1], build.scalar_of(loop.initial[index])
    argument = body.arguments[index]
    if start is None or argument.size != 1 or not dtypes.is_integer(argument.dtype):
        return None
    match body.results[index]:
        case ttir.Add(x, ttir.Full(step)) if x is argument:
            return start, int(step)
        case ttir.Subtract(x, ttir.Full(step)) if x is argument:
            return start, -int(step)
    return None


def count_trips(loop: ttcore.While) -> int | None:
    if loop.trip_count is not None:
        return loop.trip_count
    condition = loop.parts[0]
    test = condition.results[0]
    if not isinstance(test, ttir.Comparison) or not all(op.is_pure for op in condition.body):
        return None
    x, limit = test.lhs, build.scalar_of(test.rhs)
    if (
        limit is None
        or not isinstance(x, Argument)
        or x.block is not condition
        or not (found := counter(loop, x.index))
    ):
        return None
    start, step = found
    if isinstance(test, ttir.Less | ttir.LessEqual) and step > 0:
        count = len(range(start, limit + isinstance(test, ttir.LessEqual), step)[: 1 << 62])
    elif isinstance(test, ttir.Greater | ttir.GreaterEqual) and step < 0:
        count = len(range(start, limit - isinstance(test, ttir.GreaterEqual), step)[: 1 << 62])
    else:
        return None
    low, high = dtypes.integer_range(x.dtype)
    return count if low <= start + count * step <= high else None


def _is_wide_counter(loop: ttcore.While, index: int, trips: int | None) -> bool:
    if trips is None or loop.initial[index].dtype != "int64" or not (found := counter(loop, index)):
        return False
    return max(abs(found[0]), abs(found[0] + trips * found[1]), abs(found[1])) < 1 << 31


def simplify_while(op: ttcore.While) -> Sequence[Tensor] | None:
    condition, body = op.parts
    varying = [i for i, result in enumerate(body.results) if result not in (body.arguments[i], op.initial[i])]
    trips = count_trips(op)
    if trips is not None and (trips < 2 or _is_short(body, trips)):
        values: Sequence[Tensor] = op.initial
        for _ in range(trips):
            values = inline(body, values)
        return values
    narrowed = [index for index in varying if _is_wide_counter(op, index, trips)]
    if len(varying) == len(op.initial) and trips == op.trip_count and not narrowed:
        return None

    def with_invariants(carried: Sequence[Tensor]) -> list[Tensor]:
        given = dict(zip(varying, carried))
        return [build.retype(given.get(index, initial), initial.dtype) for index, initial in enumerate(op.initial)]

    starts = {
        index: build.full(build.scalar_of(op.initial[index]), op.initial[index].shape, "int32") for index in narrowed
    }
    initial = [starts.get(index, op.initial[index]) for index in varying]
    with Block.build([value.spec for value in initial]) as new_condition:
        known = trips is not None
        ttcore.Yield(
            (build.full(True, (), "bool") if known else inline(condition, with_invariants(new_condition.arguments))[0],)
        )
    with Block.build([value.spec for value in initial]) as new_body:
        results = inline(body, with_invariants(new_body.arguments))
        for index, argument in zip(varying, new_body.arguments):
            if index in narrowed and (found := counter(op, index)):
                results[index] = build.add(argument, found[1])
        ttcore.Yield(tuple(results[index] for index in varying))
    return with_invariants(ttcore.While(tuple(initial), (new_condition, new_body), trips).results)


def _is_short(body: Block, trips: int) -> bool:
    ops = body.body
    return (
        trips <= MAX_UNROLLED_TRIPS
        and trips * len(ops) <= MAX_UNROLLED_OPS
        and all(isinstance(op, _LIGHT) for op in ops)
    )


def choose_known_branch(op: ttcore.Case) -> Sequence[Tensor] | None:
    index = 0 if len(op.branches) == 1 else build.scalar_of(op.index)
    return None if index is None else inline(op.branches[index if 0 <= index < len(op.branches) else -1], ())


PATTERNS = (simplify_while, choose_known_branch)
