"""Lowers an op that works row by row on the rows as they lie, such as those of [32, 1, width] in one row of tiles."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

from ttc.dialects import ttir
from ttc.dialects.kit import Op, Tensor
from ttc.hardware.tensors import Shape, is_view
from ttc.passes.lower.forms import Forms, padded_size


def _one_matrix(shape: Shape) -> Shape:
    return (*(1,) * (len(shape) - 2), math.prod(shape[:-1]), shape[-1])


def _is_along_rows(op: Op) -> bool:
    match op:
        case ttir.Slice():
            return True
        case ttir.Pad():
            return not any(op.padding[:-2])
        case ttir.Concat() | ttir.Gather():
            return op.dim == op.rank - 1
        case ttir.AlongDimension():
            return op.dimension == op.rank - 1
        case ttir.Reduction():
            return op.keep_dim and op.dim_arg == (op.rank - 1,)
    return False


def _lies_folded(forms: Forms, x: Tensor) -> bool:
    """Whether it would take a copy to give `x` its own shape, in more tiles."""
    held, size = forms.lying(x), padded_size(x.shape)
    if not held or is_view(held, x.shape) or padded_size(held.shape) >= size:
        return False
    return is_view(held, _one_matrix(x.shape)) or size >= 2 * padded_size(_one_matrix(x.shape))


def _is_foldable(forms: Forms, op: Op) -> bool:
    if not _is_along_rows(op) or not isinstance(op, Tensor) or op.rank < 3:
        return False
    has_same_rows = all(x.shape[:-1] == op.shape[:-1] for x in op.operands)
    return has_same_rows and _lies_folded(forms, max(op.operands, key=lambda x: x.size))


@contextlib.contextmanager
def on_folded_rows(forms: Forms, op: Any) -> Iterator[Op]:
    """The op to lower in place of `op`: itself, or for the time of the block its twin on one matrix."""
    if not _is_foldable(forms, op):
        yield op
        return
    views = {x: ttir.Reshape(x, _one_matrix(x.shape)) for x in dict.fromkeys(op.operands)}
    bounds = {"ends": (*views[op.input].shape[:-1], op.ends[-1])} if isinstance(op, ttir.Slice) else {}
    twin = op.clone(views.__getitem__, **bounds)
    yield twin
    for made in (twin, *views.values()):
        made.erase()
