import numpy as np
import pytest

from support.sim_calls import BEST, As, bfloat16, call, floats, normal, relative_error, tiled
from ttc.hardware import formats
from ttc.hardware.ops import convolution

FIDELITIES = ["LoFi", "HiFi2", "HiFi3", "HiFi4"]


def matmul(a, b, fidelity, *, is_wide=True, dtype="float32"):
    config = {"math_fidelity": fidelity, "fp32_dest_acc_en": is_wide}
    operands = {"input_tensor_a": As(dtype, a), "input_tensor_b": As(dtype, b)}
    return call("matmul", tiled([len(a), b.shape[1]]), **operands, compute_kernel_config=config)


@pytest.mark.parametrize("transposed", [(False, False), (True, False), (False, True), (True, True)])
@pytest.mark.parametrize("batch_of_b", [(), (2, 3)])
def test_linear(transposed, batch_of_b):
    a, b, bias = bfloat16(normal(2, 3, 5, 40)), bfloat16(normal(*batch_of_b, 40, 7)), normal(1, 7)
    stored_a, stored_b = (x.mT.copy() if flip else x for x, flip in zip((a, b), transposed))
    options = {"transpose_a": transposed[0], "transpose_b": transposed[1], "activation": "relu"}
    got = call("linear", tiled([2, 3, 5, 7]), input_tensor_a=stored_a, input_tensor_b=stored_b, bias=bias, **options)
    assert relative_error(got, np.maximum(a.astype(float) @ b + bias, 0)) < 1e-6


def test_each_fidelity_adds_one_product_of_mantissa_parts():
    left_high, left_low, right_high, right_low = 1 + 2**-6, 2**-7 + 2**-10, 1 + 2**-4, 2**-5 + 2**-9
    a, b = floats(left_high + left_low + 2**-11)[None], floats(right_high + right_low + 2**-10)[None]
    passes = [left_high * right_high, left_high * right_low, left_low * right_high, left_low * right_low]
    assert [matmul(a, b, fidelity).item() for fidelity in FIDELITIES] == list(np.cumsum(passes))


@pytest.mark.parametrize(("dtype", "fidelity"), [("bfloat4_b", "LoFi"), ("bfloat8_b", "HiFi2"), ("bfloat16", "HiFi4")])
def test_products_are_exact_at_the_formats_fidelity(dtype, fidelity):
    a, b = normal(40, 1), normal(1, 40)
    wanted = formats.stored(a, dtype).astype(float) @ formats.stored(b, dtype)
    np.testing.assert_array_equal(matmul(a, b, fidelity, dtype=dtype), wanted)


def test_a_16_bit_accumulator_stalls():
    ones = np.ones((1, 8192), np.float32)
    assert matmul(ones, ones.T, "HiFi4") == 8192
    assert matmul(ones, ones.T, "HiFi4", is_wide=False) == 16 * 256


@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize("fidelity", FIDELITIES)
@np.errstate(invalid="ignore")
def test_nan_and_infinity_count_as_large_numbers(fidelity, is_wide):
    got = matmul(floats(np.nan, np.inf, -np.inf, 1e-40)[:, None], floats(0, 0.25, 2)[None], fidelity, is_wide=is_wide)
    wanted = [[0, 1.5 * 2**126, np.inf], [0, 2**126, np.inf], [0, -(2**126), -np.inf], [0, 0, 0]]
    np.testing.assert_array_equal(got, np.array(wanted, float))


def windows_of(image, kernel, stride, padding, dilation, fill):
    """Batch, window row, window column, row, column, channel."""
    padded = np.pad(image.astype(float), [(0, 0), padding[:2], padding[2:], (0, 0)], constant_values=fill)
    rows, columns = (
        np.arange(0, size - (length - 1) * gap, step)[:, None] + np.arange(length) * gap
        for size, length, step, gap in zip(padded.shape[1:3], kernel, stride, dilation)
    )
    return padded[:, rows[:, None, :, None], columns[None, :, None, :]]


GEOMETRIES = [
    {"kernel_size": (3, 3), "stride": (1, 1), "padding": (1, 1, 1, 1), "dilation": (1, 1)},
    {"kernel_size": (1, 1), "stride": (2, 2), "padding": (0, 0, 0, 0), "dilation": (1, 1)},
    {"kernel_size": (2, 3), "stride": (3, 2), "padding": (1, 0, 0, 1), "dilation": (2, 3)},
]


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("groups", [1, 2, 6])
@pytest.mark.parametrize("patch_elements", [1000, 1 << 22])
def test_conv2d(geometry, groups, patch_elements, monkeypatch):
    monkeypatch.setattr(convolution, "_PATCH_ELEMENTS", patch_elements)
    image, weight = bfloat16(normal(3, 9, 11, 6)), bfloat16(normal(12, 6 // groups, *geometry["kernel_size"]))
    bias, windows = normal(1, 1, 1, 12), windows_of(image, *geometry.values(), 0)
    parts = zip(np.split(windows, groups, -1), np.split(weight, groups))
    wanted = np.concatenate([np.einsum("nyxhwc,ochw->nyxo", *part) for part in parts], -1) + bias
    wanted = np.maximum(wanted, 0).reshape(1, 1, -1, 12)
    sizes = {"in_channels": 6, "out_channels": 12, "batch_size": 3, "input_height": 9, "input_width": 11}
    operands = {"input_tensor": image.reshape(1, 1, -1, 6), "weight_tensor": weight, "bias_tensor": bias}
    options = {"groups": groups, "activation": "relu", "compute_config": BEST}
    assert (
        relative_error(call("conv2d", tiled(wanted.shape), **operands, **sizes, **geometry, **options), wanted) < 1e-6
    )


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize(
    ("name", "fill", "reduce", "divisor"), [("max_pool2d", -np.inf, np.max, None), ("avg_pool2d", 0, np.sum, 5)]
)
def test_pool(geometry, name, fill, reduce, divisor):
    image = normal(2, 9, 11, 4) - 2
    image[0, 2, 0, 1] = np.nan
    geometry = geometry | ({"dilation": (1, 1)} if divisor else {})  # the mean takes none
    wanted = reduce(windows_of(image, *geometry.values(), fill), (3, 4)).reshape(1, 1, -1, 4) / (divisor or 1)
    geometry["dilation"] = None if divisor else geometry["dilation"]
    sizes = {"batch_size": 2, "input_h": 9, "input_w": 11, "channels": 4}
    got = call(name, tiled(wanted.shape), input_tensor=image, **sizes, **geometry, divisor_override=divisor)
    np.testing.assert_allclose(got, wanted, atol=1e-5)
