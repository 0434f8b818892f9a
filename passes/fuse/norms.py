"""Layer norm and RMS norm over the last dimension, with their gain and bias."""

from typing import NamedTuple

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware.dtypes import NATIVE_FLOATS
from ttc.passes.fuse.formulas import Polynomial, either_order, factors, is_row, nearby, uncast


class _Spread(NamedTuple):
    """mean(x * x) + epsilon, or with `centred` variance(x) + epsilon."""

    x: Tensor
    centred: bool
    epsilon: float


def _row_sums(root: Tensor) -> list[ttir.Sum]:
    return [total for total in dict.fromkeys(nearby(root, ttir.Sum, 4)) if total.dim_arg == (total.rank - 1,)]


def _before_centring(x: Tensor) -> Tensor | None:
    """y, where x is y - mean(y)."""
    if isinstance(x, ttir.Subtract):
        for total in _row_sums(x.rhs):
            y = uncast(total.input)
            if y is uncast(x.lhs) and (mean := Polynomial.of(x.rhs, total)) and mean.equals({(1,): 1 / y.shape[-1]}):
                return y
    return None


def _before_squaring(x: Tensor) -> Tensor | None:
    match uncast(x):
        case ttir.Multiply(a, b) if uncast(a) is uncast(b):
            return uncast(a)
    return None


def _spread(radicand: Tensor) -> _Spread | None:
    epsilon, variance = 0.0, uncast(radicand)
    if isinstance(variance, ttir.Add) and isinstance(variance.rhs, ttir.Full):
        epsilon, variance = variance.rhs.fill_value, uncast(variance.lhs)
    if isinstance(variance, ttir.Relu):  # guards mean(x * x) - mean(x)^2 against rounding
        variance = variance.input
    totals = _row_sums(variance)
    for squares in totals:
        if not (x := _before_squaring(squares.input)) or not epsilon >= 0:
            continue
        share = 1 / x.shape[-1]
        if (found := Polynomial.of(variance, squares)) and found.equals({(1,): share}):
            y = _before_centring(x)
            return _Spread(y or x, y is not None, epsilon)
        for plain in (total for total in totals if uncast(total.input) is x):
            if (found := Polynomial.of(variance, squares, plain)) and found.equals(
                {(1, 0): share, (0, 2): -(share**2)}, roundings=2
            ):
                return _Spread(x, True, epsilon)
    return None


def _radical(x: Tensor) -> tuple[Tensor, int] | None:
    """What stands under a root, and the power of `x` that divides by that root."""
    match x:
        case ttir.Rsqrt(radicand) | ttir.Pow(radicand, ttir.Full(-0.5)):
            return radicand, 1
        case ttir.Sqrt(radicand) | ttir.Pow(radicand, ttir.Full(0.5)):
            return radicand, -1
    return None


def _is_kept_beside_gain(normed: Tensor, dtype: str) -> bool:
    """Whether a gain multiplies it, and a gradient too. The gain's product then becomes the norm, and this stays."""
    users = [user for cast in normed.users for user in (cast.users if isinstance(cast, ttir.Typecast) else [cast])]
    products = [user for user in users if isinstance(user, ttir.Multiply)]
    gains = [each for each in products if each.dtype == dtype and any(is_row(x, each) for x in each.operands)]
    return 0 < len(gains) < len(products) == len(users)


def fuse_norm(op: ttir.Multiply | ttir.Div) -> Tensor | None:
    """x / sqrt(mean(x * x) + e) -> rms_norm(x), and (x - mean(x)) / sqrt(variance(x) + e) -> layer_norm(x)"""
    if op.dtype not in NATIVE_FLOATS:
        return None
    for root, power in factors(op, lambda x: False):
        radical = _radical(root)
        if not radical or radical[1] != power or not (spread := _spread(radical[0])) or spread.x.shape != op.shape:
            continue

        def is_numerator(x: Tensor, spread: _Spread = spread) -> bool:
            return (_before_centring(x) if spread.centred else x) is spread.x

        others = factors(op, is_numerator)
        numerator = next((pair for pair in others if is_numerator(pair[0]) and pair[1] == 1), None)
        if not numerator or (root, power) not in others:
            continue
        others.remove(numerator)
        others.remove((root, power))
        if not others and len(root.users) > 1 and _is_kept_beside_gain(op, spread.x.dtype):
            return None
        if all(p == 1 and (is_row(gain, op) or isinstance(gain, ttir.Full)) for gain, p in others):
            result: Tensor = (ttir.LayerNorm if spread.centred else ttir.RmsNorm)(
                build.cast(spread.x, op.dtype), spread.epsilon
            )
            for gain, _ in others:
                result = build.multiply(result, build.cast(gain, op.dtype))
            return result
    return None


def fuse_gain_and_bias(op: ttir.Multiply | ttir.Add) -> Tensor | None:
    for norm, row in either_order(op):
        if not isinstance(norm, ttir.Norm) or len(norm.users) > 1 or norm.bias or not is_row(row, norm):
            continue
        if isinstance(op, ttir.Multiply) == (norm.weight is None):
            return norm.clone(**{"bias" if norm.weight else "weight": build.reshape(row, (-1,))})
    return None


PATTERNS = (fuse_norm, fuse_gain_and_bias)
