import numpy as np
import pytest
import scipy.special

from support.sim_calls import As, assert_same_bits, call, floats, normal, relative_error, tiled
from ttc.hardware.formats import truncated

NAN = np.nan
LARGE_INTEGERS = np.random.default_rng(0).integers(-(1 << 31), 1 << 31, (300, 5), np.int32)


@pytest.mark.parametrize("name", ["sum", "mean", "max", "min"])
@pytest.mark.parametrize("dims", [(0,), (1,), (-1,), (0, 2), (0, 1, 2)])
@pytest.mark.parametrize("keepdim", [False, True])
def test_reduction(name, dims, keepdim):
    x = normal(3, 600, 5) + 1
    x[1, 2, 3] = 0 if len(dims) == 3 else -NAN if name == "min" else NAN
    wanted = getattr(np, name)(x.astype(float), dims, keepdims=keepdim)
    got = call(name, tiled(wanted.shape), input_tensor=x, dim=dims, keepdim=keepdim)
    np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-6)


def test_a_long_sum_down_columns_keeps_its_digits():
    got = call("sum", tiled([1, 2]), input_tensor=np.full((1_000_000, 2), 0.1, np.float32), dim=(0,))
    np.testing.assert_allclose(got, 100_000, rtol=1e-5)


def test_a_sum_in_16_bits_stalls():
    def total(is_wide):
        ones, config = As("bfloat16", np.ones(1 << 15)), {"fp32_dest_acc_en": is_wide}
        return call("sum", tiled([1], "bfloat16"), input_tensor=ones, dim=(0,), compute_kernel_config=config)

    assert total(True) == 1 << 15
    assert total(False) == 32 * 256  # one more tile is half a step of bfloat16


def test_integer_sums_are_exact_and_wrap():
    running = LARGE_INTEGERS.astype(np.int64).cumsum(0).astype(np.int32)
    got = call("sum", tiled([1, 5], "int32"), input_tensor=LARGE_INTEGERS, dim=(0,))
    np.testing.assert_array_equal(got, running[-1:])
    np.testing.assert_array_equal(call("cumsum", tiled([300, 5], "int32"), input=LARGE_INTEGERS, dim=0), running)


def test_cumsum():
    x = normal(4, 50)
    np.testing.assert_allclose(call("cumsum", tiled(x.shape), input=x, dim=1), x.astype(float).cumsum(1), atol=1e-5)


def test_argmax_gives_the_first_nan_or_the_first_of_ties():
    x = np.stack([floats(1, 7, 7, 0), floats(np.inf, 0, NAN, NAN)])
    np.testing.assert_array_equal(call("argmax", tiled([2], "uint32"), input_tensor=x, dim=1, keepdim=False), [1, 2])


@pytest.mark.parametrize(("descending", "order"), [(False, [4, 1, 5, 0, 3, 2]), (True, [2, 0, 3, 1, 5, 4])])
def test_sort_is_stable_with_nan_greatest(descending, order):
    x = floats(2, 0, NAN, 2, -np.inf, -0.0)[:, None]
    results = [tiled(x.shape), tiled(x.shape, "uint32")]
    values, positions = call("sort", results, input_tensor=x, dim=0, descending=descending)
    np.testing.assert_array_equal(positions[:, 0], order)
    assert_same_bits(values, x[order])


@pytest.mark.parametrize("dim", [0, 1, -1])
@pytest.mark.parametrize(("name", "formula"), [("softmax", "softmax"), ("moreh_logsoftmax", "log_softmax")])
def test_softmax(name, formula, dim):
    x = truncated(normal(5, 90, 200) + 100, 10)
    x[0, 0, 0], x[1, 1, 1] = -np.inf, NAN
    wanted = getattr(scipy.special, formula)(x.astype(float), dim)
    np.testing.assert_allclose(call(name, tiled(x.shape), input_tensor=x, dim=dim), wanted, rtol=1e-5, atol=3e-7)


@pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
@pytest.mark.parametrize("is_affine", [False, True])
def test_norm(name, is_affine):
    x, weight, bias = truncated(normal(2, 300, 70) + 3, 10), normal(1, 70), normal(1, 70, seed=1)
    wide = x.astype(float)
    wide -= wide.mean(-1, keepdims=True) if name == "layer_norm" else 0
    wanted = wide / np.sqrt((wide**2).mean(-1, keepdims=True) + 0.01)
    affine = {"weight": weight, "bias": bias} if is_affine else {}
    got = call(name, tiled(x.shape), input_tensor=x, epsilon=0.01, **affine)
    assert relative_error(got, wanted * weight + bias if is_affine else wanted) < 1e-6
