"""Scatters that write one window, or one for each user, against the CPU."""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from support.cache_forms import compiled

SHAPE = (3, 4, 9, 16)


def random_index(draw):
    """A function of a number and of a vector that gives the subscript. No element is written twice."""
    users, line = np.arange(SHAPE[0]), np.arange(2)
    first = draw.choice(
        [lambda n, v: users, lambda n, v: users, lambda n, v: n, lambda n, v: slice(1, 3), lambda n, v: line + 1]
    )
    count = np.size(first(0, 0)) if not isinstance(first(0, 0), slice) else 2
    second = draw.choice(
        [lambda n, v: slice(None), lambda n, v: slice(None), lambda n, v: slice(1, 3), lambda n, v: n - 1]
    )
    third = draw.choice([lambda n, v: v[:count], lambda n, v: v[:count], lambda n, v: 2 * n, lambda n, v: v[:, None]])
    return lambda n, v: (first(n, v), second(n, v), third(n, v))


@pytest.mark.parametrize("seed", range(12))
def test_random_subscripts(seed):
    draw, numbers = random.Random(seed), np.random.default_rng(seed)
    index, mode = random_index(draw), draw.choice(["drop", "drop", "clip"])
    dtype, level = draw.choice([jnp.bfloat16, jnp.bfloat16, np.int32]), draw.choice([0, 2, 2])

    def write(x, values, n, v):
        place = x.at[index(n, v)]
        shape = place.get().shape
        return place.set(values[: np.prod(shape, dtype=int)].reshape(shape), mode=mode)

    x, values = (numbers.integers(-99, 99, shape).astype(dtype) for shape in (SHAPE, 4 * np.prod(SHAPE)))
    program = compiled(write, (x, values, np.int32(0), np.zeros(3, np.int32)), (0,), optimization_level=level)
    for n, v in (1, [7, 0, 3]), (-1, [-2, 11, 1]), (5, [4, -10, 8]):
        arguments = x, values, np.int32(n), np.int32(v)
        np.testing.assert_array_equal(
            program(*arguments), jax.jit(write)(*jax.device_put(arguments, jax.devices("cpu")[0]))
        )
