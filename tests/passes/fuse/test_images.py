"""Enlargements, group norms, stems and global means, against the CPU and at real sizes."""

import jax
import jax.numpy as jnp
import pytest

import ttc
from support.compare import bf16, check, draw, f32


def nearest(*scales):
    return lambda x: jax.image.resize(x, [size * scale for size, scale in zip(x.shape, scales)], "nearest")


def in_float32(function):
    return lambda x: function(x.astype("float32")).astype(x.dtype)


ENLARGEMENTS = {
    "repeated, channels last": lambda x: x.repeat(2, 1).repeat(3, 2),
    "repeated, channels first": in_float32(lambda x: x.repeat(3, 2).repeat(2, 3)),
    "resized, channels last": nearest(1, 2, 2, 1),
    "resized, channels first": nearest(1, 1, 2, 4),
}
LOOK_ALIKES = {
    "tiled": lambda x: jnp.tile(x, (1, 2, 2, 1)),
    "by a fraction": lambda x: jax.image.resize(x, (2, 24, 27, 17), "nearest"),
    "mirrored": lambda x: x[:, :, jnp.arange(36)[::-1] // 2],
    "transposed": lambda x: x.repeat(2, 2).swapaxes(1, 2),
    "rounded on the way": lambda x: x.astype("float8_e4m3fn").repeat(2, 1).repeat(2, 2).astype(x.dtype),
}


@pytest.mark.parametrize("name", ENLARGEMENTS)
def test_a_small_enlargement_is_one_call(name):
    ops = check(ENLARGEMENTS[name], bf16(2, 16, 6, 17), tolerance=0).report()["ops"]
    assert ops["ttnn.upsample"] == 1 and not {"ttnn.repeat", "ttnn.embedding", "ttnn.typecast"} & set(ops)


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_other_moves_keep_their_meaning(name):
    check(LOOK_ALIKES[name], bf16(2, 16, 18, 17), tolerance=0)


def normalised(groups, dims):
    centred = groups - groups.mean(dims, keepdims=True)
    return centred * jax.lax.rsqrt(jnp.square(centred).mean(dims, keepdims=True) + 1e-5)


def channels_first(x):
    return normalised(x.reshape(len(x), x.shape[1] // 4, 4, -1), (2, 3)).reshape(x.shape)


def channels_last(x):
    groups = x.reshape(*x.shape[:3], -1, 4)
    return [statistic((1, 2, 4)) for statistic in (groups.mean, jnp.square(groups).mean, groups.max)]


def by_channel(x):
    """Its rows are not alike, so they must stay."""
    groups = x.reshape(len(x), -1, 4, x.shape[2] * x.shape[3])
    return normalised(groups, 3).reshape(x.shape), (groups * jnp.arange(4.0)[:, None]).sum((2, 3))


@pytest.mark.parametrize("function", [channels_first, channels_last, by_channel])
def test_groups_give_the_cpus_values(function):
    check(function, f32(2, 8, 12, 32), tolerance=1e-4)


@pytest.mark.parametrize(
    ("function", "shape", "most"),
    [
        (ENLARGEMENTS["repeated, channels first"], (1, 256, 128, 128), 20),
        (ENLARGEMENTS["resized, channels last"], (1, 32, 32, 640), 10),
        (in_float32(channels_first), (1, 128, 512, 512), 25),
        (in_float32(lambda x: channels_last(x)[1]), (1, 256, 256, 128), 25),
    ],
)
def test_a_real_size_is_estimated_near_its_roofline(function, shape, most):
    report = ttc.compile(function, jax.ShapeDtypeStruct(shape, "bfloat16"), target="n150", enable_trace=True).report()
    assert report["estimated_us"] < most * report["bound_us"]


def convolution(stride, edge, **more):
    names = "NHWC", "HWIO", "NHWC"
    return lambda x, w: jax.lax.conv_general_dilated(x, w, (stride,) * 2, [edge] * 2, dimension_numbers=names, **more)


def convolutions_of(program):
    return [op for op in program._program.main.walk() if op.name == "ttnn.conv2d"]


@pytest.mark.parametrize(
    ("taps", "stride", "edge", "precision", "channels"),
    [
        (4, 2, (2, 2), "accurate", 12),
        (7, 2, (3, 3), "accurate", 12),
        (7, 2, (3, 3), "balanced", 12),
        (3, 2, (0, 1), "balanced", 12),
        (7, 4, (3, 2), "balanced", 48),
    ],
)
def test_a_stem_folds_its_strides_into_its_channels(taps, stride, edge, precision, channels):
    x, w = (draw("int32", *shape, low=-2, high=2).astype("bfloat16") for shape in ((2, 12, 16, 3), (taps, taps, 3, 8)))
    program = check(convolution(stride, edge), x, w, tolerance=0, precision=precision)
    assert [op.in_channels for op in convolutions_of(program)] == [channels]


def test_the_mean_of_each_small_image_is_a_product():
    x, w = bf16(3, 7, 5, 8), bf16(3, 3, 8, 40)
    program = check(lambda x, w: convolution(1, (1, 1))(x, w).mean((1, 2)), x, w, tolerance=2e-2)
    assert "ttnn.matmul" in program.report()["ops"]


def test_a_depthwise_convolution_that_barely_fits_takes_short_blocks_and_no_slices():
    x, w = (jax.ShapeDtypeStruct(shape, "bfloat16") for shape in ((10, 49, 64, 144), (3, 3, 1, 144)))
    program = ttc.compile(convolution(1, (1, 1), feature_group_count=144), x, w, target="n150")
    assert [(op.slicing.count, op.conv_config.act_block_h_override < 512) for op in convolutions_of(program)] == [
        (0, 1)
    ]
