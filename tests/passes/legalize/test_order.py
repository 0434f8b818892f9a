"""Bodies whose order matters, and sorts that must keep the order of equal keys."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import ttc
from support.compare import check, draw, f32

X = draw("int32", 5, 6, 7, low=-9, high=9)
ZERO, ONE = np.int32(0), np.int32(1)


def digits(total, new):
    return total * 3 + new


def nearer(a, b):
    """Made of choices, but it compares one operand with another, and is not associative."""
    keep = a[0] > b[1]
    return jnp.where(keep, a[0], b[0]), jnp.where(keep, a[1], b[1])


def either_larger(a, b):
    """It compares like with like, and is still not associative."""
    keep = (a[0] > b[0]) | (a[1] > b[1])
    return jnp.where(keep, a[0], b[0]), jnp.where(keep, a[1], b[1])


def first_largest(a, b):
    keep = (a[0] > b[0]) | ((a[0] == b[0]) & (a[1] <= b[1]))
    return jnp.maximum(a[0], b[0]), jnp.where(keep, a[1], b[1])


def scattered(x):
    numbers = lax.ScatterDimensionNumbers((1,), (0,), (0,))
    rows = abs(x[:, :, :1].reshape(-1, 1)) % 4
    return lax.scatter_sub(x[0], rows, x.reshape(-1, 7), numbers), x[0].at[rows[:, 0]].apply(lambda row: row * 2 + 1)


IN_ORDER = {
    "reduce": lambda x: lax.reduce(x, ONE, digits, (0, 2)),
    "short": lambda x: lax.reduce(x, ONE, lax.sub, (1,)),
    "everything": lambda x: lax.reduce(x, ONE, digits, (0, 1, 2)),
    "two operands": lambda x: [
        lax.reduce((x, x[::-1]), (ZERO, ZERO), body, (1, 2)) for body in (nearer, either_larger)
    ],
    "window": lambda x: lax.reduce_window(x, ONE, digits, (2, 3, 2), (1, 2, 3), "VALID"),
    "padded window": lambda x: lax.reduce_window(x, ONE, digits, (1, 4, 1), (1, 1, 2), "SAME"),
    "dilated window": lambda x: lax.reduce_window(x, ONE, digits, (1, 3, 2), (1, 1, 1), "VALID", (1, 2, 1), (1, 1, 2)),
    "scatter": scattered,
}


@pytest.mark.parametrize("name", IN_ORDER)
def test_a_body_that_is_not_associative_runs_in_the_cpus_order(name):
    check(IN_ORDER[name], X)


def test_associative_bodies_take_any_length_and_others_are_refused():
    def reduced(body, x):
        return lax.reduce((x, x * 2), (np.float32(0), np.float32(0)), body, (0,))

    x = jax.ShapeDtypeStruct((1 << 17,), "float32")
    for body in first_largest, lambda a, b: (b[0] + a[0], jnp.logaddexp(a[1], b[1])):
        ttc.compile(lambda x, body=body: reduced(body, x), x, optimization_level=0)
        check(lambda x, body=body: reduced(body, x), f32(5))
    with pytest.raises(ttc.TtcError, match="not known to be associative, and would take 131072 steps"):
        ttc.compile(lambda x: reduced(either_larger, x), x)


def test_a_long_sort_is_stable():
    x = draw("int32", 70_001, 2, low=-500, high=500).astype(np.float32)
    x[:3, 0], x[:, 1] = (np.nan, np.inf, -np.inf), np.sort(x[:, 1])[::-1]
    check(lambda x: (jnp.sort(x, 0), jnp.argsort(x, 0), lax.top_k(x[3:, 0], 90)), x, tolerance=0)


def test_the_largest_keys_come_before_the_padding():
    keys = draw("uint32", 66_000, low=2**32 - 3, high=2**32 - 1)
    check(lambda *operands: lax.sort(operands, num_keys=2), keys, keys[::-1].astype(np.int8), f32(66_000), tolerance=0)


def test_a_sort_of_ten_million_fits():
    assert ttc.compile(jnp.argsort, jax.ShapeDtypeStruct((10**7,), "float32")).report()["peak_dram_bytes"] < 5 << 30
