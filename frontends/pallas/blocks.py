"""JAX's primitives on whole blocks: moves, reductions and products."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware import dtypes, shapes
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import Shape
from ttc.passes.kernels.blocks import Array, BlockBuilder, Int, Side, Unsupported
from ttc.passes.kernels.blocks.arrays import usual_sides
from ttc.passes.kernels.blocks.values import CUTS_TILES

# From the builder, the result's shape and type, the operands, and the primitive's parameters by name.
RULES: dict[str, Callable[..., Tensor]] = {}
# Of the three bfloat16 parts of each float32 factor, the pairs whose products count; the smallest first.
_PAIRS = {"HIGH": ((0, 1), (1, 0), (0, 0)), "HIGHEST": ((0, 2), (2, 0), (1, 1), (0, 1), (1, 0), (0, 0))}


def _rule(*names: str) -> Callable[[Callable[..., Tensor]], Callable[..., Tensor]]:
    def register(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def settled(builder: BlockBuilder, x: Tensor) -> None:
    """Works it out now, unless that is nothing but moves and numbers, for what will take it several times."""
    while isinstance(x, ttir.Movement) and x not in builder.values.leaves:
        x = x.input
    if builder.values.sources(x) and builder.values.arrays_of(x):
        builder.values.leaves[x] = builder.kept(x)


@_rule("broadcast_in_dim")
def _broadcast(builder: BlockBuilder, out: Any, x: Tensor, *, broadcast_dimensions: Sequence[int], **_: Any) -> Tensor:
    sizes = dict(zip(broadcast_dimensions, x.shape))
    if math.prod(out.shape) > x.size:
        settled(builder, x)
    return build.broadcast(build.reshape(x, [sizes.get(d, 1) for d in range(len(out.shape))]), out.shape)


@_rule("reshape", "squeeze", "expand_dims")
def _reshape(
    builder: BlockBuilder, out: Any, x: Tensor, *, dimensions: Any = None, new_sizes: Any = None, **_: Any
) -> Tensor:
    return build.reshape(build.permute(x, dimensions) if new_sizes and dimensions else x, out.shape)


@_rule("transpose")
def _transpose(builder: BlockBuilder, out: Any, x: Tensor, *, permutation: Sequence[int]) -> Tensor:
    return build.permute(x, permutation)


@_rule("iota")
def _iota(builder: BlockBuilder, out: Any, *, dimension: int, **_: Any) -> Tensor:
    return build.broadcast(
        build.cast(build.iota(out.shape[dimension], dimension, len(out.shape)), str(out.dtype)), out.shape
    )


@_rule("slice")
def _slice(
    builder: BlockBuilder, out: Any, x: Tensor, *, start_indices: Shape, limit_indices: Shape, strides: Any
) -> Tensor:
    for dimension, span in enumerate(zip(start_indices, limit_indices, strides or [1] * x.rank)):
        x = _cut(builder, x, dimension, *span)
    return x


def _cut(builder: BlockBuilder, x: Tensor, dimension: int, begin: int, end: int, step: int = 1) -> Tensor:
    if end - begin <= step and x.shape[dimension] > 1 and builder.sides_for(x)[dimension] is not Side.PLANES:
        return picked(builder, x, dimension, begin)
    return build.slice_along(x, dimension, begin, end, step)


def picked(builder: BlockBuilder, x: Tensor, dimension: int, position: Int) -> Tensor:
    """One row or column of the tiles, as the largest where all others are hidden."""
    if not dtypes.is_float(x.dtype):
        raise Unsupported(f"a kernel cannot take one row or column of {x.dtype}", remedy=CUTS_TILES)
    shape = build.along(x.shape[dimension], dimension, x.rank)
    is_chosen = build.equal(builder.ramp(0 - position, tuple(int(size > 1) for size in shape), shape), 0)
    return build.retype(
        builder.read(builder.reduce(build.where(is_chosen, x, -math.inf), dimension, "row_max")), x.dtype
    )


@_rule("concatenate")
def _concatenate(builder: BlockBuilder, out: Any, *parts: Tensor, dimension: int) -> Tensor:
    whole, start = builder.scratch(out.shape, parts[0].dtype), 0
    unit = 1 if whole.sides[dimension] is Side.PLANES else TILE
    for part in parts:
        if start % unit:
            raise Unsupported(f"a kernel cannot join a part at {start}", remedy=CUTS_TILES)
        builder.assign({whole.window(shapes.resized((0,) * part.rank, dimension, start // unit), part.shape): part})
        start += part.shape[dimension]
    return builder.read(whole)


@_rule("stack")
def _stack(builder: BlockBuilder, out: Any, *parts: Tensor, axis: int) -> Tensor:
    return _concatenate(
        builder, out, *(build.reshape(x, shapes.resized(out.shape, axis, 1)) for x in parts), dimension=axis
    )


def split(builder: BlockBuilder, outs: Sequence[Any], x: Tensor, axis: int) -> list[Tensor]:
    """Parts of a lower rank have one element along the axis."""
    ends = list(itertools.accumulate((out.shape[axis] if out.ndim == x.rank else 1 for out in outs), initial=0))
    return [
        build.reshape(_cut(builder, x, axis, *span), out.shape) for span, out in zip(itertools.pairwise(ends), outs)
    ]


def _reduce(
    name: str, is_negated: bool, builder: BlockBuilder, out: Any, x: Tensor, *, axes: Sequence[int], **_: Any
) -> Tensor:
    dtype, given = x.dtype, x.input if isinstance(x, ttir.Typecast) else x
    if dtypes.is_integer(dtype) and given.dtype != "bool":
        raise Unsupported(
            f"a kernel cannot reduce {dtype}", remedy="Convert it to float32, which is exact up to 2**24."
        )
    x = build.cast(x, "float32")
    x = build.negate(x) if is_negated else x
    for axis in sorted(axes, reverse=True):
        x = builder.read(builder.reduce(x, axis, name))
    return build.reshape(build.cast(build.negate(x) if is_negated else x, dtype), out.shape)


for _name, _kind in {"sum": "row_sum", "max": "row_max", "min": "row_max", "or": "row_max", "and": "row_max"}.items():
    RULES[f"reduce_{_name}"] = functools.partial(_reduce, _kind, _name in ("min", "and"))


@_rule("dot_general")
def dot(
    builder: BlockBuilder,
    out: Any,
    a: Tensor,
    b: Tensor,
    *,
    dimension_numbers: Any,
    precision: Any,
    into: Array | None = None,
    **_: Any,
) -> Tensor:
    """With `into`, it adds the product to that float32 array."""
    (left_depth, right_depth), (left_batch, right_batch) = dimension_numbers
    rows, columns = (
        [d for d in range(x.rank) if d not in (*depth, *batch)]
        for x, depth, batch in ((a, left_depth, left_batch), (b, right_depth, right_batch))
    )
    if not all(dtypes.is_float(x.dtype) for x in (a, b)):
        raise Unsupported(f"the matrix unit cannot multiply {a.dtype} by {b.dtype}", remedy="Use float32 or bfloat16.")
    if len(left_depth) != 1 or len(columns) > 1:
        raise Unsupported("a kernel's product sums over one dimension, and its right factor has at most one more")
    planes = [a.shape[d] for d in (*left_batch, *rows[:-1])]
    a = build.reshape(build.permute(a, [*left_batch, *rows, *left_depth]), (*planes, -1, a.shape[left_depth[0]]))
    b = build.permute(b, [*right_batch, *right_depth, *columns])
    b = build.reshape(b, (*planes[: len(left_batch)], *[1] * len(rows[:-1]), a.shape[-1], -1))
    if a.shape[-1] == 1:
        return build.reshape(
            build.cast(build.multiply(build.cast(a, "float32"), build.cast(b, "float32")), str(out.dtype)), out.shape
        )
    if a.shape[-1] % TILE:
        a, b = builder.masked(a, a.rank - 1, a.shape[-1], 0), builder.masked(b, b.rank - 2, a.shape[-1], 0)
    asked = [getattr(each, "name", "") for each in (precision if isinstance(precision, tuple) else [precision])]
    level = (
        "HIGHEST" if any(name not in ("", "DEFAULT", "HIGH") for name in asked) else "HIGH" if "HIGH" in asked else ""
    )
    lefts, rights = (_parts(builder, x, bool(level), x is b and x is not a) for x in (a, b))
    total = into or builder.scratch((*planes, a.shape[-2], b.shape[-1]), "float32", "product")
    pairs = [(i, j) for i, j in _PAIRS.get(level, [(0, 0)]) if i < len(lefts) and j < len(rights)]
    for number, (i, j) in enumerate(pairs):
        steps = tuple(step * (size > 1) for step, size in zip(rights[j].steps, b.shape[:-2]))
        builder.multiply(total, lefts[i], rights[j].with_planes(tuple(planes), steps), int(bool(number or into)))
    return build.reshape(build.cast(builder.read(total), str(out.dtype)), out.shape)


def _parts(builder: BlockBuilder, x: Tensor, is_precise: bool, may_be_transposed: bool) -> list[Array]:
    """Factors whose sum is `x`, and that the matrix unit reads whole if it is to be precise."""
    if not is_precise or x.dtype == "bfloat16":
        return [builder.factor(x, may_be_transposed=may_be_transposed)]
    parts, rest = [], builder.read(builder.kept(x, usual_sides(x.rank)))
    for _ in range(3):
        parts.append(builder.kept(build.cast(rest, "bfloat16"), usual_sides(x.rank)))
        high = build.cast(builder.read(parts[-1]), "float32")
        rest = build.where(build.elementwise(ttir.IsFinite, high), build.subtract(rest, high), 0)
    return parts
