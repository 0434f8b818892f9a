"""Sigmoid, silu and both forms of gelu."""

import math
from collections.abc import Mapping

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware.dtypes import NATIVE_FLOATS
from ttc.passes.fuse.formulas import Polynomial, nearby

Terms = Mapping[tuple[int, ...], float]
SLOPE, CUBIC = math.sqrt(2 / math.pi), 0.044715  # of the tanh form
DIGITS = 1e-4  # people type these constants to five digits or more
# For each inner function f: the activation, f's argument in x, and the result in x and f.
_FORMULAS: dict[type, tuple[type[ttir.Unary], Terms, Terms]] = {
    ttir.Sigmoid: (ttir.Silu, {(1,): 1}, {(1, 1): 1}),
    ttir.Tanh: (ttir.GeluTanh, {(1,): SLOPE, (3,): SLOPE * CUBIC}, {(1, 0): 0.5, (1, 1): 0.5}),
    ttir.Erf: (ttir.Gelu, {(1,): math.sqrt(0.5)}, {(1, 0): 0.5, (1, 1): 0.5}),
    ttir.Erfc: (ttir.Gelu, {(1,): -math.sqrt(0.5)}, {(1, 1): 0.5}),
}


def fuse_sigmoid(op: ttir.Reciprocal | ttir.Div) -> Tensor | None:
    """1 / (1 + exp(-x)) -> sigmoid(x), and x / (1 + exp(-x)) -> silu(x)"""
    match op.operands[-1]:
        case ttir.Add(ttir.Exp(ttir.Neg(x)), ttir.Full(1)) if op.dtype in NATIVE_FLOATS:
            return ttir.Sigmoid(x) if isinstance(op, ttir.Reciprocal) else ttir.Silu(x) if op.lhs is x else None
    return None


def fuse_activation(op: ttir.Multiply | ttir.Div | ttir.Add) -> Tensor | None:
    """x * sigmoid(x) -> silu(x), and x * (1 + tanh(...)) / 2 or x * (1 + erf(...)) / 2 -> gelu(x)"""
    if op.dtype not in NATIVE_FLOATS:
        return None
    for inner in nearby(op, ttir.Sigmoid | ttir.Tanh | ttir.Erf | ttir.Erfc, 4):
        activation, argument, result = _FORMULAS[type(inner)]
        for x in nearby(inner.input, Tensor, 4):
            found = Polynomial.of(inner.input, x) if x.shape == op.shape else None
            whole = Polynomial.of(op, x, inner) if found and found.equals(argument, DIGITS, 2) else None
            if whole and whole.equals(result):
                return activation(build.cast(x, op.dtype))
    return None


PATTERNS = (fuse_sigmoid, fuse_activation)
