"""Seeded random programs, on ragged shapes and mixed types: every level agrees with the CPU."""

import os
import random

import jax
import jax.numpy as jnp
import pytest
from jax import lax

import ttc
from support.compare import assert_same, draw
from support.real_ttnn import needs_ttnn, replay

SEEDS = range(int(os.environ.get("RANDOM_PROGRAMS", "24")))
SIZES = (1, 1, 2, 3, 5, 8, 31, 32, 33)
TYPES = ("float32", "float32", "bfloat16", "float16", "int32", "int32", "uint32", "int8", "uint8", "bool")


def axis(r, x):
    return r.randrange(x.ndim)


def exact(x):
    """Small whole numbers, on which every type and every order of summation agree. So no tolerance hides a fault."""
    return x if not jnp.issubdtype(x.dtype, jnp.floating) else (x.astype("int32") % 7 - 3).astype(x.dtype)


def partner(r, x, others):
    """Another value, made to broadcast with `x`."""
    shape = tuple(r.choice((1, size)) for size in x.shape[r.randrange(x.ndim) :])
    return exact(jnp.resize(r.choice(others), shape).astype("int32").astype(x.dtype))


def positions(r, x, others, shape):
    return jnp.resize(r.choice(others), shape).astype("int32") % 9 - 2


def wide(x):
    return x.astype("float32") if jnp.issubdtype(x.dtype, jnp.floating) else x


def reshaped(r, x, others):
    sizes = r.sample(x.shape, x.ndim)
    return x.reshape(r.choice([sizes, [-1], [sizes[0], -1], [*sizes, 1], [1, *sizes]]))


def product(r, x, others):
    weight = exact(jnp.resize(r.choice(others), (x.shape[-1], r.choice(SIZES))).astype("int32").astype(x.dtype))
    return x @ weight + partner(r, x @ weight, others)


def window(r, x, others):
    sizes = [r.choice((1, 1, 2, 3)) for _ in x.shape]
    return lax.reduce_window(x.astype("int32"), -9, lax.max, sizes, [r.choice((1, 2)) for _ in sizes], "SAME")


def update(r, x, others):
    patch = partner(r, x, others)
    starts = positions(r, x, others, (x.ndim,))
    return lax.dynamic_update_slice(x, patch[(None,) * (x.ndim - patch.ndim)], list(starts))


def scatter(r, x, others):
    x = x.astype("int32") if x.dtype == bool else x  # JAX does not add booleans
    index = (slice(None),) * axis(r, x) + (positions(r, x, others, (4,)),)
    return getattr(x.at[index], r.choice(("add", "max", "min")))(partner(r, x[index], others), mode="drop")


STEPS = [
    lambda r, x, o: r.choice((jnp.add, jnp.multiply, jnp.maximum, jnp.minimum))(x, partner(r, x, o)),
    lambda r, x, o: r.choice((jnp.less, jnp.equal, jnp.greater_equal))(partner(r, x, o), x),
    lambda r, x, o: jnp.where(partner(r, x, o) > 0, x, partner(r, x, o)),
    lambda r, x, o: x.astype("int32").astype(r.choice(TYPES)),
    lambda r, x, o: r.choice((jnp.floor_divide, jnp.remainder, jnp.right_shift, jnp.bitwise_xor))(
        x.astype("int32"), partner(r, x, o).astype("int32")
    ),
    lambda r, x, o: x.transpose(r.sample(range(x.ndim), x.ndim)),
    reshaped,
    lambda r, x, o: x[tuple(slice(r.randrange(size), None, r.choice((1, 1, 2, -1))) for size in x.shape)],
    lambda r, x, o: jnp.concatenate([x, jnp.broadcast_to(partner(r, x, o), x.shape)], axis(r, x)),
    lambda r, x, o: jnp.repeat(x, 2, axis(r, x)),
    lambda r, x, o: lax.pad(
        x, jnp.ones((), x.dtype), [(r.randrange(2), r.randrange(3), r.randrange(2)) for _ in x.shape]
    ),
    lambda r, x, o: r.choice((jnp.sum, jnp.max, jnp.min, jnp.any, jnp.argmax))(
        wide(x), axis(r, x), keepdims=x.ndim < 2 or r.random() < 0.5
    ),
    lambda r, x, o: jnp.cumsum(wide(x), axis(r, x)),
    lambda r, x, o: r.choice((jnp.sort, jnp.argsort))(x, axis(r, x)),
    lambda r, x, o: jnp.take(x, positions(r, x, o, (3,)), axis(r, x), mode="clip"),
    lambda r, x, o: lax.cond(r.choice(o).ravel()[0] > 0, lambda: x, lambda: jnp.flip(x)),
    lambda r, x, o: lax.fori_loop(0, r.choice((3, 11)), lambda i, y: exact(jnp.roll(y, 1, 0) + x), x),
    product,
    window,
    update,
    scatter,
]


def random_program(seed):
    def function(*values):
        r, values = random.Random(seed), list(values)
        for _ in range(8):
            result = exact(r.choice(STEPS)(r, r.choice(values[-3:]), values))
            if 0 < result.size < 20_000 and result.ndim <= 6:
                values.append(result)
        return values[-4:]

    r = random.Random(~seed)
    shapes = [[r.choice(SIZES) for _ in range(r.randint(1, 3))] for _ in range(2)]
    kinds = [r.choice(TYPES) for _ in shapes]
    return function, [
        draw("int32", *shape, seed=seed, low=-3, high=3).astype(jnp.dtype(kind)) for shape, kind in zip(shapes, kinds)
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_level_agrees_with_the_cpu(seed):
    function, arguments = random_program(seed)
    lowered = jax.jit(function, keep_unused=True).lower(*arguments)
    want = lowered.compile()(*arguments)
    for level in range(3):
        assert_same(ttc.compile(lowered, optimization_level=level, host_fallback=False)(*arguments), want, 0)


@needs_ttnn
@pytest.mark.parametrize("seed", SEEDS[::3])
def test_the_real_ttnn_accepts_it(seed):
    function, arguments = random_program(seed)
    program = ttc.compile(function, *arguments)
    assert replay(program._program).peak_bytes <= program.report()["peak_l1_bytes"]
