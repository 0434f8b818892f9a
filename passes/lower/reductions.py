"""Ops that work along dimensions, and matrix products."""

import itertools
import math

from ttc.dialects import ttir, ttnn
from ttc.dialects.kit import Tensor
from ttc.hardware import dtypes
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import DRAM, Shape, TensorSpec, has_padding, is_view
from ttc.passes.lower.forms import MAX_ROWS_RANK, Forms, lowers, usual_form
from ttc.passes.native import compute_config

ARGMAX_ROWS_AT_ONCE = 128
_REDUCTIONS: dict[type, type[ttnn.Reduction]] = {
    ttir.Sum: ttnn.Sum,
    ttir.Mean: ttnn.Mean,
    ttir.Max: ttnn.Max,
    ttir.Min: ttnn.Min,
}


def _as_one_column(held: TensorSpec, shape: Shape, dimensions: tuple[int, ...]) -> Shape | None:
    """A run of dimensions before the last takes one program as one dimension, and else three for each further one.

    It is merged unless that would copy a tensor which could be used as it lies.
    """
    first, last = dimensions[0], len(shape) - 1
    if not 1 < len(dimensions) <= last < MAX_ROWS_RANK or dimensions != tuple(range(first, last)):
        return None
    merged = (*shape[:first], math.prod(shape[first:last]), shape[last])
    return merged if is_view(held, merged) or not is_view(held, shape) else None


def _along(forms: Forms, x: Tensor, dimensions: tuple[int, ...]) -> tuple[Tensor, tuple[int, ...]]:
    """The operand, and the dimensions in it. A flat image is reduced over its pixels as it lies."""
    current, shape = forms.current(x), x.shape
    all_rows = math.prod(shape[d] for d in dimensions) * shape[-1] == x.size and dimensions[-1] != x.rank - 1
    if all_rows and current and current.shape[-2:] == (x.size // shape[-1], shape[-1]):
        shape, dimensions = current.shape, (current.rank - 2,)
    elif merged := _as_one_column(current.spec if current else usual_form(x.spec), shape, dimensions):
        shape, dimensions = merged, dimensions[:1]
    elif len(shape) > MAX_ROWS_RANK:  # neighbouring dimensions that are treated alike are one
        groups = [(inside, list(group)) for inside, group in itertools.groupby(range(x.rank), dimensions.__contains__)]
        shape = tuple(math.prod(x.shape[d] for d in group) for _, group in groups)
        dimensions = tuple(index for index, (inside, _) in enumerate(groups) if inside)
    if len(shape) == 1:
        shape, dimensions = (1, *shape), (1,)
    return forms.tiled(x, shape, forms.format_of(x)), dimensions


def _would_meet_padding(op: ttir.Reduction, x: Tensor, dimensions: tuple[int, ...]) -> bool:
    """ttnn.max pads with one more than the least int32, which is also how an unsigned zero is compared here."""
    return isinstance(op, ttir.Max) and op.dtype == "int32" and any(has_padding(x.spec, d) for d in dimensions)


@lowers(*_REDUCTIONS)
def reduction(forms: Forms, op: ttir.Reduction) -> Tensor:
    current = forms.current(op.input)
    if op.size == 1 and current and 2 <= current.rank <= MAX_ROWS_RANK and current.size > 1:  # all of it, as it lies
        x = forms.tiled(op.input, current.shape, forms.format_of(op.input))
        dimensions = tuple(d for d, size in enumerate(x.shape) if size > 1)
    else:
        x, dimensions = _along(forms, op.input, op.dim_arg)
    if _would_meet_padding(op, x, dimensions):
        return ttnn.BitwiseNot(ttnn.Min(ttnn.BitwiseNot(x), dimensions))
    return _REDUCTIONS[type(op)](
        x, dimensions, True, compute_config(forms.context) if dtypes.is_float(x.dtype) else None
    )


@lowers(ttir.Argmax)
def argmax(forms: Forms, op: ttir.Argmax) -> Tensor:
    x, (dimension,) = _along(forms, op.input, op.dim_arg)
    if dimension != x.rank - 1:
        x = ttnn.Permute(x, (*(d for d in range(x.rank) if d != dimension), dimension))
    # ttnn searches tiles on one core, and shares the rows of a row-major tensor among many.
    in_rows = x.shape[-1] > TILE or not dtypes.is_float(x.dtype)
    # With the dimension dropped, the cores meet once for each matrix, not for each row; L1 holds what they found.
    keepdim = not (in_rows and x.shape[-2] <= ARGMAX_ROWS_AT_ONCE)
    positions = ttnn.Argmax(ttnn.ToLayout(x, "row_major") if in_rows else x, x.rank - 1, keepdim)
    return ttnn.Typecast(ttnn.ToLayout(positions, "tile"), "int32")


@lowers(ttir.Cumsum)
def cumsum(forms: Forms, op: ttir.Cumsum) -> Tensor:
    x, (dimension,) = _along(forms, op.input, (op.dimension,))
    return ttnn.Cumsum(x, dimension)


@lowers(ttir.Argsort)
def argsort(forms: Forms, op: ttir.Argsort) -> Tensor:
    x, (dimension,) = _along(forms, op.input, (op.dimension,))
    return ttnn.Sort(x, dimension).results[1]


@lowers(ttir.Softmax, ttir.LogSoftmax)
def softmax(forms: Forms, op: ttir.Softmax | ttir.LogSoftmax) -> Tensor:
    x, (dimension,) = _along(forms, op.input, (op.dimension,))
    if isinstance(op, ttir.LogSoftmax):
        return ttnn.LogSoftmax(x, dimension, compute_config(forms.context))
    return ttnn.Softmax(x, dimension, op.numericStable, compute_config(forms.context))


def _row(forms: Forms, vector: Tensor | None) -> Tensor | None:
    """An argument that is no weight is on the device as a vector, which has the tiles of a row."""
    as_it_is = vector and forms.is_argument(vector) and not forms.is_weight(vector) and not vector.producer
    return vector and forms.tiled(vector, vector.shape if as_it_is else (1, vector.size))


@lowers(ttir.LayerNorm, ttir.RmsNorm)
def norm(forms: Forms, op: ttir.Norm) -> Tensor:
    call = ttnn.LayerNorm if isinstance(op, ttir.LayerNorm) else ttnn.RmsNorm
    return call(
        forms.rows(op.input), op.epsilon, _row(forms, op.weight), _row(forms, op.bias), compute_config(forms.context)
    )


@lowers(ttir.Matmul, ttir.Linear)
def matmul(forms: Forms, op: ttir.Matmul) -> Tensor:
    context, has_batch = forms.context, op.b.rank > 2
    if has_batch:  # the device multiplies at most rank 4
        batch = op.b.shape[:-2] if op.b.rank <= 4 else (math.prod(op.b.shape[:-2]),)
        a = forms.tiled(op.a, (*batch, *op.a.shape[-2:]))
        b = forms.tiled(op.b, (*batch, *op.b.shape[-2:]), op.weight_format or "")
    else:
        a = forms.tiled(op.a) if op.transpose_a else forms.rows(op.a)
        b = forms.tiled(op.b, op.b.shape, op.weight_format or "")
    bias, activation = (op.bias, op.activation) if isinstance(op, ttir.Linear) else (None, None)
    fields = (
        a,
        b,
        dtypes.storage(op.dtype),
        op.transpose_a,
        op.transpose_b,
        activation,
        None,
        compute_config(context) if op.precision == "exact" else compute_config(context, a, b),
    )
    if not bias:
        return ttnn.Matmul(*fields)
    computed = forms.current(bias)  # for one row, the residual stream serves as the bias
    as_it_is = computed and 2 <= computed.rank <= a.rank and computed.shape[-1] == bias.size
    return ttnn.Linear(*fields, forms.tiled(bias, computed.shape) if computed and as_it_is else _row(forms, bias))


@lowers(ttir.ExpertMatmul)
def expert_matmul(forms: Forms, op: ttir.ExpertMatmul) -> Tensor:
    is_each = op.a.shape[0] > 1
    a, b = forms.tiled(op.a, op.a.shape[not is_each :]), forms.tiled(op.b, op.b.shape, op.weight_format or "")
    row = TensorSpec((1, op.b.shape[0]), "bfloat16", "row_major", DRAM)
    sparsity = forms.load(ttir.Full(1.0, row.shape, row.dtype), row)
    indices = ttnn.ToLayout(ttnn.Typecast(forms.tiled(op.experts, (1, op.experts.size)), "uint16"), "row_major")
    return ttnn.SparseMatmul(a, b, sparsity, indices, is_each, op.dtype, None, compute_config(forms.context, a, b))
