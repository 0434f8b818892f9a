"""Elementwise float expressions as polynomials and products, so that a fusion need not know each spelling."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from types import UnionType
from typing import Any

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir.build import scalar_of
from ttc.hardware.dtypes import NATIVE_FLOATS

MAX_DEPTH = 8
_ARITHMETIC = ttir.Add | ttir.Subtract | ttir.Multiply | ttir.Div | ttir.Neg | ttir.Reciprocal | ttir.Pow

Terms = dict[tuple[int, ...], float]  # a coefficient for each tuple of the variables' powers


def uncast(x: Tensor) -> Tensor:
    """Looks through casts between float32 and bfloat16: a fused op computes in float32 anyway."""
    while isinstance(x, ttir.Typecast) and x.dtype in NATIVE_FLOATS and x.input.dtype in NATIVE_FLOATS:
        x = x.input
    return x


def is_row(x: Tensor, of: Tensor) -> bool:
    """Whether `x` holds one value for each position in the last dimension of `of`."""
    return x.shape[-1:] == of.shape[-1:] == (x.size,) and not isinstance(x, ttir.Full)


def either_order(op: ttir.Binary) -> tuple[tuple[Tensor, Tensor], ...]:
    return (op.lhs, op.rhs), (op.rhs, op.lhs)


def nearby(root: Tensor, kind: type | UnionType, depth: int) -> Iterator[Any]:
    """The tensors of a kind that arithmetic alone leads to from `root`, the nearest first."""
    level = [uncast(root)]
    for _ in range(depth + 1):
        yield from (x for x in level if isinstance(x, kind))
        level = list(dict.fromkeys(uncast(x) for op in level if isinstance(op, _ARITHMETIC) for x in op.operands))


@dataclass(frozen=True)
class Polynomial:
    terms: Terms
    is_coarse: bool  # some constant was rounded to bfloat16

    @staticmethod
    def of(root: Tensor, *variables: Tensor, depth: int = MAX_DEPTH) -> Polynomial | None:
        """`root` multiplied out, if it is made of numbers and these variables alone."""
        rounded = []

        def expand(x: Tensor, steps_left: int) -> Terms | None:
            x = uncast(x)
            if x in variables:
                return {tuple(int(x is variable) for variable in variables): 1.0}
            if isinstance(x, ttir.Full):
                rounded.append(x.dtype == "bfloat16")
                return {(0,) * len(variables): x.fill_value}
            if not steps_left or not isinstance(x, _ARITHMETIC):
                return None
            operands = [terms for operand in x.operands if (terms := expand(operand, steps_left - 1)) is not None]
            return _apply(x, *operands) if len(operands) == len(x.operands) else None

        terms = expand(root, depth)
        return None if terms is None else Polynomial({k: c for k, c in terms.items() if c}, any(rounded))

    def equals(self, terms: Mapping[tuple[int, ...], float], tolerance: float = 1e-6, roundings: int = 1) -> bool:
        """Up to `tolerance`, or to so many roundings of a constant to bfloat16."""
        tolerance = roundings * 2.0**-8 if self.is_coarse else tolerance
        same = self.terms.keys() == terms.keys()
        return same and all(math.isclose(self.terms[key], terms[key], rel_tol=tolerance) for key in terms)


def _product(a: Terms, b: Terms) -> Terms:
    result: Terms = {}
    for left, x in a.items():
        for right, y in b.items():
            key = tuple(map(sum, zip(left, right)))
            result[key] = result.get(key, 0) + x * y
    return result


def _apply(op: Tensor, a: Terms, b: Terms | None = None) -> Terms | None:
    def inverse(terms: Terms) -> Terms | None:
        return (
            {tuple(-p for p in key): 1 / c for key, c in terms.items()}
            if len(terms) == 1 and all(terms.values())
            else None
        )

    if b is None:
        return {key: -c for key, c in a.items()} if isinstance(op, ttir.Neg) else inverse(a)
    if isinstance(op, ttir.Add | ttir.Subtract):
        sign = 1 if isinstance(op, ttir.Add) else -1
        return {key: a.get(key, 0) + sign * b.get(key, 0) for key in a | b}
    if isinstance(op, ttir.Pow):
        return _product(a, _product(a, a)) if scalar_of(op.rhs) == 3 else None
    factor = b if isinstance(op, ttir.Multiply) else inverse(b)
    return factor and _product(a, factor)


def factors(
    root: Tensor, is_atom: Callable[[Tensor], bool], power: int = 1, depth: int = 0
) -> list[tuple[Tensor, int]]:
    """`root` as a product of tensors, each to the power 1 or -1."""
    x = uncast(root)
    if depth < MAX_DEPTH // 2 and not is_atom(x) and isinstance(x, ttir.Multiply | ttir.Div | ttir.Reciprocal):
        powers = [power] * len(x.operands) if isinstance(x, ttir.Multiply) else [power, -power][-len(x.operands) :]
        return [pair for operand, p in zip(x.operands, powers) for pair in factors(operand, is_atom, p, depth + 1)]
    return [(x, power)]
