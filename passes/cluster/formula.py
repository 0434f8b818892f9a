"""A group of calls as a formula of tile ops, with the tensors that it reads and gives."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ttc.dialects import ttnn
from ttc.dialects.kit import Op, Tensor, TensorOp
from ttc.hardware.kernels.ir import KernelTensor, as_matrices, strides
from ttc.hardware.kernels.streams import Stream, Term
from ttc.hardware.kernels.tile_math import FROM_BITS, LOOSE_PRODUCT, TO_BITS
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import Shape
from ttc.passes.cluster.calls import Terms, is_plain, is_plain_view
from ttc.passes.cluster.constants import Ramps


class Formula:
    """`movable` are the ops around the group, whose operands it may read in their stead. `keeps_nan` costs a little."""

    def __init__(self, group: Sequence[TensorOp], movable: Collection[Op], ramps: Ramps, *, keeps_nan: bool) -> None:
        self._movable, self._ramps, self._terms, self._keeps_nan = movable, ramps, Terms(), keeps_nan
        reduced = [op.input_tensor for op in group if isinstance(op, ttnn.Reduction)]
        self.has_rows, shape = bool(reduced), (reduced or group)[-1].shape
        self._width = as_matrices(shape)[-1]  # a value for each row is seen as broadcast along it
        self.last = group[-1]
        self._values: dict[Any, int] = {}
        self.inputs: dict[Tensor, int] = {}
        self.replaced: dict[Op, None] = dict.fromkeys(group)
        self._group = set(group)
        needed = [op for op in group if self.outside_users(op)]
        # A sum in another order has other bits anyway, so such a kernel stays in float32 until it gives a result.
        keeps_bits = not any(isinstance(op, ttnn.Sum | ttnn.Mean) for op in group)
        for op in group:
            given = [getattr(op, name) for name in op.fields if op.fields[name].kind == "operand"]
            operands = [self._operand(each, op) for each in given]
            self._values[op] = self._terms.call(op, operands, is_rounded=keeps_bits)
        self.results = [self._last_view(op) for op in needed]
        outputs = tuple(self._values[op] for op in needed)
        if not keeps_bits:  # only on the way out, or a rounded maximum would equal none of its values
            outputs = tuple(self._terms.rounded(value, op.dtype) for value, op in zip(outputs, needed))
        outputs = tuple(self._across(TO_BITS, value, op) for value, op in zip(outputs, needed))
        is_coarse = all(tensor.dtype == "bfloat16" or tensor.size == 1 for tensor in (*self.inputs, *self.results))
        terms = _loosened(
            tuple(self._terms.numbers), may_merge=is_coarse and min(op.size for op in needed or group) > 1
        )
        self.stream = Stream(shape, terms, outputs)
        self.input_types, self.output_types = (
            tuple(KernelTensor(tensor.shape, tensor.dtype) for tensor in side) for side in (self.inputs, self.results)
        )

    def _across(self, step: str, value: int, tensor: Tensor) -> int:
        """A value on its way from a buffer, or to one."""
        return self._terms.add(step, [value]) if self._keeps_nan and tensor.dtype == "bfloat16" else value

    def outside_users(self, tensor: Tensor) -> list[Any]:
        users: list[Any] = [user for user in tensor.users if user not in self._group]
        return [user for user in users if not self._is_view(user) or self.outside_users(user)]

    def _last_view(self, op: TensorOp) -> TensorOp:
        """A result that is only ever reshaped is made in that shape."""
        user, *others = self.outside_users(op)
        return self._last_view(user) if not others and self._is_view(user) else op

    def _is_view(self, op: Any) -> bool:
        return op in self._movable and is_plain_view(op)

    def _beneath_views(self, tensor: Any) -> Any:
        while self._is_view(tensor):
            tensor = tensor.input_tensor
        return tensor

    def _operand(self, given: Tensor | float, op: TensorOp) -> int:
        if not isinstance(given, Tensor):
            return self._terms.constant(given, op.dtype)
        source = self._beneath_views(given)
        if source in self._values:
            return self._values[source]
        if isinstance(source, ttnn.Full):
            self.replaced[source] = None
            return self._terms.constant(source.fill_value, source.dtype)
        shape = (*as_matrices(op.shape)[:-1], self._width)
        if self._can_fold(given) and isinstance(given, ttnn.Repeat) and _only_broadcasts(given):
            self.replaced[given], given = None, given.input_tensor
            source = self._beneath_views(given)
        if given.size == 1:
            return self._element(source)
        view = extent = _with_rank(given.shape, len(shape))
        start = (0,) * len(shape)
        if self._can_fold(source) and isinstance(source, ttnn.Slice) and _reads_whole_tiles(source, given):
            self.replaced[source] = None
            view, start = source.input_tensor.shape, source.slice_start
            source = self._beneath_views(source.input_tensor)
        elif ramp := self._ramps.find(source, view):
            positions = self._terms.add("iota", (), shape, (ramp.start,), ramp.steps)
            return self._terms.is_negative(positions, source.dtype) if ramp.is_mask else positions
        number = self.inputs.setdefault(source, len(self.inputs))
        view, start = _with_rank(view, len(shape)), _with_rank(start, len(shape), 0)
        return self._across(FROM_BITS, self._terms.add("tensor", (), number, shape, view, start, extent), source)

    def _element(self, source: Any) -> int:
        """A scalar is read where it lies, however it was cut out."""
        index = 0
        while isinstance(source, ttnn.Slice | ttnn.Reshape) and self._can_fold(source):
            if isinstance(source, ttnn.Slice):
                self.replaced[source] = None
                place = np.multiply(np.unravel_index(index, source.shape), source.slice_step) + source.slice_start
                index = int(np.dot(place, strides(source.input_tensor.shape)))
            source = source.input_tensor
        return self._terms.add("element", (), self.inputs.setdefault(source, len(self.inputs)), index)

    def _can_fold(self, tensor: Any) -> bool:
        return tensor in self._movable and bool(tensor.operands) and is_plain(tensor.operands[0])


def _loosened(terms: tuple[Term, ...], *, may_merge: bool) -> tuple[Term, ...]:
    """A product is merged with a sum only between bfloat16 tensors, where float32's last bit is of no account."""
    sums = () if may_merge else ("add_binary_tile", "sub_binary_tile", "row_sum")
    summed = {operand for term in terms if term.name in sums for operand in term.terms}
    for number in reversed(range(len(terms))):  # the C++ compiler sees through these
        if number in summed and terms[number].name in ("negative_tile", "copy_dest_values"):
            summed.update(terms[number].terms)
    is_loose = (term.name == "mul_binary_tile" and number not in summed for number, term in enumerate(terms))
    return tuple(term._replace(name=LOOSE_PRODUCT) if loose else term for term, loose in zip(terms, is_loose))


def _with_rank(sizes: Shape, rank: int, filler: int = 1) -> Shape:
    return (filler,) * (rank - len(sizes)) + tuple(sizes)


def _only_broadcasts(op: ttnn.Repeat) -> bool:
    return all(1 in pair for pair in zip(op.input_tensor.shape, op.repeat_dims))


def _reads_whole_tiles(op: ttnn.Slice, seen_as: Tensor) -> bool:
    is_aligned = all(at % TILE == 0 for at in op.slice_start[-2:]) and math.prod(op.slice_step) == 1
    return is_aligned and _with_rank(op.shape, seen_as.rank) == seen_as.shape
