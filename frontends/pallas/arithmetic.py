"""JAX's elementwise primitives: on blocks as TTIR, and on the integers of a core as its own arithmetic."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware import dtypes
from ttc.hardware.values import quirks
from ttc.passes.kernels.blocks import Int, greatest, least
from ttc.passes.kernels.blocks.indices import is_positive
from ttc.passes.kernels.blocks.lanes import function_name
from ttc.passes.legalize.elementwise import BUILDERS, COMPARISONS
from ttc.passes.remedies.functions import extended

# Where JAX's name is not StableHLO's.
_NAMES = {
    **{"sub": "subtract", "mul": "multiply", "div": "divide", "rem": "remainder", "pow": "power", "neg": "negate"},
    **{"max": "maximum", "min": "minimum", "exp": "exponential", "expm1": "exponential_minus_one", "add_any": "add"},
    **{"log1p": "log_plus_one", "sin": "sine", "cos": "cosine"},
}


def _integer_power(x: Tensor, *, y: int) -> Tensor:
    if y <= 0:
        return build.divide(1, _integer_power(x, y=-y)) if y else build.full(1, x.shape, x.dtype)
    if y == 1:
        return x
    half = _integer_power(x, y=y // 2)
    square = build.multiply(half, half)
    return build.multiply(square, x) if y % 2 else square


def _select(which: Tensor, *cases: Tensor) -> Tensor:
    if which.dtype == "bool":
        return build.where(which, cases[1], cases[0])
    return functools.reduce(
        lambda rest, n: build.where(build.equal(which, n), cases[n], rest), range(1, len(cases)), cases[0]
    )


def _round(x: Tensor, *, rounding_method: Any) -> Tensor:
    even = build.elementwise(ttir.Round, x)
    if rounding_method.name == "TO_NEAREST_EVEN":
        return even
    is_tie = build.equal(build.absolute(build.subtract(x, even)), 0.5)
    return build.where(is_tie, build.add(x, build.multiply(build.elementwise(ttir.Sign, x), 0.5)), even)


def _sign(x: Tensor) -> Tensor:
    return build.elementwise(ttir.Sign, x) if dtypes.is_float(x.dtype) else build.clamp(x, -(x.dtype == "int32"), 1)


_WITH_PARAMETERS: dict[str, Callable[..., Tensor]] = {
    "integer_pow": _integer_power,
    "round": _round,
    "convert_element_type": lambda x, new_dtype, **_: build.cast(x, str(new_dtype)),
    "bitcast_convert_type": lambda x, new_dtype: build.bitcast(x, str(new_dtype)),
}
_PLAIN: dict[str, Callable[..., Tensor]] = {
    **{name: function for name, function in BUILDERS.items() if name != "select"},
    **{name: BUILDERS[known] for name, known in _NAMES.items()},
    **{name.lower(): function for name, function in COMPARISONS.items()},
    **{name: functools.partial(build.elementwise, kind) for name, kind in (("erf", ttir.Erf), ("erfc", ttir.Erfc))},
    "sign": _sign,
    "select_n": _select,
    "square": lambda x: build.multiply(x, x),
    "clamp": lambda low, x, high: build.clamp(x, low, high),
    "pow": lambda x, y: build.elementwise(ttir.Pow, x, build.cast(y, x.dtype)),
}


def on_blocks(name: str, operands: list[Tensor], params: dict[str, Any]) -> Tensor | None:
    """With the remedies for the library's faults that calls have too."""
    if name in _WITH_PARAMETERS:
        return _WITH_PARAMETERS[name](*operands, **params)
    if name not in _PLAIN:
        return None
    result = _PLAIN[name](*operands)
    op: Any = build.compact(result)
    if op in operands or not isinstance(op, ttir.Elementwise) or not dtypes.is_float(op.dtype):
        return result
    better = extended(op) or op
    if isinstance(op, ttir.Unary) and function_name(op.name) in quirks.LIBRARY and better is op:
        better = build.where(build.equal(op.input, op.input), op, op.input)  # these make a number of a NaN
    return build.broadcast(better, result.shape)


def _size(x: Int) -> Int:
    return greatest(x, 0 - x)


def _sign_of(x: Int) -> Int:
    return greatest(least(x, 1), -1)


def _quotient(a: Int, b: Int) -> Int:
    return _size(a) // _size(b) * _sign_of(a) * _sign_of(b)


# A boolean is 0 or 1.
ON_INDICES: dict[str, Callable[..., Int]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul")},
    **{"max": greatest, "min": least, "abs": _size, "sign": _sign_of, "div": _quotient},
    "neg": lambda x: 0 - x,
    "rem": lambda a, b: a - _quotient(a, b) * b,
    "clamp": lambda low, x, high: least(greatest(x, low), high),
    "lt": lambda a, b: is_positive(b - a),
    "le": lambda a, b: is_positive(b - a + 1),
    "gt": lambda a, b: is_positive(a - b),
    "ge": lambda a, b: is_positive(a - b + 1),
    "ne": lambda a, b: least(_size(a - b), 1),
    "eq": lambda a, b: 1 - least(_size(a - b), 1),
    "select_n": lambda which, *cases: sum(case * (1 - least(_size(which - n), 1)) for n, case in enumerate(cases)),
}
ON_TRUTHS: dict[str, Callable[..., Int]] = {
    "and": least,
    "or": greatest,
    "not": lambda x: 1 - x,
    "xor": ON_INDICES["ne"],
}
