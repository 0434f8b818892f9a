"""Weights that arrive quantised stay small, and exact unless ttc says otherwise."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ttc
from support.compare import bf16, draw, f32
from support.quantised_cases import (
    CASES,
    INT4,
    INT8,
    INTEGER_CASES,
    SCALE,
    K,
    N,
    error_of,
    precisely,
    scaled,
    weights_on_device,
)

EYE = np.eye(K, dtype=np.float32)  # its product shows each element of the weight


def run(function, *arguments, **options):
    program = ttc.compile(function, *arguments, **options)
    return program, error_of(program(*arguments), np.asarray(jax.jit(function)(*arguments), float))


@pytest.mark.parametrize("name", CASES)
def test_levels_are_exact_in_a_block_format(name, caplog):
    function, weights, device_format, limit = CASES[name]
    program, error = run(function, f32(K, K), *weights)
    assert set(weights_on_device(program)) == {device_format} and error < limit and not caplog.text
    if "each input" not in name:
        assert error_of(program(EYE, *weights), np.asarray(function(EYE, *weights))) < 1e-6


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_narrow_activations_keep_all_their_bits(dtype):
    x, levels = (f32(32, K) * 100).astype(dtype), np.eye(K, dtype=np.int8) * 64
    program = ttc.compile(scaled, x, levels, np.float32(1 / 64))
    np.testing.assert_array_equal(program(x, levels, np.float32(1 / 64)), x)
    assert weights_on_device(program) == ["bfloat8_b"]


def test_the_lowest_int8_is_told_of_or_kept(caplog):
    levels = draw("int8", K, N)
    _, error = run(scaled, EYE, levels, SCALE)
    assert (
        0 < error <= 1.01 / 128
        and f"{(levels == -128).sum()} of the {K * N} values of the weight 'levels'" in caplog.text
    )
    caplog.clear()
    program, error = run(scaled, EYE, levels, SCALE, weight_formats="*=exact")
    assert error < 1e-6 and weights_on_device(program) == ["bfloat16"] and not caplog.text


def in_groups(x, levels, scale, precision=None):
    return jnp.matmul(
        x, (levels.astype(x.dtype).reshape(-1, 32, N) * scale[:, None]).reshape(K, N), precision=precision
    )


@pytest.mark.parametrize(
    ("function", "weights"),
    [(in_groups, (INT4, f32(K // 32, N))), (scaled, (draw("float8_e4m3fn", K, N), SCALE))],
    ids=["groups", "fp8"],
)
def test_what_no_block_format_holds_is_rounded_with_a_warning(function, weights, caplog):
    program, error = run(function, EYE, *weights)
    assert weights_on_device(program) == ["bfloat8_b"] and error < 0.01 and "weight 'levels' exactly" in caplog.text
    caplog.clear()
    assert weights_on_device(ttc.compile(function, EYE, *weights, precision="balanced")) == ["bfloat8_b"]
    assert weights_on_device(ttc.compile(function, EYE, *weights, weight_formats="*=exact")) == ["float32"]
    assert not caplog.text


def test_a_precise_product_is_never_rounded(caplog):
    assert run(precisely, f32(32, K), draw("int8", K, N), SCALE)[1] < 1e-5 and "16 bits or more" in caplog.text
    assert run(lambda *x: in_groups(*x, "highest"), f32(32, K), INT4, f32(K // 32, N))[1] < 1e-5


def test_four_bits_by_name_change_only_the_lowest_int4():
    program = ttc.compile(scaled, EYE, INT4, SCALE, weight_formats="levels=bfloat4_b")
    assert weights_on_device(program) == ["bfloat4_b"]
    np.testing.assert_allclose(program(EYE, INT4, SCALE), np.maximum(INT4.astype(np.int8), -7) * SCALE, 1e-6)


@pytest.mark.parametrize(
    ("function", "weights"),
    [
        (lambda x, pixels: x @ (pixels.astype(x.dtype) / 255), (draw("uint8", K, N),)),
        (lambda x, weight, mask: x @ (weight * mask), (f32(K, N), draw("int8", K, N, low=0, high=1))),
        (lambda x, levels, update: x @ (levels * SCALE + update), (INT8, f32(K, N))),
        (lambda x, counts: x @ counts.astype(x.dtype), (draw("int32", K, N, low=-999, high=999),)),
    ],
    ids=["pixels", "masked", "merged", "counts"],
)
def test_look_alikes_keep_their_type(function, weights, caplog):
    assert weights_on_device(ttc.compile(function, EYE, *weights)) == ["float32"] and not caplog.text


@pytest.mark.parametrize("name", INTEGER_CASES)
def test_integer_products_stay_exact_under_any_precision(name):
    function, weights, formats = INTEGER_CASES[name]
    program, error = run(function, draw("int8", 64, K), *weights, precision="fast")
    assert error == 0 and set(weights_on_device(program)) == formats


def test_experts(caplog):
    levels, scale = draw("int8", 4, K, 64, low=-127), f32(4, 1, 64)
    program, error = run(lambda x: scaled(x, jnp.asarray(levels), scale), f32(4, 8, K))
    assert program.report()["weights"].popitem()[1] == "bfloat8_b" and error < 2e-3 and not caplog.text

    def chosen(x, experts, levels, scale):
        return jnp.einsum("tk,tekn->ten", x, (levels.astype(x.dtype) * scale)[experts])

    program, error = run(chosen, bf16(1, K), np.int32([[2, 0]]), levels, scale.astype("bfloat16"))
    assert program.report()["weights"]["levels"] == "bfloat8_b" and error < 0.03 and "'levels'" in caplog.text


def test_joined_projections_keep_their_own_scales():
    def attend(x, *weights):
        heads = [scaled(x, *pair).reshape(1, 32, 4, 64) for pair in zip(weights[:3], weights[3:])]
        return jax.nn.dot_product_attention(*heads)

    levels = [draw("int8", K, N, seed=seed, low=-127) for seed in range(3)]
    program, error = run(attend, bf16(32, K) / 16, *levels, SCALE / 2, np.float32(0.003), SCALE[::-1])
    assert weights_on_device(program) == ["bfloat8_b"] and error < 0.03
