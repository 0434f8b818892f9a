"""Rotary embedding: of halves or of neighbours, of a whole head or its first part, with angles of either width."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.passes.fuse.formulas import either_order, uncast
from ttc.passes.views import MAX_CHAIN, View


class _Pairs(NamedTuple):
    """The first `width` elements of each row of `size` in `source`."""

    source: Tensor
    size: int
    width: int
    is_interleaved: bool

    def is_read_by(self, x: Tensor, begin: int, end: int) -> bool:
        view = _views(x).get(self.source)
        rows = self.source.size // self.size, self.size
        return bool(view and view.offset == begin and view.reads(rows, (end - begin, 1)))


class _Rotation(NamedTuple):
    pairs: _Pairs
    rows: tuple[int, ...]  # the shape, less the last dimension
    cos: Tensor
    sin: Tensor


def _views(x: Tensor) -> dict[Tensor, View]:
    """Of each bfloat16 tensor that `x` only moves or widens, the nearest first."""
    found: dict[Tensor, View] = {}
    chain: list[ttir.Movement] = []
    while len(chain) < MAX_CHAIN:
        if x.dtype == "bfloat16" and (view := View.through(x, chain)):
            found[x] = view
        if isinstance(x, ttir.Movement):
            chain.insert(0, x)
        elif not (isinstance(x, ttir.Typecast) and x.dtype == "float32"):
            break
        x = x.input
    return found


def _pairs(first: Tensor, second: Tensor, count: int, *, is_interleaved: bool) -> Iterator[_Pairs]:
    """In which these are the first and the second element of each of `count` pairs in a row."""
    rows, seconds = first.size // count, _views(second)
    step, offset = (2, 1) if is_interleaved else (1, count)
    for source, view in _views(first).items():
        size = source.size // rows
        is_first = view.offset == 0 and view.reads((rows, size), (count, step)) and rows * size == source.size
        if is_first and size >= 2 * count and seconds.get(source) == view._replace(offset=offset):
            yield _Pairs(source, size, 2 * count, is_interleaved)


def _bare(x: Tensor) -> Tensor:
    """Without the reshapes and casts that lead to it."""
    while isinstance(x := uncast(x), ttir.Reshape):
        x = x.input
    return x


def _products(x: Tensor) -> tuple[tuple[Tensor, Tensor], ...]:
    """Each factor that has the product's shape, with the other."""
    x = uncast(x)
    return tuple(pair for pair in either_order(x) if pair[0].shape == x.shape) if isinstance(x, ttir.Multiply) else ()


def _joined(x: Tensor) -> tuple[Tensor, Tensor, bool] | None:
    """The two parts of each pair, and whether they alternate."""
    match x:
        case ttir.Concat((first, second), dim) if dim == x.rank - 1 and first.shape == second.shape and x.rank > 2:
            return _bare(first), _bare(second), first.shape[-1] == 1
    return None


def _as_sum(op: ttir.Add) -> _Rotation | None:
    """x * cos + [-x2, x1] * sin"""
    width = op.shape[-1]
    for straight, turned in either_order(op):
        for rotated, sin in _products(turned) if straight.shape == turned.shape and width % 2 == 0 else ():
            match _joined(joined := _bare(rotated)):
                case ttir.Neg(second), first, is_interleaved if is_interleaved or joined.shape[-1] == width:
                    for pairs in _pairs(first, second, width // 2, is_interleaved=is_interleaved):
                        for x, cos in _products(straight):
                            if pairs.is_read_by(x, 0, width) and cos.shape == sin.shape and cos.shape[-1] == width:
                                return _Rotation(pairs, op.shape[:-1], cos, sin)
    return None


def _for_both(angle: Tensor, rank: int, *, is_interleaved: bool) -> Tensor:
    """From one for each pair to one for each element."""
    angle, last = build.reshape(angle, angle.shape[:rank]), rank - 1
    if not is_interleaved:
        return build.concat([angle, angle], last)
    return build.take(angle, last, build.shift_right_logical(build.iota(2 * angle.shape[last], 0, 1), 1))


def _as_parts(op: ttir.Concat) -> _Rotation | None:
    """[x1 * cos - x2 * sin, x2 * cos + x1 * sin]"""
    match _joined(op):
        case ttir.Subtract(left, right) as lower, ttir.Add() as upper, is_interleaved:
            *rows, count = shape = op.inputs[0].shape[: op.rank - is_interleaved]
        case _:
            return None
    if lower.shape not in (shape, (*shape, 1)) or left.shape != right.shape or upper.shape != lower.shape:
        return None
    for (first, cos), (second, sin) in ((a, b) for a in _products(left) for b in _products(right)):
        mirrors = any((second, cos) in _products(a) and (first, sin) in _products(b) for a, b in either_order(upper))
        if mirrors and cos.shape == sin.shape and cos.shape[len(rows)] == count:
            for pairs in _pairs(first, second, count, is_interleaved=is_interleaved):
                angles = (_for_both(angle, len(shape), is_interleaved=is_interleaved) for angle in (cos, sin))
                return _Rotation(pairs, tuple(rows), *angles)
    return None


def _rotation(x: Tensor) -> _Rotation | None:
    """Of the elements that `x` holds."""
    return _as_sum(x) if isinstance(x, ttir.Add) else _as_parts(x) if isinstance(x, ttir.Concat) else None


def _of_whole_heads(op: Tensor) -> _Rotation | None:
    x = _bare(op)
    if found := _rotation(x):
        return found if found.pairs.width == found.pairs.size else None
    match x:
        case ttir.Concat((part, rest), dim) if dim == x.rank - 1 and (found := _rotation(_bare(part))):
            _, size, width, _ = pairs = found.pairs
            return found if part.shape[-1] == width and pairs.is_read_by(rest, width, size) else None
    return None


def fuse_rotary(op: ttir.Add | ttir.Concat | ttir.Typecast) -> Tensor | None:
    if op.dtype != "bfloat16" or not op.rank or not op.size or not (found := _of_whole_heads(op)):
        return None
    source, size, width, is_interleaved = found.pairs
    x = build.reshape(source, (*found.rows, size))
    dtype = "bfloat16" if uncast(found.cos).dtype == "bfloat16" or found.cos.dtype == "bfloat16" else "float32"
    edges = [(0, 0)] * (x.rank - 1) + [(0, size - width)]
    cos, sin = (build.pad(build.cast(angle, dtype), fill, edges) for angle, fill in ((found.cos, 1), (found.sin, 0)))
    result = _rotary(x, cos, sin, interleaved=is_interleaved or None, width=width if width < size else None)
    return result and build.reshape(result, op.shape)


def _rotary(x: Tensor, cos: Tensor, sin: Tensor, **pairing: Any) -> Tensor | None:
    if x.rank < 3:
        return None
    size, batch = x.shape[-1], x.shape[0] if x.rank > 3 else 1
    varying = [d for d in range(x.rank - 1) if cos.shape[d] != 1]
    if varying in ([], [0] * (x.rank > 3)) and 1 in x.shape[-3:-1]:
        cos, sin = (build.reshape(angle, (-1, 1, 1, size)) for angle in (cos, sin))
        return ttir.RotaryEmbedding(build.reshape(x, (batch, -1, 1, size)), cos, sin, **pairing)
    if len(varying) != 1 or varying == [0] * (x.rank > 3):
        return None
    order = [*(d for d in range(x.rank - 1) if d not in varying), *varying, x.rank - 1]
    heads = build.permute(x, order)
    cos, sin = (build.reshape(angle, (1, 1, -1, size)) for angle in (cos, sin))
    rotated = ttir.RotaryEmbedding(build.reshape(heads, (batch, -1, *heads.shape[-2:])), cos, sin, **pairing)
    return build.unpermute(build.reshape(rotated, heads.shape), order)


PATTERNS = (fuse_rotary,)
