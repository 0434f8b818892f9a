"""Rotary embedding."""

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware.targets import TILE
from ttc.passes.fuse.formulas import either_order
from ttc.passes.native import is_decoding


def _halved(first: Tensor, second: Tensor) -> Tensor | None:
    """The tensor whose last dimension these two split in the middle."""
    if not isinstance(first, ttir.Slice) or not isinstance(second, ttir.Slice) or first.input is not second.input:
        return None
    x = first.input
    whole_rows = first.shape == second.shape == (*x.shape[:-1], x.shape[-1] / 2) and first.step[-1] == 1
    return x if whole_rows and (first.begins[-1], second.begins[-1]) == (0, first.shape[-1]) else None


def _products(x: Tensor) -> tuple[tuple[Tensor, Tensor], ...]:
    return either_order(x) if isinstance(x, ttir.Multiply) else ()


def fuse_rotary(op: ttir.Add) -> Tensor | None:
    """x * cos + [-x2, x1] * sin"""
    for straight, turned in either_order(op):
        for rotated, sin in _products(turned):
            match rotated:
                case ttir.Concat((ttir.Neg(second), first), dim) if dim == op.rank - 1 and (
                    x := _halved(first, second)
                ):
                    cos = next((cos for same, cos in _products(straight) if same is x), None)
                    return _rotary(x, cos, sin) if cos and x.shape == op.shape else None
    return None


def fuse_rotary_halves(op: ttir.Concat) -> Tensor | None:
    """[x1 * cos - x2 * sin, x2 * cos + x1 * sin]"""
    match op.inputs:
        case (ttir.Subtract(left, right), ttir.Add() as upper) if op.dim == op.rank - 1:
            for (first, cos), (second, sin) in ((a, b) for a in _products(left) for b in _products(right)):
                x, is_per_column = _halved(first, second), cos.shape[-1] == sin.shape[-1] == first.shape[-1]
                mirrors = any(
                    (second, cos) in _products(a) and (first, sin) in _products(b) for a, b in either_order(upper)
                )
                if x and x.shape == op.shape and is_per_column and mirrors:
                    return _rotary(x, *(build.concat([angle, angle], op.dim) for angle in (cos, sin)))
    return None


def _rotary(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor | None:
    """The device's op multiplies on the matrix unit, which would cut float32."""
    size = x.shape[-1]
    if (
        x.dtype != "bfloat16"
        or x.rank < 3
        or cos.shape != sin.shape
        or cos.shape[-1] != size
        or (size != TILE and size % (2 * TILE))
    ):
        return None
    varying, batch = [d for d in range(x.rank - 1) if cos.shape[d] != 1], x.shape[0] if x.rank > 3 else 1
    one_position = (batch, x.size // (batch * size), 1, size)
    if varying in ([], [0] * (x.rank > 3)) and 1 in x.shape[-3:-1] and is_decoding((1, *one_position[1:])):
        angles = (build.reshape(angle, (-1, 1, 1, size)) for angle in (cos, sin))
        return build.reshape(ttir.RotaryEmbedding(build.reshape(x, one_position), *angles), x.shape)
    if len(varying) != 1 or varying == [0] * (x.rank > 3):
        return None
    order = [*(d for d in range(x.rank - 1) if d not in varying), *varying, x.rank - 1]
    heads = build.permute(x, order)
    angles = (build.reshape(angle, (1, 1, -1, size)) for angle in (cos, sin))
    rotated = ttir.RotaryEmbedding(build.reshape(heads, (batch, -1, *heads.shape[-2:])), *angles)
    return build.unpermute(build.reshape(rotated, heads.shape), order)


PATTERNS = (fuse_rotary, fuse_rotary_halves)
