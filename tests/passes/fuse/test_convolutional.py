"""The ends and the activations of a convolutional network agree with the CPU, and take few calls."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import ttc
from support.compare import bf16, check, f32


def convolve(x, w, stride=(1, 1), padding="SAME", order="NHWC", **more):
    return lax.conv_general_dilated(x, w, stride, padding, dimension_numbers=(order, "HWIO", "NHWC"), **more)


def calls(program):
    return {name.removeprefix("ttnn.") for name in program.report()["ops"]}


STEMS = [  # sides, window, stride, padding, dilation
    ((12, 16), (7, 7), (2, 2), ((3, 3), (3, 3)), (1, 1)),
    ((12, 16), (3, 5), (3, 4), ((0, 1), (2, 1)), (1, 1)),
    ((11, 16), (3, 3), (2, 2), ((1, 1), (0, 1)), (1, 1)),
    ((12, 16), (3, 3), (2, 2), ((2, 2), (1, 1)), (2, 1)),
    ((12, 16), (1, 2), (2, 4), ((0, 0), (0, 0)), (1, 1)),
    ((12, 16), (4, 4), (4, 4), ((0, 0), (0, 0)), (1, 1)),
]


@pytest.mark.parametrize(("order", "target"), [("NHWC", "n150"), ("NCHW", "p150")])
@pytest.mark.parametrize(("sides", "window", "stride", "padding", "dilation"), STEMS)
def test_a_stem_is_one_call_in_either_order(sides, window, stride, padding, dilation, order, target):
    def stem(x, w):
        return convolve(x.astype(w.dtype), w, stride, padding, order, rhs_dilation=dilation)

    picture = f32(2, *sides, 3) if order == "NHWC" else bf16(2, 3, *sides)
    program = check(stem, picture, bf16(*window, 3, 8), tolerance=2e-2, target=target)
    assert calls(program) - {"reshape", "to_memory_config"} in ({"conv2d"}, {"matmul"})


def test_an_infinite_pixel_spoils_only_the_windows_that_hold_it():
    picture, w = bf16(1, 8, 8, 3), bf16(3, 3, 3, 8)
    picture[0, 2, 2] = np.inf  # under the taps of zero of the windows after it

    def stem(x, w):
        return convolve(x, w, (2, 2), ((1, 1), (1, 1)))

    got, want = (np.asarray(x, np.float32) for x in (ttc.compile(stem, picture, w)(picture, w), stem(picture, w)))
    np.testing.assert_allclose(got[np.isfinite(want)], want[np.isfinite(want)], 2e-2, 5e-2)


@pytest.mark.parametrize("window", [1, 3])
@pytest.mark.parametrize("activation", [jax.nn.relu6, lambda x: jnp.clip(x, 0, 6), jax.nn.silu])
def test_a_convolution_applies_its_activation(activation, window):
    arguments = 4 * f32(1, 8, 8, 16), f32(window, window, 16, 8) / window
    program = check(lambda x, w: activation(convolve(x, w)), *arguments, tolerance=2e-2)
    assert calls(program) - {"reshape"} in ({"conv2d"}, {"linear"}, {"matmul"})


def test_a_global_mean_keeps_images_apart():
    x, w = bf16(3, 7, 7, 32), (bf16(3, 3, 32, 32) / 16).astype(jnp.bfloat16)
    x[1, 3, 3] = np.inf

    def pooled(x, w):
        return convolve(x, w).mean((1, 2))

    program = ttc.compile(pooled, x, w)
    got, want = (np.asarray(each, np.float32)[[0, 2]] for each in (program(x, w), pooled(x, w)))
    np.testing.assert_allclose(got, want, 2e-2, 5e-3)
    assert not calls(program) & {"mean", "sum", "avg_pool2d"}
