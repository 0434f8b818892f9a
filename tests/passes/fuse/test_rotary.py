"""Each form of rotary embedding is found, and gets one of ttnn's calls or a product with a matrix of signs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ttc
from support.cache_forms import bf16, calls

HALVES, NEIGHBOURS = "rotary_embedding_hf", "rotary_embedding_llama"


def halves(x, cos, sin):
    first, second = jnp.split(x, 2, -1)
    return x * jnp.tile(cos, 2) + jnp.concatenate([-second, first], -1) * jnp.tile(sin, 2)


def halves_apart(x, cos, sin):
    first, second = jnp.split(x, 2, -1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], -1)


def neighbours(x, cos, sin):
    turned = jnp.stack([-x[..., 1::2], x[..., ::2]], -1).reshape(x.shape)
    return x * jnp.repeat(cos, 2, -1) + turned * jnp.repeat(sin, 2, -1)


def neighbours_apart(x, cos, sin):
    pairs = x.reshape(*x.shape[:-1], -1, 2)
    first, second = pairs[..., 0], pairs[..., 1]
    return jnp.stack([first * cos - second * sin, first * sin + second * cos], -1).reshape(x.shape)


def mismatched(x, cos, sin):
    turned = jnp.stack([-x[..., ::2], x[..., 1::2]], -1).reshape(x.shape)
    return x * jnp.repeat(cos, 2, -1) + turned * jnp.repeat(sin, 2, -1)


def checked(rotate, size=64, width=None, positions=1, dtype=jnp.bfloat16, **options):
    width = width or size

    def function(x, cos, sin):
        turned = rotate(x[..., :width].astype(dtype), cos, sin).astype(x.dtype)
        return jnp.concatenate([turned, x[..., width:]], -1)

    angles = np.float32(bf16(*((2, 1, 1) if positions == 1 else (1, 1, positions)), width // 2)) * 3
    arguments = bf16(2, 3, positions, size), np.cos(angles).astype(dtype), np.sin(angles).astype(dtype)
    program = ttc.compile(function, *arguments, **options)
    expected = jax.jit(function)(*jax.device_put(arguments, jax.devices("cpu")[0]))
    np.testing.assert_allclose(np.float32(program(*arguments)), np.float32(expected), atol=0.04, rtol=0)
    return program


@pytest.mark.parametrize("positions", [1, 20])
@pytest.mark.parametrize(
    ("rotate", "call"), [(halves_apart, HALVES), (neighbours, NEIGHBOURS), (neighbours_apart, NEIGHBOURS)]
)
def test_both_forms_take_a_call(rotate, call, positions):
    assert calls(checked(rotate, positions=positions))[call] == 1


@pytest.mark.parametrize(
    ("rotate", "given", "call"),
    [
        (neighbours, {"size": 96, "width": 32}, NEIGHBOURS),
        (halves, {"size": 96}, "matmul"),
        (halves_apart, {"size": 80, "width": 32}, "matmul"),
        (neighbours_apart, {"dtype": jnp.float32}, "matmul"),
        (halves_apart, {"dtype": jnp.float32, "precision": "balanced"}, HALVES),
    ],
    ids=lambda x: getattr(x, "__name__", str(x)),
)
def test_other_sizes_and_wide_angles(rotate, given, call):
    program = checked(rotate, **given)
    assert program.report()["fused"] == {"rotary_embedding": 1} and calls(program)[call] == 1


def test_other_pairs_are_no_rotation():
    assert not checked(mismatched).report()["fused"]
