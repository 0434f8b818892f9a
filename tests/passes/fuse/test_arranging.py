"""Interpolation, norms of images, regions between convolutions and padded heads: against the CPU, and at real sizes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import ttc
from support.compare import bf16, check, f32
from support.image_forms import FIRST, SUMS, image_shape, interpolated, normalised, padded, resized

FORMS = [(name, order) for name in ("bilinear x2", "gathered bilinear x1.7", "group norm") for order in SUMS[name]]
FORMS += [("instance norm", "last")]


@pytest.mark.parametrize(("name", "order"), FORMS)
def test_a_layer_gives_the_cpus_values(name, order):
    check(SUMS[name][order], bf16(*image_shape(order, 2, 64, 32, 32)), tolerance=2e-2, optimization_level=1)


@pytest.mark.parametrize(("name", "order"), FORMS)
def test_a_layer_of_a_real_size_is_estimated_near_its_roofline(name, order):
    large = jax.ShapeDtypeStruct(image_shape(order, 1, 128, 256, 256), "bfloat16")
    report = ttc.compile(SUMS[name][order], large, target="n150").report()
    assert report["estimated_us"] < 16 * report["bound_us"]


def test_float32_is_interpolated_in_float32_and_a_nan_spoils_only_its_neighbours():
    x = f32(1, 16, 32, 40)
    x[0, 3, 7, 9] = np.nan
    assert "ttnn.matmul" in check(interpolated(2, FIRST), x, tolerance=1e-5).report()["ops"]


def test_an_even_image_stays_even():
    check(interpolated(1.7, FIRST), jnp.full((1, 16, 32, 40), 1.5, "bfloat16"), tolerance=0)


def test_a_sum_that_is_no_interpolation_keeps_its_infinities():
    x = f32(32, 40, 32)
    x[3, 4, 5] = -np.inf
    check(lambda x: jnp.flip(x, 1) + x, x)


def test_sums_of_gathers_that_differ_along_two_dimensions_stay_sums():
    program = check(lambda x: jnp.flip(x, 1) + jnp.flip(x, 2), bf16(1, 32, 40, 32), tolerance=1e-2)
    assert "ttnn.matmul" not in program.report()["ops"]


@pytest.mark.parametrize("order", ["first", "last"])
def test_statistics_keep_float32_far_from_zero(order):
    x = (f32(*image_shape(order, 1, 64, 32, 64)) + 100).astype("bfloat16")
    check(SUMS["group norm"][order], x, tolerance=1e-2)


def convolved(x, w):
    return lax.conv_general_dilated(x, w, (1,) * (x.ndim - 2), "SAME")


BETWEEN = {
    "halves": lambda x: jnp.concatenate([x[:, 32:], jnp.tanh(x[:, :32])], 1),
    "group norm": normalised(8, FIRST),
    "reflected": padded("reflect", FIRST),
    "enlarged": resized(2, "nearest", FIRST),
    "gated": lambda x: x * jax.nn.sigmoid(x.max(1, keepdims=True)),
}


def turns_of_channels(program):
    """The permutes between an image and its channels-first form."""
    permutes = (op for op in program._program.main.walk() if op.name == "ttnn.permute")
    return sum(op.result.size > 1 << 14 and op.dims != (0, 1, 3, 2) for op in permutes)


@pytest.mark.parametrize("name", BETWEEN)
def test_channels_stay_last_between_two_convolutions(name):
    x, w = bf16(1, 64, 16, 32), bf16(64, 64, 3, 3) / 24
    program = check(
        lambda x, w: convolved(BETWEEN[name](convolved(x, w)), w),
        x,
        w.astype(x.dtype),
        tolerance=4e-2,
        optimization_level=1,
    )
    assert turns_of_channels(program) <= 2


def test_channels_stay_last_in_a_signal():
    x, w = bf16(1, 32, 512), (bf16(32, 32, 3) / 10).astype("bfloat16")
    program = check(lambda x, w: convolved(jax.nn.leaky_relu(y := convolved(x, w)), w) + y, x, w, tolerance=4e-2)
    assert program.report()["ops"]["ttnn.permute"] == 2


def test_heads_of_40_are_padded_in_the_weights():
    def attend(x, *weights):
        heads = ((x @ w).reshape(2, 64, 4, 40) for w in weights[:3])
        return jax.nn.dot_product_attention(*heads).reshape(x.shape) @ weights[3]

    weights = [(bf16(160, 160, seed=seed) / 13).astype("bfloat16") for seed in range(4)]
    ops = check(attend, bf16(2, 64, 160), *weights, tolerance=4e-2).report()["ops"]
    assert not {"ttnn.permute", "ttnn.pad", "ttnn.concat", "ttnn.slice"} & set(ops)
