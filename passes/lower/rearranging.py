"""Lowers a chain of moves as a whole, where the cost model finds that faster than a call for each.

Tiles make a move slow if it cuts them apart, or passes through a shape whose last two dimensions are mostly padding.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ttc.dialects import ttir, ttnn
from ttc.dialects.kit import Op, Tensor
from ttc.hardware import dtypes
from ttc.hardware.errors import DeviceError
from ttc.hardware.estimate import estimate
from ttc.hardware.targets import FACE, TILE
from ttc.hardware.tensors import DRAM, Shape, is_view
from ttc.passes.lower import chains, lookups
from ttc.passes.lower.forms import Forms, convert, has_few_heads, usual_form
from ttc.passes.remedies.nan import watch
from ttc.passes.views import View, merged

LEAST_SIZE = 1 << 15  # elements; a smaller move costs little more than its launch
FAST_ENOUGH = 2.5  # times a copy of the result
LEAST_GAIN = 1.15  # the prices are for DRAM, and placement may yet change them
MAX_CALLS = 200  # in a chain, so that pricing stays linear
_FORMATS = "bfloat16", "float32", "int32"
_BYTE = 8


class _Way(NamedTuple):
    """`build` takes the sources on the device."""

    sources: Sequence[Tensor]
    build: Callable[..., Tensor | None]
    takes_any_format: bool = False  # else bfloat16 alone
    fill: float = 0  # what it pads with


def _wanted_shape(op: Any) -> Shape:
    """The shape in which the next call will take the result."""
    while len(op.users) == 1 and isinstance(op.users[0], ttir.Reshape):
        op = op.users[0]
    if has_few_heads(op.spec) and op.users == [op.block.terminator]:
        return usual_form(op.spec).shape
    if op.rank > 4 or any(isinstance(user, ttir.Conv2d | ttir.Pool2d | ttir.Norm) for user in op.users):
        return (1, 1, op.size // op.shape[-1], op.shape[-1])
    if all(isinstance(user, ttir.Elementwise) for user in op.users):
        return (op.size // op.shape[-1], op.shape[-1])
    return (1,) * (2 - op.rank) + op.shape


def _permutation(op: ttir.Permute) -> View:
    """Of the farthest tensor that nothing else needs permuted on the way."""
    chain: list[ttir.Movement] = [op]
    while isinstance(x := chain[0].input, ttir.Reshape) or (isinstance(x, ttir.Permute) and len(x.users) == 1):
        chain.insert(0, x)
    return next(filter(None, (View.through(each.input, chain[start:]) for start, each in enumerate(chain))))


def _permuted(view: View, in_rows: bool, x: Tensor) -> Tensor:
    """One call, in which dimensions that stay neighbours are one."""
    stored = sorted(view.runs, key=lambda run: -run[1])
    shape = tuple(count for count, _ in stored)
    x = lookups.as_rows(x, shape) if in_rows else lookups.shaped(x, shape)
    return ttnn.Permute(x, tuple(stored.index(run) for run in view.runs))


def _with_rows_of(source: Tensor, x: Tensor) -> Tensor:
    """`x`, which holds `source`, in tiles and with its last dimension."""
    return lookups.shaped(x, x.shape if x.rank > 1 and x.shape[-1] == source.shape[-1] else (1, *source.shape))


def _picked(forms: Forms, line: chains.Selection, dimension: int, x: Tensor) -> Tensor | None:
    (source,) = line.sources
    if dimension == source.rank - 1:
        return lookups.pick_columns(forms, _with_rows_of(source, x), line.positions)
    if dimension == source.rank - 2:
        return lookups.pick_rows_as_columns(forms, lookups.shaped(x, source.shape), line.positions)
    return lookups.pick_turned_rows(forms, lookups.shaped(x, source.shape), dimension, line.positions)


def _shuffled(forms: Forms, view: View, shape: Shape, is_turned: bool, x: Tensor) -> Tensor | None:
    """Turned, it makes the result with its last dimension first, which suits a few channels."""
    if is_turned:
        if (runs := view.split(shape)) is None:
            return None
        view, shape = view._replace(runs=merged(itertools.chain(runs[-1], *runs[:-1]))), (shape[-1], *shape[:-1])
    shuffle = lookups.Shuffle.of(view, shape)
    found = shuffle and shuffle.build(forms, _with_rows_of(view.source, x), shape)
    return ttnn.Permute(lookups.shaped(found, shape), (*range(1, len(shape)), 0)) if found and is_turned else found


def _ways(forms: Forms, op: Tensor, shape: Shape) -> Iterator[_Way]:
    if rows := chains.rows_selected(op):
        yield _Way(rows.sources, lambda *xs: lookups.pick_rows(forms, xs, *rows[1:3], shape, rows.fill), fill=rows.fill)
    for dimension in range(op.rank):
        if (dimension >= op.rank - 2 or op.shape[-1] < FACE) and (line := chains.line_selected(op, dimension)):
            yield _Way(line.sources, functools.partial(_picked, forms, line, dimension))
    if isinstance(op, ttir.Permute) and len((view := _permutation(op)).runs) > 1:
        for in_rows in False, True:
            yield _Way([view.source], functools.partial(_permuted, view, in_rows), takes_any_format=True)
        for is_turned in (False, True) if shape[-1] % TILE else (False,):
            yield _Way([view.source], functools.partial(_shuffled, forms, view, shape, is_turned))


def _by_bytes(way: _Way, sources: Sequence[Tensor]) -> Tensor | None:
    """A format of 32 bits moves as its four bytes, each of which bfloat16 holds exactly."""
    dtype, total = sources[0].dtype, None
    tiled = [lookups.shaped(x, x.shape) for x in sources]
    words = tiled if dtype == "int32" else [ttnn.Bitcast(x, "int32") for x in tiled]
    for place in range(0, 32, _BYTE):
        bytes_ = (ttnn.BitwiseAnd(ttnn.RightShift(x, place) if place else x, 0xFF) for x in words)
        if (moved := way.build(*(ttnn.Typecast(x, "bfloat16") for x in bytes_))) is None:
            return None
        word = ttnn.Typecast(moved, "int32")
        total = ttnn.BitwiseOr(total, ttnn.LeftShift(word, place)) if total else word
    return total if dtype == "int32" else ttnn.Bitcast(total, dtype)


def _is_large_copy(op: Any) -> bool:
    if not isinstance(op, ttnn.Reshape) or op.size < LEAST_SIZE or op.spec[1:] != ("bfloat16", "tile", DRAM):
        return False
    x = op.input_tensor
    return min(op.rank, x.rank) > 1 and x.spec.memory == DRAM and not is_view(x.spec, op.shape)


def _is_needed(call: Op) -> bool:
    """The calls of a rejected way lead only to each other."""
    moves = ttnn.Reshape | ttnn.Permute | ttnn.ToLayout | ttnn.Neg
    return any(not isinstance(user, moves) or _is_needed(user) for result in call.results for user in result.users)


class Rearranger:
    """Sees each op as it is lowered. The calls of the ways that it rejects are left unused, and dropped later."""

    def __init__(self, forms: Forms) -> None:
        self._forms = forms
        self._prices: dict[Any, float] = {}
        self._settled: set[Any] = set()  # the calls at which chains begin

    def _may_gain(self, op: Any, plain: Tensor) -> bool:
        is_large = isinstance(op, chains.Move) and op.size >= LEAST_SIZE and op.rank > 1 and op.dtype != "bool"
        return is_large and plain.dtype in _FORMATS and self._forms.context.level > 0 and op not in self._forms.updates

    def fastest(self, op: Any, plain: Any) -> Any:
        """What should stand for `op`: `plain`, its own call, or a faster way from the start of its chain.

        `ttir-keep-nan` has widened the moves whose NaN must not become an infinity.
        """
        if not isinstance(plain, ttnn.DeviceOp) or not isinstance(plain, Tensor):
            return plain
        if self._may_gain(op, plain):
            best = self._fastest(op, plain)
            if len(self._calls_to(best)) > MAX_CALLS:
                self._settled.add(best)
            return best
        self._settled.add(plain)
        return plain

    def hasten_reshapes(self) -> None:
        """Once all is lowered: the copies that were made to give a call its operand in another shape."""
        copies: list[Any] = [op for op in self._forms.main.walk() if _is_large_copy(op) and _is_needed(op)]
        keeps_nan = copies and not self._forms.context.assumes_finite
        kept = set(map(self._forms.current, watch(self._forms.main).told_apart if keeps_nan else ()))
        for op in copies:
            x = op.operands[0]
            width = math.gcd(op.shape[-1], x.shape[-1])
            if width % TILE == 0 and op.size <= width * chains.MAX_POSITIONS and x not in kept:
                with op.before():
                    rows = lookups.pick_rows(self._forms, [x], width, np.arange(op.size // width), op.shape)
                    found = lookups.shaped(rows, op.shape)
                self._settled.add(x)
                if self._price([op]) > LEAST_GAIN * self._price(self._calls_to(found)):
                    op.replace(found)

    def _fastest(self, op: Tensor, best: Tensor) -> Tensor:
        shape = _wanted_shape(op)
        old = self._calls_to(finished := lookups.shaped(best, shape))
        if self._price(old) < FAST_ENOUGH * self._price_of(ttnn.Neg(finished)):
            return best
        for way in _ways(self._forms, op, shape):
            if (found := self._built(op, way)) is not None:
                new = self._calls_to(lookups.shaped(found, shape))
                if self._price(old.keys() - new) > LEAST_GAIN * self._price(new.keys() - old):
                    best, old = found, new
        return best

    def _built(self, op: Tensor, way: _Way) -> Tensor | None:
        sources = [self._as_it_lies(x) for x in way.sources]
        if {x.dtype for x in sources} != {dtypes.storage(op.dtype)}:
            return None
        if sources[0].dtype == "bfloat16" or way.takes_any_format:
            return way.build(*sources)
        return None if way.fill else _by_bytes(way, sources)

    def _as_it_lies(self, x: Tensor) -> Tensor:
        current = self._forms.current(x)
        return convert(current, current.spec._replace(memory=DRAM)) if current else self._forms.tiled(x)

    def _calls_to(self, result: Tensor) -> dict[Any, None]:
        calls, pending = dict[Any, None](), [result]
        while pending:
            if isinstance(x := pending.pop(), ttnn.DeviceOp) and x not in calls and x not in self._settled:
                calls[x] = None
                pending += x.operands
        return calls

    def _price(self, calls: Iterable[Any]) -> float:
        """Infinite where ttnn would refuse one. The calls that cut and join bytes will share two kernels."""
        moves = (call for call in calls if not isinstance(call, ttnn.Elementwise) or call.dtype == "bfloat16")
        return math.fsum(map(self._price_of, moves))

    def _price_of(self, call: Any) -> float:
        key = call.name, call.properties, *[x.spec for x in (*call.operands, call)]
        if key not in self._prices:
            record, chip = call.record(), self._forms.context.chip
            try:
                record.scratch(chip)
                self._prices[key] = estimate(record, chip).ns
            except DeviceError:
                self._prices[key] = math.inf
        return self._prices[key]
