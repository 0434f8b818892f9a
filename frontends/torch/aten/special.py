"""Special functions, and orthogonal polynomials."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import lax
from jax.scipy import special

from ttc.frontends.torch.aten.elementwise import Operand, as_type
from ttc.frontends.torch.aten.registry import Array, Spec, lowers

_ASYMPTOTIC_ERFC = 6.0  # from here on, the series' terms below reach float32's precision


def _zeta(power: Array, x: Array) -> Array:
    """The series is for positive x. Its terms below zero mirror those from 1 - fraction up to 1 - x."""
    fraction, is_negative = x - jnp.floor(x), x < 0
    mirrored = lax.zeta(power, 1 - fraction) - lax.zeta(power, 1 + jnp.abs(x))
    below = jnp.where(power % 1 == 0, jnp.where(power % 2 == 0, mirrored, -mirrored), jnp.nan)
    total = lax.zeta(power, jnp.where(is_negative, fraction, x)) + jnp.where(is_negative, below, 0)
    return jnp.where((x <= 0) & (fraction == 0) & (power >= 1), jnp.inf, total)


def _scaled_erfc(x: Array) -> Array:
    step, series = -0.5 / (x * x), jnp.ones_like(x)
    for odd in range(13, 0, -2):
        series = 1 + odd * step * series
    return jnp.where(x > _ASYMPTOTIC_ERFC, series / (x * math.sqrt(math.pi)), jnp.exp(x * x) * lax.erfc(x))


_FUNCTIONS: dict[str, Callable[..., Array]] = {
    **dict.fromkeys(("i0", "special_modified_bessel_i0"), jnp.i0),
    **dict.fromkeys(("special_i1", "special_modified_bessel_i1"), special.i1),
    "special_i0e": special.i0e,
    "special_i1e": special.i1e,
    "special_ndtri": special.ndtri,
    "special_erfcx": _scaled_erfc,
    "special_zeta": _zeta,
    "special_spherical_bessel_j0": lambda x: jnp.where(x == 0, 1, jnp.where(jnp.isinf(x), 0, jnp.sin(x) / x)),
    "igamma": lax.igamma,
    "igammac": lax.igammac,
}


def _in_float32(function: Callable[..., Array], out: Spec, *operands: Operand) -> Array:
    dtype = jnp.promote_types(out.dtype, "float32")
    return function(*(jnp.broadcast_to(as_type(x, dtype), out.shape) for x in operands))


@lowers("polygamma")
def polygamma(out: Spec, order: int, x: Array) -> Array:
    if not order:
        return _in_float32(lax.digamma, out, x)
    return (-1.0) ** (order + 1) * float(math.factorial(order)) * _in_float32(_zeta, out, order + 1, x)


def _chebyshev(k: Array, x: Array, last: Array, before: Array) -> Array:
    return 2 * x * last - before


# The polynomial of degree 1, and that of degree k + 1 from the two before it.
_POLYNOMIALS: dict[str, tuple[Callable[[Array], Array], Callable[..., Array]]] = {
    "chebyshev_polynomial_t": (lambda x: x, _chebyshev),
    "chebyshev_polynomial_u": (lambda x: 2 * x, _chebyshev),
    "chebyshev_polynomial_v": (lambda x: 2 * x - 1, _chebyshev),
    "chebyshev_polynomial_w": (lambda x: 2 * x + 1, _chebyshev),
    "hermite_polynomial_h": (lambda x: 2 * x, lambda k, x, last, before: 2 * (x * last - k * before)),
    "hermite_polynomial_he": (lambda x: x, lambda k, x, last, before: x * last - k * before),
    "laguerre_polynomial_l": (
        lambda x: 1 - x,
        lambda k, x, last, before: ((2 * k + 1 - x) * last - k * before) / (k + 1),
    ),
    "legendre_polynomial_p": (lambda x: x, lambda k, x, last, before: ((2 * k + 1) * x * last - k * before) / (k + 1)),
}


def _polynomial(name: str, x: Array, degree: Array) -> Array:
    """A degree is rounded towards zero, and a negative one gives 0."""
    first, following = _POLYNOMIALS[name.removeprefix("shifted_")]
    x, degree = 2 * x - 1 if name.startswith("shifted_") else x, degree.astype("int32")

    def advance(k: Array, pair: Any) -> tuple[Array, Array]:
        return jnp.where(k < degree, following(k.astype(x.dtype), x, *pair), pair[0]), pair[0]

    last, _ = lax.fori_loop(1, degree.max(), advance, (first(x), jnp.ones_like(x)))
    return jnp.where(degree > 0, last, degree == 0)


for _name in *_POLYNOMIALS, *(f"shifted_{name}" for name in _POLYNOMIALS if "chebyshev" in name):
    _FUNCTIONS[f"special_{_name}"] = functools.partial(_polynomial, _name)
for _name, _function in _FUNCTIONS.items():
    lowers(_name)(functools.partial(_in_float32, _function))


@lowers("frexp")
def mantissa_and_exponent(out: Any, x: Array) -> tuple[Array, Array]:
    return jnp.frexp(x.astype(jnp.promote_types(x.dtype, "float32")))
