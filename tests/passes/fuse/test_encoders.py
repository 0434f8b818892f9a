"""The rows of an encoder that nobody reads, those that see no key, and those that only pad a tile."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ttc
from support.compare import assert_same, bf16, check, f32


def mlp(x, up, down, gain):
    centred = x - x.mean(-1, keepdims=True)
    normal = centred * jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + 1e-5)
    return x + gain * (jnp.tanh(normal.reshape(-1, x.shape[-1]) @ up) @ down).reshape(x.shape) * 0.5


def flops(program):
    return program.report()["flops"]


@pytest.mark.parametrize("rows", [np.s_[:, 0], np.s_[:, -1], np.s_[1, 3:9], np.s_[:, 1::8]], ids=str)
def test_only_the_rows_that_are_read_are_multiplied(rows):
    arguments = f32(2, 16, 32), f32(32, 64) / 6, f32(64, 32) / 8, f32(32)
    cut = check(lambda *given: mlp(*given)[rows], *arguments, tolerance=1e-2)
    assert flops(cut) < flops(ttc.compile(mlp, *arguments)) / 4


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: (x @ w + x[0])[:, 0],
        lambda x, w: (x @ w * x[:, :1])[:, 1],
        lambda x, w: (x[0].T @ x[1])[2],
        lambda x, w: (w @ w)[3],
        lambda x, w: (x @ w).cumsum(1)[:, -1],
    ],
    ids=["positions", "one row of each", "transposed", "square", "along the rows"],
)
def test_rows_that_depend_on_others_stay_right(function):
    check(function, f32(2, 16, 32), f32(32, 32), tolerance=1e-2)


@pytest.mark.parametrize("precision", ["accurate", "fast"])
@pytest.mark.parametrize("heads", [1, 2], ids=["all heads", "each head"])
def test_blind_rows_are_zeroed_after_attention_has_joined_its_heads(precision, heads):
    def attend(q, k, v, is_blind):
        mixed = jnp.where(is_blind, 0, jax.nn.softmax(q @ k.mT / 8) @ v)
        return mixed.swapaxes(1, 2).reshape(2, 64, 64)

    arguments = *(bf16(2, 2, 64, 32, seed=seed) for seed in range(3)), f32(2, heads, 64, 1) > 0
    program = ttc.compile(attend, *arguments, precision=precision)
    got, want = program(*arguments), jax.jit(attend)(*arguments)
    assert_same(got, want, 0.25)
    assert not np.asarray(got)[np.asarray(want) == 0].any()
    assert ("ttnn.transformer.concatenate_heads" in program.report()["ops"]) == (heads > 1)


@pytest.mark.parametrize("has_output_layer", [True, False])
@pytest.mark.parametrize("is_masked", [False, True])
def test_ragged_keys_are_narrow_where_their_padding_can_be_made_finite(has_output_layer, is_masked):
    def attend(x, is_visible, first, projection, last):
        x = x @ first if has_output_layer else jax.nn.relu(x @ first)
        h = jnp.tanh(x) if has_output_layer else x
        q, k, v = (part.reshape(2, 37, 3, 32) for part in jnp.split(h @ projection, 3, -1))
        mixed = jax.nn.dot_product_attention(q, k, v, mask=is_visible if is_masked else None).reshape(x.shape)
        return (mixed if has_output_layer else mixed + x) @ last

    weights = bf16(96, 96) / 10, bf16(96, 288) / 10, bf16(96, 96, seed=1) / 10
    arguments = bf16(2, 37, 96), f32(2, 1, 1, 37) > -1, *(each.astype(jnp.bfloat16) for each in weights)
    program = check(attend, *arguments, tolerance=0.4, precision="balanced")
    (call,) = (op for op in program._program.main.walk() if op.name.endswith("attention"))
    assert call.input_tensor_k.dtype == ("bfloat8_b" if has_output_layer else "bfloat16")
