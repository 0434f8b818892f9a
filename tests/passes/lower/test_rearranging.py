"""Moves of images, lowered as whole chains: against the CPU, and at real sizes."""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ttc
from support.compare import assert_same, bf16, check, draw
from support.image_forms import LAST, MOVES, image_shape, padded, resized

FORMS = [(name, order) for name, both in MOVES.items() for order in both]


@pytest.mark.parametrize(("name", "order"), FORMS)
def test_a_move_gives_the_cpus_values_and_is_near_its_roofline(name, order):
    function = MOVES[name][order]
    x = bf16(*image_shape(order, 1, 64, 28, 42))
    x.flat[::997] = np.inf
    check(function, x, tolerance=0, target="n150", optimization_level=1)
    large = jax.ShapeDtypeStruct(image_shape(order, 1, 64, 224, 448), "bfloat16")
    report = ttc.compile(function, large, target="n150").report()
    assert report["estimated_us"] < 15 * report["bound_us"]


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_words_move_as_bytes_and_keep_every_bit(dtype):
    x = draw("int32", 1, 24, 40, 64).view(dtype)
    program = ttc.compile(function := resized(1.5, "nearest", LAST), x, target="n150")
    assert "ttnn.embedding" in program.report()["ops"]
    assert_same(np.asarray(program(x)).view("int32"), np.asarray(jax.jit(function)(x)).view("int32"), 0)


def test_a_nan_that_is_tested_for_stays_one():
    x = bf16(1, 28, 42, 64)
    x.flat[::997], x.flat[1::997] = np.nan, np.inf
    check(lambda x: jnp.isnan(padded("reflect", LAST)(x)), x)


STEPS = {
    "roll": lambda x, d, n: jnp.roll(x, n, d),
    "flip": lambda x, d, n: jnp.flip(x, d),
    "cut": lambda x, d, n: jax.lax.slice_in_dim(x, x.shape[d] // (n + 4), x.shape[d], 1 + n % 2, d),
    "pad": lambda x, d, n: jnp.pad(
        x, [(n, 32 * (n % 2)) if e == d else (0, 0) for e in range(4)], constant_values=n % 3
    ),
    "take": lambda x, d, n: jnp.take(x, np.arange(x.shape[d] + n) * n % x.shape[d], d),
    "repeat": lambda x, d, n: x.repeat(2, d),
    "swap": lambda x, d, n: x.swapaxes(d, n % 4),
    "join": lambda x, d, n: jnp.concatenate([x, -x], d),
    "fold": lambda x, d, n: x.reshape(x.shape[0], x.shape[2], x.shape[1], -1),
}


@pytest.mark.parametrize("seed", range(6))
def test_any_chain_of_moves_keeps_its_meaning(seed):
    def moved(x):
        rng = random.Random(seed)
        for name in rng.choices(list(STEPS), k=4):
            x = STEPS[name](x, rng.randint(1, 3), rng.randint(1, 5))
        return x

    check(moved, bf16(2, 20, 24, 64), tolerance=0, optimization_level=1)
