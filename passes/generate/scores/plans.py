"""Divides the scores' formula among kernels, and chooses the division that is estimated fastest."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ttc.hardware.arithmetic import FUNCTIONS
from ttc.hardware.costs.constants import FIDELITY_PASSES, FITTED, INTERLEAVED_DRAM_EFFICIENCY, TILE_PRODUCT_CYCLES
from ttc.hardware.costs.kernel import Machine
from ttc.hardware.errors import CompileError
from ttc.hardware.kernels.ir import Kernel, KernelTensor
from ttc.hardware.kernels.streams import ROW_REDUCTIONS
from ttc.hardware.targets import TILE, Chip
from ttc.hardware.tensors import TILE_BYTES, ceil_div
from ttc.passes.generate.scores.formula import Formula
from ttc.passes.generate.scores.hidden import skipped_band
from ttc.passes.generate.scores.kernel import BITS, Key, Order, Task, describe
from ttc.passes.kernels import price, with_threads
from ttc.passes.kernels.blocks.lanes import function_name

SIDES = 1, 2, 4  # of a block of scores, in tiles
DEAR_MASK = 40  # terms; a mask with more, as of random bits, is cheaper to keep than to make again
# From this many scores a row for each element of a query, they outweigh all else that a layer of attention keeps.
LONG_ROWS, MOST_HEAD_SIZE = 8, 256


class Call(NamedTuple):
    stage: int
    kernel: Kernel
    inputs: tuple[Key, ...]
    outputs: tuple[Key, ...]


Plan = list[Call]


def best_plan(formula: Formula, chip: Chip) -> Plan | None:
    """None where separate calls would be faster, unless they would hold a long attention's scores."""
    is_held = any(each.term in formula.wide and not each.factor for each in formula.exits)
    if is_held and not any(each.factor for each in formula.exits):
        return None
    plans = filter(None, (_plan(formula, tasks, chip) for tasks in _divisions(formula)))
    best = min(plans, key=lambda plan: plan_price(plan, chip), default=None)
    depth = max(formula.terms[n].detail[0].shape[1] for n in formula.of_kind(range(len(formula.terms)), "product"))
    is_long = depth <= MOST_HEAD_SIZE and formula.counts[-1] >= LONG_ROWS * depth
    return (
        best if best and ((is_long and not is_held) or plan_price(best, chip) < _price_apart(formula, chip)) else None
    )


def plan_price(plan: Plan, chip: Chip) -> float:
    return sum(price(call.kernel, chip) for call in plan)


def _plan(formula: Formula, tasks: Sequence[Task], chip: Chip) -> Plan | None:
    """A row's earlier passes wait in L1 where they fit, and are else worked out again."""
    plan = []
    for task in tasks:
        keeping = (True, False) if task.order is not Order.COLUMNS else (False,)
        for keeps_rows, splits_band in itertools.product(keeping, (True, False)[: 1 + (task.band is not None)]):
            with contextlib.suppress(CompileError):
                kernel, inputs, outputs = describe(
                    formula, dataclasses.replace(task, keeps_rows=keeps_rows, splits_band=splits_band)
                )
                plan.append(Call(task.stage, with_threads(kernel, chip), inputs, outputs))
                break
        else:
            return None
    return plan


def _divisions(formula: Formula) -> Iterator[list[Task]]:
    band, longest = skipped_band(formula), ceil_div(min(formula.counts[-2:]), TILE)
    for side, across in (1, Order.WHOLE), *((side, Order.ROWS) for side in SIDES if side <= longest):
        tasks = []
        for stage in sorted({each.stage for each in formula.exits}):
            exits = [n for n, each in enumerate(formula.exits) if each.stage == stage]
            order = across if any(formula.exits[n].sums_columns for n in exits) else Order.ROWS
            apart = tuple(n for n in exits if formula.exits[n].sums_columns and order is Order.ROWS)
            task = Task(stage, order, side, band, tuple(n for n in exits if n not in apart))
            roots = formula.needed(formula.exits[n].term for n in apart)
            tasks.append(dataclasses.replace(task, statistics=tuple(formula.of_kind(roots, *ROW_REDUCTIONS))))
            tasks += [dataclasses.replace(task, order=Order.COLUMNS, exits=apart)] * bool(apart)
        writers = {(formula.exits[n].place.tensor, position) for position, task in enumerate(tasks) for n in task.exits}
        if len(writers) == len(dict(writers)):  # one kernel writes all of a tensor
            yield _handing_on(formula, tasks)


def _handing_on(formula: Formula, tasks: Sequence[Task]) -> list[Task]:
    """Later kernels take what earlier ones have found out about each row, and a dear mask as bits."""
    made: dict[int, int] = {}  # by the position of its task
    result: list[Task] = []
    packs = ceil_div(formula.counts[-1], TILE * tasks[0].side) <= BITS
    for task in tasks:
        task = dataclasses.replace(task, statistics=tuple(n for n in task.statistics if n not in made))
        needed = formula.needed([*task.statistics, *(formula.exits[n].term for n in task.exits)], made)
        if not task.exits and not task.statistics:
            continue
        for term in (taken := tuple(n for n in needed if n in made)):
            maker = result[made[term]]
            result[made[term]] = dataclasses.replace(maker, gives=tuple(sorted({*maker.gives, term})))
        for term in needed if task.order is not Order.COLUMNS else ():
            ancestors = (
                formula.needed([term]) if term not in formula.wide or formula.terms[term].dtype == "bool" else []
            )
            is_mask = packs and len(ancestors) > DEAR_MASK and not formula.of_kind(ancestors, "product")
            if is_mask if term in formula.wide else formula.of_kind(ancestors, *ROW_REDUCTIONS):
                made.setdefault(term, len(result))
        result.append(dataclasses.replace(task, takes=taken))
    return result


def _price_apart(formula: Formula, chip: Chip) -> float:
    """Less than calls would take: each product, and each chain between them, at the better of its two rooflines."""
    tiles, everything = KernelTensor(formula.counts, "int32").tiles, range(len(formula.terms))
    size = (
        max(TILE_BYTES[each.narrow_dtype] for each in formula.exits) * chip.clock_ghz * chip.cores / chip.dram_gb_per_s
    )
    reading, writing = size / INTERLEAVED_DRAM_EFFICIENCY, size / FITTED.dram_write_efficiency  # cycles for a tile
    step = TILE_PRODUCT_CYCLES * FIDELITY_PASSES["HiFi4"] / TILE
    sources = [formula.terms[n].detail[0].shape[1] for n in formula.of_kind(everything, "product")]
    cycles = sum(max(depth * step, writing) for depth in sources)
    cycles += sum(max(each.factor.shape[1] * step, reading) for each in formula.exits if each.factor)
    kinds = [term.kind for n, term in enumerate(formula.terms) if n in formula.wide and not isinstance(term.kind, str)]
    instructions = sum(
        FUNCTIONS[name].instructions for kind in kinds if (name := function_name(kind.name)) in FUNCTIONS
    )
    instructions += len(formula.of_kind(everything, *ROW_REDUCTIONS)) * FUNCTIONS["add"].instructions
    chains = len({each.stage for each in formula.exits})
    cycles += max(Machine(chip, FITTED).vector_cycles(instructions), chains * 2 * reading)
    return math.ceil(tiles / chip.cores) * cycles / chip.clock_ghz
