"""The fast way to run a kernel: each op once over all its tiles, without their padding."""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ttc.hardware import dtypes, formats
from ttc.hardware.kernels.ir import Kernel, as_matrices
from ttc.hardware.kernels.members import members_of
from ttc.hardware.kernels.streams import ROW_REDUCTIONS, Stream, Term
from ttc.hardware.kernels.tile_math import FROM_BITS, TILE_OPS, TO_BITS, packed, reduce_rows
from ttc.hardware.tensors import Shape
from ttc.hardware.values.arrays import blocks, compact, expand
from ttc.hardware.values.contents import Contents

BLOCK_ELEMENTS = 1 << 20  # bounds the temporaries; smaller blocks cost more in calls and copies than they gain
_COPIES = ("abs_tile", "negative_tile", "copy_dest_values", "stored", FROM_BITS, TO_BITS)
_KEEP_MAGNITUDES = {**dict.fromkeys(_COPIES, 0), "where_tile": 1}
_ALWAYS_FLUSHED = ("round_bf16_tile", "typecast_to_fp32_tile")


class _Step(NamedTuple):
    function: Callable[..., np.ndarray]
    operands: tuple[int, ...]
    result: int
    last_uses: list[int]


def _flush(register: np.ndarray) -> np.ndarray:
    return formats.flushed(register.view(np.float32))


class StreamRunner:
    """Values have the numbers of the stream's terms. `~n` is term `n` as arithmetic reads it, without denormals."""

    def __init__(self, kernel: Kernel, stream: Stream) -> None:
        stored = [Term("stored", (term,), (output.dtype,)) for term, output in zip(stream.outputs, kernel.outputs)]
        terms = (*stream.terms, *stored)
        stream = Stream(stream.shape, terms, tuple(range(len(stream.terms), len(terms))))
        self._kernel, self._stream, self._shape = kernel, stream, as_matrices(stream.shape)
        self._has_rows = any(term.name in ROW_REDUCTIONS for term in stream.terms)
        self._widths = [as_matrices(output.shape)[-1] for output in kernel.outputs]  # the stream's, or 1
        self._flushed: set[int] = set()
        self._leaves: dict[int, Term] = {}
        self._steps: list[_Step] = []
        self._uses = Counter(operand for term in stream.terms for operand in term.terms)
        for number, term in enumerate(stream.terms):
            self._plan(number, term)
        needed = set(stream.outputs)
        for step in reversed(self._steps):
            step.last_uses.extend(set(step.operands) - needed)
            needed.update(step.operands)
        self._leaves = {number: term for number, term in self._leaves.items() if number in needed}

    def _plan(self, number: int, term: Term) -> None:
        if not term.terms:
            self._leaves[number] = self._leaves[~number] = term
            self._flushed.add(~number)
            return
        if term.name in ROW_REDUCTIONS:
            reduce = functools.partial(reduce_rows, term.name, self._shape[-1])
            self._steps.append(_Step(reduce, (self._as_number(term.terms[0]),), number, []))
            self._flushed.add(number)
            return
        op = TILE_OPS.get(term.name)
        function: Any = op or functools.partial(packed, device_format=term.detail[0])
        is_arithmetic = bool(op and op.is_arithmetic)
        operands = tuple(map(self._as_number, term.terms)) if is_arithmetic else term.terms
        kept = operands[_KEEP_MAGNITUDES[term.name] :] if term.name in _KEEP_MAGNITUDES else None
        if is_arithmetic or term.name in _ALWAYS_FLUSHED or (kept and self._flushed.issuperset(kept)):
            self._flushed.add(number)
        if term.name == "round_bf16_tile" and self._is_fresh(operands[0]):  # round in place
            function, operands = self._steps.pop()[:2]
            function = functools.partial(function, result_format="bfloat16")
        self._steps.append(_Step(function, operands, number, []))

    def _is_fresh(self, number: int) -> bool:
        op = TILE_OPS.get(self._stream.terms[number].name)
        return bool(op and op.is_arithmetic and self._uses[number] == 1 and self._steps[-1].result == number)

    def _as_number(self, number: int) -> int:
        if number not in self._flushed and ~number not in self._flushed:
            self._steps.append(_Step(_flush, (number,), ~number, []))
            self._flushed.add(~number)
        return number if number in self._flushed else ~number

    def __call__(self, inputs: Sequence[Contents]) -> tuple[Contents, ...]:
        leaves = {number: self._leaf(term, inputs, number < 0) for number, term in self._leaves.items()}
        shape = np.broadcast_shapes(*{leaf.shape for leaf in leaves.values()}, (1,) * len(self._shape))
        results: list[np.ndarray] = []
        cut, whole_row = (shape[:-1], self._shape[-1]) if self._has_rows else (shape, 1)
        for index in blocks(cut, whole_row, BLOCK_ELEMENTS):
            values = {number: _block_of(leaf, index) for number, leaf in leaves.items()}
            for function, operands, result, last_uses in self._steps:
                values[result] = function(*[values[operand] for operand in operands])
                for operand in last_uses:
                    del values[operand]
            parts = [values[number][..., :width] for number, width in zip(self._stream.outputs, self._widths)]
            if not index:
                results = parts
                break
            sizes = [
                (*shape[:-1], min(shape[-1], width)) if max(output.shape, default=1) > 1 else (1,)
                for output, width in zip(self._kernel.outputs, self._widths)
            ]
            results = results or [np.empty(size, part.dtype) for size, part in zip(sizes, parts)]
            for whole, part in zip(results, parts):
                _block_of(whole, index)[...] = part
        return tuple(
            Contents(self._whole(result, output.shape), is_flushed=number in self._flushed)
            for result, output, number in zip(results, self._kernel.outputs, self._stream.outputs)
        )

    def _whole(self, result: np.ndarray, shape: Shape) -> np.ndarray:
        is_scalar = max(shape, default=1) == 1
        return (result if is_scalar else expand(result, (*self._shape[:-1], shape[-1]))).reshape(shape)

    def _leaf(self, term: Term, inputs: Sequence[Contents], as_number: bool) -> np.ndarray:
        """With one element, or with the rank of the stream's shape, to which it broadcasts."""
        if term.name == "tensor":
            tensor, shape, view, start, extent = term.detail
            is_float = as_number and dtypes.is_float(self._kernel.inputs[tensor].dtype)
            whole = (inputs[tensor].numbers if is_float else inputs[tensor].array).reshape(view)
            array, as_number = whole[tuple(slice(at, at + n) for at, n in zip(start, extent))], as_number > is_float
        elif term.name == "iota":
            shape, (start,), steps = term.detail
            ramps = (np.arange(size if step else 1) * step for size, step in zip(shape, steps))
            array = functools.reduce(np.add, [r.astype(np.int32) for r in np.ix_(*ramps)], np.int32(start))
        else:
            is_constant = term.name == "bits"
            array = (
                np.array(term.detail, np.int32) if is_constant else inputs[term.detail[0]].array.flat[term.detail[1:]]
            )
            return _flush(np.reshape(array, 1)) if as_number else np.reshape(array, 1)
        array = compact(expand(array, shape).reshape(self._shape))
        return _flush(array) if as_number else array


def _block_of(array: np.ndarray, index: tuple[slice, ...]) -> np.ndarray:
    if array.size == 1:
        return array
    return array[tuple(part if size > 1 else slice(None) for part, size in zip(index, array.shape))]


_runner = functools.lru_cache(maxsize=1024)(StreamRunner)


def run_formula(kernel: Kernel, inputs: Sequence[Contents]) -> tuple[Contents, ...]:
    runs = (_runner(member, member.formula)([inputs[n] for n in own]) for member, own in members_of(kernel))
    return tuple(result for results in runs for result in results)
