"""Products that ask for more than the matrix unit gives, and the option `precision`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import ttc
from support.compare import assert_same, check, draw, f32
from ttc.compiler.options import Options
from ttc.passes.decompose import ops

highest = functools.partial(jnp.matmul, precision="highest")
A, B = f32(20, 70), f32(70, 24)


def error(got, want):
    return np.abs(got - want).max() / np.abs(want).max()


def estimate(function, *shapes, **options):
    return ttc.compile(function, *shapes, **options).report()["estimated_us"]


@pytest.mark.parametrize(
    ("precision", "least", "most"),
    [
        *((name, 0, 3e-7) for name in ("highest", "F32_F32_F32", "BF16_BF16_F32_X6", "TF32_TF32_F32_X3")),
        *((name, 3e-7, 2e-5) for name in ("high", "BF16_BF16_F32_X3")),
        (None, 1e-4, 3e-3),
    ],
)
def test_a_product_is_as_precise_as_it_asks(precision, least, most):
    program = ttc.compile(functools.partial(jnp.matmul, precision=precision), A, B)
    assert least <= error(program(A, B), A.astype(float) @ B) <= most


def test_small_elements_keep_their_bits_beside_large_ones():
    scales = 10 ** f32(70, low=-15, high=15)
    a, b = A * scales, B / scales[:, None]
    assert error(ttc.compile(highest, a, b)(a, b), a.astype(float) @ b) < 1e-5


@pytest.mark.parametrize("precision", ["high", "highest"])
def test_infinities_spoil_no_other_result_and_the_ends_of_the_range_are_the_cpus(precision):
    a, b = A.copy(), B.copy()
    a[0, 0], a[1, 1], a[2, 2], a[3, 3:5], a[4], a[5, 6] = np.inf, -np.inf, np.nan, np.inf, 0, 1e-9
    b[6, 0], b[0, 1], b[7, 2], b[1, 3], b[0, 4] = np.inf, -np.inf, np.nan, 0, 1e-9
    program = ttc.compile(functools.partial(jnp.matmul, precision=precision), a, b)
    with np.errstate(invalid="ignore"):
        is_finite = np.isfinite(wanted := a @ b)
    np.testing.assert_allclose(program(a, b)[is_finite], wanted[is_finite], 5e-5, 5e-5 * abs(wanted[is_finite]).mean())
    a, b = A.copy(), B * np.float32(1e-3)
    a[0, 0] = np.finfo(np.float32).max
    np.testing.assert_allclose(program(a, b)[0], a[0] @ b, 5e-5)
    a, b = A * np.float32(1e-3), B.copy()
    b[0, 0] = np.finfo(np.float32).min
    np.testing.assert_allclose(program(a, b)[:, 0], a @ b[:, 0], 5e-5)


def test_fusions_and_gradients_keep_the_request():
    def loss(weights, bias, x):
        q, k, v = ((x @ w + bias).reshape(1, 8, 2, 32).swapaxes(1, 2) for w in weights)
        return jax.nn.relu(jax.nn.softmax(q @ k.mT / 64) @ v).sum()

    arguments = [f32(64, 64, seed=seed) / 4 for seed in range(3)], f32(64), f32(1, 8, 64)
    with jax.default_matmul_precision("highest"):
        check(loss, *arguments, tolerance=2e-6)
        check(jax.grad(loss, (0, 2)), *arguments, tolerance=2e-5)


def convolve(x, w, groups=1):
    numbers = "NHWC", "HWIO", "NHWC"
    return lax.conv_general_dilated(x, w, (2, 1), "SAME", None, None, numbers, groups, precision="highest")


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_convolutions_and_their_gradients(groups):
    def both(x, w):
        y, backward = jax.vjp(functools.partial(convolve, groups=groups), x, w)
        return y, backward(y)

    check(both, f32(2, 7, 6, 4), f32(3, 2, 4 // groups, 4))


def test_a_large_convolution_is_split_a_band_at_a_time(monkeypatch):
    monkeypatch.setattr(ops, "MAX_PATCHES", 800)
    program = check(lambda x, w, b: jax.nn.relu(convolve(x, w) + b), f32(2, 9, 6, 4), f32(3, 2, 4, 5), f32(5))
    assert program.report()["ops"]["ttnn.matmul"] == 4


def test_shares_of_a_mesh_are_not_added_on_the_matrix_unit():
    mesh = Mesh(np.array(jax.devices("cpu")[:2]), ("inner",))
    specs = PartitionSpec(None, "inner"), PartitionSpec("inner")
    shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=NamedSharding(mesh, s)) for x, s in zip((A, B), specs)]
    program = ttc.compile(highest, *shapes, target="n300")
    assert error(program(A, B), A.astype(float) @ B) < 3e-7
    assert not {"ttnn.all_reduce", "ttnn.reduce_scatter"} & program.report()["ops"].keys()


@pytest.mark.parametrize("size", [64, 200, 2048])
def test_highest_is_estimated_at_no_more_than_seven_products(size):
    shapes = [jax.ShapeDtypeStruct((size, size), "float32")] * 2
    assert estimate(highest, *shapes) <= 7 * estimate(jnp.matmul, *shapes)


@pytest.mark.parametrize(
    "options", [{"precision": "balanced"}, {"math_fidelity": "HiFi4"}, {"enable_bfp8_conversion": True}], ids=str
)
def test_the_users_options_beat_the_request(options):
    assert_same(*(ttc.compile(function, A, B, **options)(A, B) for function in (highest, jnp.matmul)), 0)


def test_converting_weights_leaves_other_products_precise():
    check(lambda x: highest(x, x.T), A, enable_bfp8_conversion=True)


def test_lower_precisions_are_faster_and_other_options_beat_them():
    shapes = [jax.ShapeDtypeStruct((2048, 2048), "bfloat16")] * 2
    times = [estimate(lambda x, w: x @ w @ x, *shapes, precision=name) for name in ("accurate", "balanced", "fast")]
    assert times[0] > times[1] > times[2]
    options = {"precision": "fast", "math_fidelity": "HiFi4", "experimental_enable_weight_bfp8_conversion": False}
    assert estimate(lambda x, w: x @ w @ x, *shapes, **options) == times[0]
    with pytest.raises(ttc.TtcError, match="'highest' is not a value of precision"):
        Options.resolve({"precision": "highest"})


@pytest.mark.parametrize(
    ("dtype", "result", "left", "right"),
    [
        ("int32", "int32", (2, 40, 300), (300, 200)),
        ("uint32", "uint32", (2, 16, 9000), (2, 9000, 16)),
        ("int8", "int32", (64, 1100), (1100, 64)),
        ("uint8", "int32", (32, 4200), (4200, 32)),
        ("int16", "int16", (64, 1100), (1100, 64)),
        ("bool", "bool", (20, 3), (3, 20)),
    ],
)
def test_large_integer_products_are_exact_under_any_option(dtype, result, left, right):
    a, b = draw(dtype, *left), draw(dtype, *right, seed=1)
    if dtype == "uint8":
        a[0], b[:, 0] = 255, 255
    check(functools.partial(jnp.matmul, preferred_element_type=result), a, b, precision="fast", math_fidelity="LoFi")


def test_a_large_integer_product_fits():
    matrix = jax.ShapeDtypeStruct((2048, 2048), "int32")
    assert ttc.compile(jnp.matmul, matrix, matrix).report()["peak_dram_bytes"] < 1 << 29
