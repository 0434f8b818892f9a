"""Finds the ops that follow from a product, and the places where their results leave them."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ttc.dialects import ttir
from ttc.dialects.kit import Op, Tensor
from ttc.dialects.kit.graph import captures
from ttc.dialects.ttir import build
from ttc.hardware.dtypes import NATIVE_FLOATS
from ttc.hardware.kernels.ir import KernelTensor
from ttc.hardware.targets import TILE
from ttc.passes.generate.scores.formula import COLUMNS, ROWS, Exit, Formula, Matrices
from ttc.passes.generate.scores.reading import BATCH, DEPTH, FREE, Factor, Reader, is_lanewise, is_plain_product
from ttc.passes.generate.walks import Destination, Tiles, Walk, tiles_to_write
from ttc.passes.kernels.blocks import Unsupported

MAX_STEPS = 24  # from the first reduction back to the product
MOST_HELD = 2  # results as large as the scores, such as a bias's gradient


@dataclass(frozen=True)
class Region:
    formula: Formula
    inputs: list[Tensor]
    exits: list[Destination]
    location: Any
    _ends: dict[int, Op]

    def last_of(self, stage: int) -> Op:
        """All that the stage needs is made before this op."""
        return self._ends[stage]

    def joined(self) -> Region | None:
        """With exits that only lie side by side afterwards written into one tensor, as the gradient of [q, k, v]."""
        exits, numbers = list(self.formula.exits), {each.replaced: n for n, each in enumerate(self.exits)}
        for concat in {user for x in numbers for user in x.users if isinstance(user, ttir.Concat)}:
            parts = [numbers[x] for x in concat.inputs if x in numbers and x.users == [concat]]
            width, offset = concat.shape[-1] // TILE, 0
            if len(parts) < len(concat.inputs) or concat.dim % concat.rank != concat.rank - 1:
                continue
            destinations = [self.exits[n] for n in parts]
            if any(x.walk or x.shape != x.replaced.shape or x.shape[-1] % TILE for x in destinations):
                continue
            for n, destination in zip(parts, destinations):
                own, (first, steps, is_transposed) = destination.shape[-1] // TILE, destination.tiles
                first, *steps = (at // own * width + at % own for at in (first, *steps))  # type: ignore[assignment]
                place = exits[n].place._replace(
                    tensor=parts[0], tiles=Tiles(first + offset, tuple(steps), is_transposed)
                )
                exits[n], offset = exits[n]._replace(result=KernelTensor(*concat.spec[:2]), place=place), offset + own
            whole = [*self.exits[: parts[0]], destinations[0]._replace(replaced=concat), *self.exits[parts[0] + 1 :]]
            return dataclasses.replace(self, formula=dataclasses.replace(self.formula, exits=tuple(exits)), exits=whole)
        return None


class _Sink(NamedTuple):
    """A product that sums over the scores. Its walks go over the planes, an axis of the scores, and its own width."""

    factor: Tensor
    factor_walk: Walk
    result_walk: Walk
    summed_axis: int
    summed_planes: tuple[int, ...]


def _is_along_rows(op: Any, walk: Walk) -> bool:
    if isinstance(op, ttir.Sum | ttir.Max):
        is_last = op.keep_dim and op.dim_arg == (op.input.rank - 1,)
    else:
        is_last = isinstance(op, ttir.Softmax | ttir.LogSoftmax) and op.dimension == op.rank - 1
    is_whole = is_last and op.input.shape[-1] == walk.counts[COLUMNS] and walk.steps[COLUMNS] == 1
    return is_whole and op.dtype in NATIVE_FLOATS


def _sources(x: Tensor, walk: Walk | None, steps: int, seen: set[Tensor]) -> Iterator[tuple[ttir.Matmul, Walk]]:
    if not walk or not steps or x in seen:
        return
    seen.add(x)
    if isinstance(x, ttir.Matmul):
        yield from [(x, walk)] * is_plain_product(x)
    elif isinstance(x, ttir.Reshape | ttir.Permute):
        yield from _sources(x.input, walk.before(x), steps - 1, seen)
    elif isinstance(x, ttir.Elementwise) and is_lanewise(x):
        for operand in x.operands:
            yield from _sources(operand, walk if operand.size == x.size else None, steps - 1, seen)


def _walk_after(op: Any, walks: dict[Tensor, Walk]) -> Walk | None:
    """None for an op that a kernel cannot take in."""
    given = max((x for x in op.operands if x in walks), key=lambda x: x.size)
    walk = walks[given]
    if isinstance(op, ttir.Reshape | ttir.Permute):
        return walk.after(op)
    if _is_along_rows(op, walk):
        return walk.mapped(given.shape, Walk.over(op.shape).steps) if isinstance(op, ttir.Reduction) else walk
    if not isinstance(op, ttir.Broadcast) and not is_lanewise(op):
        return None
    if op.size == given.size:
        return walk
    is_spread = op.shape == (*given.shape[:-1], walk.counts[COLUMNS]) and not walk.steps[COLUMNS]
    own = walk.mapped(given.shape, Walk.over(op.shape).steps) if is_spread else None
    return own and own.but_last(walk.counts[COLUMNS], 1)


def _sink(op: Any, x: Tensor, walk: Walk) -> _Sink | None:
    if type(op) is not ttir.Matmul or not is_plain_product(op) or op.a is op.b or not walk.steps[COLUMNS]:
        return None
    own, other = Factor(op, x is op.a), Factor(op, x is not op.a)
    if not (found := walk.coordinates(own.stored)):
        return None
    roles = [own.roles[dimension] if step else None for dimension, step in found[1]]
    summed_axis = COLUMNS if roles[COLUMNS] == DEPTH else ROWS
    kept_axis, width = ROWS + COLUMNS - summed_axis, other.sizes[FREE]
    if (roles[summed_axis], roles[kept_axis]) != (DEPTH, FREE) or roles.count(roles[COLUMNS]) > 1 or width == 1:
        return None
    own_unit, other_unit = (width, 1) if x is op.a else (1, own.sizes[FREE])
    walks = []
    for axis, units, unit in (
        (summed_axis, (other.units[BATCH], 0, other.units[DEPTH]), other.units[FREE]),
        (kept_axis, (own.sizes[FREE] * width, own_unit, 0), other_unit),
    ):
        mapped = walk.mapped(own.stored, [units[role] for role in own.roles])
        assert mapped
        walks.append(mapped.pick([*range(len(roles) - 2), axis, COLUMNS]).but_last(width, unit))
    planes = tuple(axis for axis, role in enumerate(roles[:-2]) if role == DEPTH)
    return _Sink(other.tensor, walks[0], walks[1], summed_axis, planes)


def find_region(anchor: Any) -> Region | None:
    """`anchor` works along the rows of the scores."""
    shape = anchor.input.shape
    counts = (*(size for size in shape[:-2] if size > 1), *shape[-2:])
    if len(counts) < 2 or min(counts[-2:]) < TILE or not _is_along_rows(anchor, Walk.over(counts)):
        return None
    source = next(_sources(anchor.input, Walk.over(counts), MAX_STEPS, set()), None)
    if not source or source[0].block is not anchor.block or Factor(source[0], True).sizes[DEPTH] >= counts[COLUMNS]:
        return None
    walks: dict[Tensor, Walk] = dict([source])
    stages: dict[Op, int] = {source[0]: 0}  # how often the way from the product to an op has left the region
    leaving: dict[Tensor, tuple[Tensor, _Sink | None, int, Op]] = {}
    op: Any = source[0]
    while op := op.next:
        operands = [*op.operands, *captures(op)] if op.blocks else op.operands
        if not (earlier := [stages[x.producer] for x in operands if x.producer in stages]):
            continue
        stages[op] = max(earlier)
        if not (given := [x for x in operands if x in walks]):
            continue
        if walk := _walk_after(op, walks) if not op.blocks else None:
            walks[op] = walk
        elif len(given) == 1 and (sink := _sink(op, given[0], walks[given[0]])):
            leaving[op] = given[0], sink, stages[op], op
            stages[op] += 1
        else:
            leaving |= {x: (x, None, stages[x.producer], x.producer) for x in given}  # type: ignore[index, misc]
            stages[op] += 1
    held = sum(not sink and x.size == source[0].size for x, sink, *_ in leaving.values())
    return _read(anchor, counts, walks, leaving) if anchor in walks and leaving and held <= MOST_HELD else None


def _read(
    anchor: Op, counts: tuple[int, ...], walks: dict[Tensor, Walk], leaving: dict[Tensor, tuple[Tensor, Any, int, Op]]
) -> Region:
    is_one_stage = len({stage for _, _, stage, _ in leaving.values()}) == 1
    reader, exits, destinations = Reader(counts, walks, is_one_stage=is_one_stage), list[Exit](), []
    positions, ends = {op: position for position, op in enumerate(anchor.block)}, dict[int, Op]()
    for result, (x, sink, stage, op) in sorted(leaving.items(), key=lambda item: positions[item[1][3]]):
        if result.dtype not in NATIVE_FLOATS:
            raise Unsupported(f"the scores give {result.dtype}")
        ends[stage] = op
        with op.before():
            term, walk = reader.term(x, walks[x]), sink.result_walk if sink else walks[x]
            factor = sink and reader.matrices(sink.factor, sink.factor_walk, (sink.summed_axis, None))
        axes = (ROWS + COLUMNS - sink.summed_axis, None) if sink else (ROWS, COLUMNS if walk.steps[COLUMNS] else None)
        destinations.append(destination := tiles_to_write(result, walk))
        place = Matrices(len(exits), destination.tiles, walk.shape[-2:], axes)  # type: ignore[arg-type]
        given = KernelTensor(destination.shape, result.dtype)
        exits.append(Exit(term, stage, given, place, factor, x.dtype, sink.summed_planes if sink else ()))
    if len({each.summed for each in exits if each.sums_columns}) > 1:
        raise Unsupported("the products sum over different planes")
    inputs = [_as_input(x) for x in reader.inputs]
    types = tuple(KernelTensor(x.shape, x.dtype) for x in inputs)
    return Region(
        Formula(counts, types, tuple(reader.terms), tuple(exits)), inputs, destinations, anchor.location, ends
    )


def _as_input(x: Tensor) -> Tensor:
    """In a type that a kernel takes, which leaves the device's storage as it is."""
    if x.dtype not in ("bool", "uint32"):
        return x
    with x.producer.after() if x.producer else x.owner.first.before():  # type: ignore[union-attr]
        return build.cast(x, "bfloat16") if x.dtype == "bool" else build.bitcast(x, "int32")
