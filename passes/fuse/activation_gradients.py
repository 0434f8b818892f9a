"""The gradient of gelu's tanh form, which autodiff spells in twenty steps, as its closed form in float32."""

from collections.abc import Iterator

from ttc.dialects import ttir
from ttc.dialects.kit import Op, Tensor
from ttc.dialects.ttir import build
from ttc.passes.fuse.activations import CUBIC, DIGITS, SLOPE
from ttc.passes.fuse.formulas import Polynomial, either_order, nearby

DEPTH = 12
_ARGUMENT: dict[tuple[int, ...], float] = {(1,): SLOPE, (3,): SLOPE * CUBIC}
# In x, t = tanh(...) and the cotangent g: g (1 + t) / 2 + g (1 - t^2) (SLOPE x + 3 SLOPE CUBIC x^3) / 2
_GRADIENT: dict[tuple[int, ...], float] = {
    **{(0, power, 1): 0.5 for power in (0, 1)},
    **{(1, power, 1): sign * SLOPE / 2 for power, sign in ((0, 1), (2, -1))},
    **{(3, power, 1): sign * 1.5 * SLOPE * CUBIC for power, sign in ((0, 1), (2, -1))},
}


def _cotangents(x: Tensor) -> Iterator[Tensor]:
    """Whatever multiplies x."""
    for user in dict.fromkeys(x.users):
        if isinstance(user, ttir.Multiply):
            yield from (other for own, other in either_order(user) if own is x and other is not x)


def _is_gelu(op: Op) -> bool:
    return isinstance(op, ttir.GeluTanh)


def fuse_gelu_gradient(op: ttir.Add) -> Tensor | None:
    """Only beside a fused gelu, which is quick to see."""
    if not isinstance(op.rhs, ttir.Multiply) or not isinstance(op.lhs, ttir.Add):
        return None
    inputs = [x for x in nearby(op.rhs, Tensor, 4) if x.shape == op.shape and any(map(_is_gelu, x.users))]
    for x in inputs:
        for t in nearby(op, ttir.Tanh, 6):
            if not (argument := Polynomial.of(t.input, x)) or not argument.equals(_ARGUMENT, DIGITS, 2):
                continue
            for g in _cotangents(x):
                if (found := Polynomial.of(op, x, t, g, depth=DEPTH)) and found.equals(_GRADIENT, DIGITS, 2):
                    return build.cast(_closed_form(build.cast(x, "float32"), build.cast(g, "float32")), op.dtype)
    return None


def _closed_form(x: Tensor, g: Tensor) -> Tensor:
    def odd(linear: float, cubic: float) -> Tensor:
        return build.multiply(build.add(build.multiply(build.multiply(x, x), cubic), linear), x)

    t = ttir.Tanh(odd(SLOPE, SLOPE * CUBIC))
    bend = build.multiply(build.subtract(1, t), odd(SLOPE / 2, 1.5 * SLOPE * CUBIC))
    return build.multiply(build.multiply(build.add(bend, 0.5), build.add(t, 1)), g)
