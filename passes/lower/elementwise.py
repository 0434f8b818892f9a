"""Elementwise ops."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from ttc.dialects import ttir, ttnn
from ttc.dialects.kit import Tensor
from ttc.dialects.kit.graph import DECLARED
from ttc.dialects.ttir import build
from ttc.hardware import dtypes
from ttc.hardware.arithmetic import FUNCTIONS
from ttc.hardware.ops.elementwise import CALL_OF
from ttc.hardware.tensors import Shape, is_view
from ttc.passes.lower.forms import Forms, lowers, number_for, padded_size

MAX_BROADCAST_RANK = 5
_CALLS = {f"ttir.{FUNCTIONS[name].ttir or name}": ttnn.op_of(call) for name, call in CALL_OF.items()}


def _with_a_call(family: type) -> list[Any]:
    return [kind for name, kind in DECLARED.items() if issubclass(kind, family) and name in _CALLS]


def _device_shapes(forms: Forms, op: ttir.Elementwise) -> list[Shape]:
    """The shape in which to take each operand: one that an operand already has, where the others can follow."""
    present = [held.shape for x in op.operands if x.size == op.size and (held := forms.lying(x))]
    for shape in () if op in forms.updates else sorted(present, key=lambda shape: (padded_size(shape), -len(shape))):
        if padded_size(shape) <= 2 * padded_size(op.shape):
            shapes = [_following(x.shape, op.shape, shape) for x in op.operands]
            if None not in shapes and len(shape) <= MAX_BROADCAST_RANK:
                return [shape for shape in shapes if shape is not None]
    return (
        _merge_dimensions(op)
        if op.rank > MAX_BROADCAST_RANK or _lies_merged(forms, op)
        else [x.shape for x in op.operands]
    )


def _lies_merged(forms: Forms, op: ttir.Elementwise) -> bool:
    """As flat images do, to each of which a vector of its own is added."""
    whole = [(x, forms.current(x)) for x in op.operands if x.shape == op.shape]
    if op.rank < 4 or op in forms.updates or not whole or not (held := whole[0][1]) or is_view(held.spec, op.shape):
        return False
    return is_view(held.spec, _merge_dimensions(op)[op.operands.index(whole[0][0])])


def _following(own: Shape, result: Shape, device: Shape) -> Shape | None:
    """An operand's shape when the result's is `device`, if it has one."""
    size = math.prod(own)
    if own == result:
        return device
    if size == 1:
        return (1,) * len(device)
    if size == own[-1] and device[-1:] == own[-1:]:
        return (1,) * (len(device) - 1) + own[-1:]
    if own == (*result[:-1], 1) and device[-1:] == result[-1:]:
        return (*device[:-1], 1)
    padded_own, padded_result = ((1,) * len(device) + shape for shape in (own, result))
    return padded_own[-len(device) :] if padded_result[-len(device) :] == device else None


def _merge_dimensions(op: ttir.Elementwise) -> list[Shape]:
    """Neighbouring dimensions in which the same operands broadcast are one."""
    columns = [column for column in zip(*(x.shape for x in op.operands)) if max(column) > 1]
    groups = [list(group) for _, group in itertools.groupby(columns, lambda column: [size == 1 for size in column])]
    return [tuple(math.prod(column[i] for column in group) for group in groups) for i in range(len(op.operands))]


def _operands(forms: Forms, op: ttir.Elementwise, device_format: str, numbers: Sequence[bool]) -> list[Any]:
    """`numbers` says which operands the call can take as a Python number."""
    shapes, operands = _device_shapes(forms, op), []
    outer = [max(sizes) for sizes in zip(*shapes)][:-MAX_BROADCAST_RANK]
    for x, shape, may_be_number in zip(op.operands, shapes, numbers):
        if may_be_number and (value := build.scalar_of(x)) is not None and x.size == 1:
            operands.append(number_for(value, device_format))
            continue
        tensor: Any = forms.tiled(x, shape, device_format)
        if list(shape[: len(outer)]) != outer:
            counts = [size // own for size, own in zip(outer, shape)]
            tensor = ttnn.Repeat(tensor, (*counts, *[1] * MAX_BROADCAST_RANK))
        operands.append(tensor)
    return operands


def _only_operand(forms: Forms, op: ttir.Unary, device_format: str = "") -> Tensor:
    return _operands(forms, op, device_format or forms.format_of(op.input), [False])[0]


@lowers(*_with_a_call(ttir.Unary))
def unary(forms: Forms, op: ttir.Unary) -> Tensor:
    return _CALLS[op.name](_only_operand(forms, op))


@lowers(ttir.GeluTanh)
def gelu_tanh(forms: Forms, op: ttir.GeluTanh) -> Tensor:
    return ttnn.Gelu(_only_operand(forms, op), "Tanh")


@lowers(*_with_a_call(ttir.Binary))
def binary(forms: Forms, op: ttir.Binary) -> Tensor:
    device_format = forms.format_of(op.lhs)
    takes_number = not isinstance(op, ttir.Atan2) and op.lhs.dtype != "bool"
    a, b = _operands(forms, op, device_format, [False, takes_number])
    return ttnn.Div(a, b, "trunc") if isinstance(op, ttir.Div) and device_format == "int32" else _CALLS[op.name](a, b)


@lowers(ttir.Where)
def where(forms: Forms, op: ttir.Where) -> Tensor:
    device_format = forms.format_of(op.first if op.dtype == "bool" else op.second)
    is_float = dtypes.is_float(device_format)  # ttnn passes where's scalars as floats
    return ttnn.Where(*_operands(forms, op, device_format, [False, is_float, is_float]))


@lowers(ttir.Typecast)
def typecast(forms: Forms, op: ttir.Typecast) -> Tensor:
    device_format = dtypes.storage(op.dtype)
    if op.input.dtype == "bool":  # 0 and 1, which may be in this format already
        return _only_operand(forms, op, device_format)
    return ttnn.Typecast(_only_operand(forms, op), device_format)


@lowers(ttir.Bitcast)
def bitcast(forms: Forms, op: ttir.Bitcast) -> Tensor:
    x = _only_operand(forms, op)
    if op.input.dtype == "uint16":
        return ttnn.Bitcast(ttnn.Typecast(x, "uint16"), op.dtype)
    bits = ttnn.Bitcast(x, op.dtype)
    return ttnn.Typecast(bits, "int32") if op.dtype == "uint16" else bits
