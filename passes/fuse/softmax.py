"""Softmax and its logarithm."""

from collections import Counter

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware.dtypes import NATIVE_FLOATS
from ttc.passes.fuse.formulas import either_order, factors, uncast
from ttc.passes.views import View


def _before_shift(x: Tensor, dimension: int) -> Tensor | None:
    """y, where x is y - max(y)."""
    match uncast(x):
        case ttir.Subtract(y, top):
            match uncast(top):
                case ttir.Max(z, (d,)) if d == dimension and uncast(z) is uncast(y):
                    return y
            if dimension == x.rank - 1 and _is_maximum_of_rows(top, y):
                return y
    return None


def _is_maximum_of_rows(top: Tensor, y: Tensor) -> bool:
    """vmap takes the maximum first, and then moves both tensors' rows in the same way."""
    tops, values, width = next(View.all_of(top)), next(View.all_of(y)), y.shape[-1]
    match tops.source:
        case ttir.Max(z, (d,)) if z is values.source and z.shape[d:] == (width,) and top.shape == (*y.shape[:-1], 1):
            in_rows = values.reads(*((count, stride * width) for count, stride in tops.runs), (width, 1))
            return in_rows and tops.offset * width == values.offset
    return False


def fuse_softmax(op: ttir.Div | ttir.Multiply) -> Tensor | None:
    """exp(x) / sum(exp(x)) -> softmax(x), absorbing x - max(x)"""
    if op.dtype not in NATIVE_FLOATS:
        return None
    match sorted(factors(op, lambda x: False), key=lambda pair: pair[1]):
        case [(ttir.Sum(summed, (dimension,)), -1), (ttir.Exp(x) as e, 1)] if (
            uncast(summed) is e and e.shape == op.shape
        ):
            unshifted = _before_shift(x, dimension)
            return ttir.Softmax(build.cast(unshifted or x, op.dtype), dimension, unshifted is not None)
    return None


def fuse_log_softmax(op: ttir.Subtract) -> Tensor | None:
    """s - log(sum(exp(s))) -> log_softmax(x), where s = x - max(x). The device has it for bfloat16 only."""
    logarithm = uncast(op.rhs)
    if op.dtype != "bfloat16" or not isinstance(logarithm, ttir.Log):
        return None
    match uncast(logarithm.input):
        case ttir.Sum(summed, (dimension,)) if isinstance(e := uncast(summed), ttir.Exp) and uncast(e.input) is uncast(
            op.lhs
        ):
            x = _before_shift(op.lhs, dimension)
            return ttir.LogSoftmax(x, dimension) if x and x.dtype == op.dtype else None
    return None


def _without_sign(x: Tensor) -> tuple[Tensor, int]:
    x = uncast(x)
    if isinstance(x, ttir.Neg):
        inner, sign = _without_sign(x.input)
        return inner, -sign
    return x, 1


def _product(x: Tensor, *atoms: Tensor) -> Counter[tuple[Tensor, int]]:
    return Counter(factors(x, atoms.__contains__))


def fuse_softmax_gradient(op: ttir.Multiply) -> Tensor | None:
    """(g / s - sum(g * e / s^2)) * e -> (g - sum(g * y)) * y, where e = exp(x), s = sum(e) and y = softmax(x)"""
    for e, terms in either_order(op):
        if not isinstance(e, ttir.Exp) or not isinstance(terms, ttir.Add) or e.shape != op.shape:
            continue
        for share, rest in either_order(terms):
            match share, _without_sign(rest):
                case ttir.Div(g, divisor), (ttir.Sum(weighted, (dimension,)), -1) if g.shape == op.shape:
                    s, atom = uncast(divisor), uncast(g)
                    if not isinstance(s, ttir.Sum) or s.dim_arg != (dimension,) or uncast(s.input) is not e:
                        continue
                    is_gradient = _product(weighted, atom, e, s) == {(atom, 1): 1, (e, 1): 1, (s, -1): 2}
                    if is_gradient and (y := _softmax_of(e, dimension)):
                        return build.multiply(build.subtract(g, ttir.Sum(build.multiply(g, y), (dimension,))), y)
    return None


def _softmax_of(e: ttir.Exp, dimension: int) -> Tensor | None:
    """A twin of the forward pass's, if it has one."""
    unshifted = _before_shift(e.input, dimension)
    wanted = e.spec, dimension, unshifted is not None, e.block
    softmaxes = (user for user in (unshifted or e.input).users if isinstance(user, ttir.Softmax))
    is_there = any((y.spec, y.dimension, y.numericStable, y.block) == wanted for y in softmaxes)
    return ttir.Softmax(unshifted or e.input, dimension, unshifted is not None) if is_there else None


PATTERNS = (fuse_softmax, fuse_log_softmax, fuse_softmax_gradient)
