"""One kernel over the scores. It passes along a block of rows once for each step of reductions."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware.kernels.ir import Kernel, KernelTensor
from ttc.hardware.kernels.streams import ROW_REDUCTIONS
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import round_up
from ttc.passes.generate.scores.formula import COLUMNS, ROWS, Exit, Formula, Matrices
from ttc.passes.generate.scores.operands import Operands, as_term
from ttc.passes.generate.walks import Walk
from ttc.passes.kernels.blocks import Array, BlockBuilder, Int, describing, greatest, least

BITS = 32  # a mask that is handed on has one for each block along its row
Key = int | tuple[str, int]  # an input or an exit by its number, or a term that one kernel hands to another


class Order(enum.Enum):
    """What one piece of work is."""

    WHOLE = "all of a plane, whose keys and values stay in L1"
    ROWS = "a block of rows"
    COLUMNS = "a block of columns, once the rows' statistics are known"


@dataclass(frozen=True)
class Task:
    stage: int
    order: Order
    side: int
    band: int | None  # the term outside which blocks are skipped
    exits: tuple[int, ...]
    statistics: tuple[int, ...] = ()  # reductions that only a later kernel needs
    takes: tuple[int, ...] = ()
    gives: tuple[int, ...] = ()
    keeps_rows: bool = False
    splits_band: bool = False  # blocks inside the band get code of their own, without its test


class _Pass(NamedTuple):
    reductions: list[int]
    exits: list[Exit]
    masks: list[int]  # that it packs into bits
    terms: list[int]  # down to those that it is given
    keeps: list[int]  # for later passes


def describe(formula: Formula, task: Task) -> tuple[Kernel, tuple[Key, ...], tuple[Key, ...]]:
    """And what its inputs and outputs are."""
    exits = [formula.exits[number] for number in task.exits]
    needed = formula.needed([*task.statistics, *(each.term for each in exits)], task.takes)
    terms = [number for number in needed if number not in task.takes]
    read = [each.tensor for each in _matrices(formula, terms, exits)]
    read += [formula.terms[number].detail[0] for number in formula.of_kind(terms, "scalar")]
    inputs: list[Key] = [*sorted(set(read)), *(("term", number) for number in task.takes)]
    outputs: list[Key] = [
        *dict.fromkeys(each.place.tensor for each in exits),
        *(("term", number) for number in task.gives),
    ]
    given, results = (
        [own(key) if isinstance(key, int) else _handed(formula, task, key[1])[0] for key in keys]
        for keys, own in ((inputs, formula.inputs.__getitem__), (outputs, lambda key: formula.exits[key].result))
    )
    with describing(given, results) as builder:
        _Writer(formula, task, builder, terms, inputs, outputs).write()
        return builder.kernel("scores"), tuple(inputs), tuple(outputs)


def _matrices(formula: Formula, terms: Sequence[int], exits: Sequence[Exit]) -> list[Matrices]:
    found = [each for number in formula.of_kind(terms, "tensor", "product") for each in formula.terms[number].detail]
    return [*found, *(each.factor for each in exits if each.factor)]


def _handed(formula: Formula, task: Task, term: int) -> tuple[KernelTensor, Matrices]:
    """A value for each row fills a tile's width, so that no core has to spread it."""
    is_mask = term in formula.wide
    shape = (*formula.counts[:-2], round_up(formula.counts[ROWS], TILE), TILE * (task.side if is_mask else 1))
    dtype = "float32" if formula.terms[term].dtype == "float32" else "int32"
    return KernelTensor(shape, dtype), Matrices(("term", term), Walk.over(shape).tiles(shape), shape[-2:], (ROWS, None))  # type: ignore[arg-type]


class _Writer:
    def __init__(
        self,
        formula: Formula,
        task: Task,
        builder: BlockBuilder,
        terms: list[int],
        inputs: list[Key],
        outputs: list[Key],
    ) -> None:
        self._formula, self._task, self._builder, self._terms, self._outputs = formula, task, builder, terms, outputs
        self._numbers = {key: number for number, key in enumerate(inputs)}
        self._operands = Operands(formula, builder, task.side, self._numbers)
        self._exits = [formula.exits[number] for number in task.exits]
        self._matrices = _matrices(formula, terms, self._exits)
        self._block = self._operands.size, self._operands.size
        self._passes = self._find_passes()
        self._sums: dict[Any, Array] = {}  # of exits, reductions and masks; and the rows that are kept
        self._words: dict[int, Tensor] = {}

    def _find_passes(self) -> list[_Pass]:
        formula, task = self._formula, self._task
        levels = dict.fromkeys(task.takes, 0)
        for number in self._terms:
            kind, _, operands, _ = formula.terms[number]
            levels[number] = max((levels[operand] for operand in operands), default=0) + (kind in ROW_REDUCTIONS)
        narrow = {number for number in levels if number not in formula.wide}
        passes, makers = list[_Pass](), dict[int, _Pass]()
        masks = [number for number in task.gives if number in formula.wide]
        for level in range(max(levels.values()) + 1):
            reductions = [n for n in formula.of_kind(self._terms, *ROW_REDUCTIONS) if levels[n] == level + 1]
            exits = [
                each
                for each in self._exits
                if (each.factor or each.place.goes_along_rows) and levels[each.term] == level
            ]
            roots = [*(formula.terms[number].operands[0] for number in reductions), *(each.term for each in exits)]
            terms = formula.needed(roots, {*narrow, *task.takes, *(makers if task.keeps_rows else ())})
            own = _Pass(reductions, exits, [n for n in masks if n in terms and n not in makers], terms, [])
            for number in (number for number in terms if number not in (*narrow, *task.takes)):
                if task.keeps_rows and number in makers and number not in makers[number].keeps:
                    makers[number].keeps.append(number)
                if formula.terms[number].operands or formula.terms[number].kind == "product":
                    makers.setdefault(number, own)
            passes += [own] * bool(roots)
        return passes

    def write(self) -> None:
        formula, builder, operands = self._formula, self._builder, self._operands
        factors = [each for number in formula.of_kind(self._terms, "product") for each in formula.terms[number].detail]
        for tensor in sorted({each.tensor for each in (*factors, *(x.factor for x in self._exits if x.factor))}):
            builder.thread.emit("needs_zero_padding", self._numbers[tensor])
        scalars = {n: self._numbers[formula.terms[n].detail[0]] for n in formula.of_kind(self._terms, "scalar")}
        for dtype in sorted({builder.inputs[tensor].dtype for tensor in scalars.values()}):
            own = [number for number, tensor in scalars.items() if builder.inputs[tensor].dtype == dtype]
            for number, word in zip(own, builder.words([scalars[number] for number in own])):
                operands.values[number] = build.with_rank(as_term(word, formula.terms[number].dtype), 2)
        summed = next((each.summed for each in self._exits if each.sums_columns), ())
        shared = [axis for axis in range(len(formula.counts) - 2) if axis not in summed]
        shared += {Order.ROWS: [ROWS], Order.COLUMNS: [COLUMNS]}.get(self._task.order, [])
        with self._over(shared, builder.grid):
            if self._task.order is Order.ROWS:
                self._rows()
            else:
                self._columns(summed)

    @contextlib.contextmanager
    def _over(self, axes: Sequence[int], loops: Callable[[Sequence[int]], Any]) -> Iterator[None]:
        counts = [self._operands.blocks(axis) if axis < 0 else self._formula.counts[axis] for axis in axes]
        with loops(counts) as indices, self._operands.scope(dict(zip(axes, indices))):
            yield

    def _columns(self, summed: Sequence[int]) -> None:
        """Sums down the columns are kept transposed, since then the factor is transposed and not the scores."""
        builder, operands, is_whole = self._builder, self._operands, self._task.order is Order.WHOLE
        exits, blocks = [each for each in self._exits if each.sums_columns], operands.blocks(COLUMNS) if is_whole else 1
        for each in exits:
            self._sums[each] = self._filled((blocks, each.place.shape[1], operands.size), 0)
        with self._over(summed, builder.loops):
            for matrices in self._matrices:
                if ROWS not in matrices.axes and matrices.goes_along_rows:
                    operands.array(matrices, is_depth_last=all(matrices != each.factor for each in self._exits))
            if is_whole:
                with self._over([ROWS], builder.loops):
                    self._rows()
            else:
                self._along_band(ROWS, self._terms, lambda _: self._rows())
        for each in exits:
            with builder.loops([blocks]) as (block,), operands.scope({COLUMNS: block} if is_whole else {}):
                total = self._sums[each].window([block], self._sums[each].shape[1:])
                self._give(each, builder.read(total.transposed))

    def _filled(self, shape: tuple[int, ...], value: float, dtype: str = "float32") -> Array:
        self._builder.assign({(array := self._builder.scratch(shape, dtype, "sums")): build.full(value, (), dtype)})
        return array

    def _give(self, exit_: Exit, value: Tensor) -> None:
        self._operands.store(exit_.place, self._outputs.index(exit_.place.tensor), value, exit_.result.dtype)

    def _ranges(self, axis: int) -> list[Int]:
        """Along an axis, the blocks where the band begins, where it covers them whole, where that ends, and its end."""
        size, blocks = self._operands.size, self._operands.blocks(axis)
        if self._task.band is None:
            return [0, 0, blocks, blocks]
        low, high = self._formula.terms[self._task.band].detail
        low, high, own = (
            (low, high, self._operands.at[ROWS]) if axis == COLUMNS else (-high, -low, self._operands.at[COLUMNS])
        )
        shifts = low // size, -(-(low - 1) // size) + 1, (high + 1) // size, -(-high // size) + 1
        ends = [greatest(0, least(blocks, own + shift)) for shift in shifts]
        ends[:2] = ends[:2] if low > 1 - self._formula.counts[ROWS + COLUMNS - axis] else (0, 0)
        ends[1] = least(ends[1], ends[3])
        return [*ends[:2], greatest(*ends[1:3]), ends[3]]

    def _along_band(self, axis: int, terms: Collection[int], body: Callable[[Int], None]) -> None:
        """The body takes the number of its turn. Blocks that the band covers whole need no mask."""
        band, ends = self._task.band, self._ranges(axis)
        is_split = self._task.splits_band and band in terms
        parts = zip(ends, ends[1:], (False, True, False)) if is_split else [(ends[0], ends[3], False)]
        for start, stop, is_inside in parts:
            if start != stop:
                with self._builder.loop(start, stop) as block, self._operands.scope({axis: block}):
                    if is_inside and band is not None:
                        self._operands.values[band] = build.full(True, (1, 1), "bool")
                    body(block - ends[0])

    def _rows(self) -> None:
        formula, task, builder, operands = self._formula, self._task, self._builder, self._operands
        for number in task.takes:
            array = operands.array(_handed(formula, task, number)[1])
            if number in formula.wide:
                self._words[number] = builder.read(array)
            else:
                column = builder.read(dataclasses.replace(array, shape=(operands.size, 1)))
                operands.values[number] = build.retype(column, formula.terms[number].dtype)
        for matrices in self._matrices:
            if not matrices.goes_along_rows:
                operands.array(matrices)
        for number in formula.of_kind(self._terms, "product"):
            operands.upright(left := formula.terms[number].detail[0], operands.array(left))
        for each in self._passes:
            self._along_rows(each)
        for exit_ in self._exits:
            if not exit_.factor and not exit_.place.goes_along_rows:
                self._give(exit_, operands.value(exit_.term))
        for number in task.gives:
            value = builder.read(self._sums[number]) if number in formula.wide else operands.value(number)
            (_, dtype), matrices = _handed(formula, task, number)
            operands.store(matrices, self._outputs.index(matrices.tensor), value, dtype)

    def _along_rows(self, own: _Pass) -> None:
        formula, builder, operands = self._formula, self._builder, self._operands
        for number in own.terms:
            is_read = number not in formula.wide and builder.values.sources(operands.value(number))
            if is_read and formula.terms[number].operands:
                operands.values[number] = builder.read(builder.kept(operands.value(number)))
        for number in own.reductions:
            self._sums[number] = self._filled(self._block, _identity(formula, number))
        for number in own.masks:
            self._sums[number] = self._filled(self._block, 0, "int32")
        for number in own.keeps:
            shape = operands.blocks(COLUMNS), *self._block
            self._sums["row", number] = builder.scratch(shape, formula.terms[number].dtype, "row")
        for each in own.exits:
            if each.factor and each.sums_columns:
                operands.upright(each.factor._replace(axes=(None, ROWS)), operands.array(each.factor).transposed)
            elif each.factor:
                self._sums[each] = builder.scratch((operands.size, each.place.shape[1]), "float32", "sums")
        if self._task.order is Order.COLUMNS:
            self._at_block(own, 0)
            return
        self._along_band(COLUMNS, own.terms, lambda turn: self._at_block(own, least(turn, 1)))
        for number in own.reductions:
            totals = builder.reduce(builder.read(self._sums[number]), 1, formula.terms[number].kind)
            operands.values[number] = builder.read(totals)
        for each in own.exits:
            if each.factor and not each.sums_columns:
                self._give(each, builder.read(self._sums[each]))

    def _at_block(self, own: _Pass, is_later: Int) -> None:
        formula, builder, operands, sums = self._formula, self._builder, self._operands, self._sums
        block = operands.at[COLUMNS]
        bit = builder.ramp(block, (0, 0), (1, 1))
        for number in own.terms:
            if number in self._words:
                operands.values[number] = build.retype(
                    build.and_(build.shift_right_logical(self._words[number], bit), 1), "bool"
                )
            elif ("row", number) in sums and number not in own.keeps:
                operands.values[number] = builder.read(sums["row", number].window([block], self._block))
        results = {sums["row", number].window([block], self._block): operands.value(number) for number in own.keeps}
        for number in own.reductions:
            value = operands.within(
                operands.value(formula.terms[number].operands[0]), [COLUMNS], _identity(formula, number)
            )
            fold = build.maximum if formula.terms[number].kind == "row_max" else build.add
            results[sums[number]] = fold(builder.read(sums[number]), value)
        for number in own.masks:
            placed = build.shift_left(build.retype(operands.value(number), "int32"), bit)
            results[sums[number]] = build.or_(builder.read(sums[number]), placed)
        factors = {}
        for term, dtype in dict.fromkeys((each.term, each.narrow_dtype) for each in own.exits):
            axes = [COLUMNS, ROWS] if any(each.sums_columns for each in own.exits) else [COLUMNS]
            factors[term, dtype] = builder.scratch(self._block, dtype, "weights")
            results[factors[term, dtype]] = operands.within(operands.value(term), axes, 0)  # the packer rounds it
        builder.assign(results)
        for each in own.exits:
            weights = factors[each.term, each.narrow_dtype]
            if not each.factor:
                self._give(each, builder.read(weights))
            elif each.sums_columns:
                total = sums[each].window([block if self._task.order is Order.WHOLE else 0], sums[each].shape[1:])
                turned = operands.upright(
                    each.factor._replace(axes=(None, ROWS)), operands.array(each.factor).transposed
                )
                builder.multiply(total, turned, weights, 1)
            else:
                builder.multiply(sums[each], weights, operands.array(each.factor), is_later)


def _identity(formula: Formula, reduction: int) -> float:
    return -math.inf if formula.terms[reduction].kind == "row_max" else 0
