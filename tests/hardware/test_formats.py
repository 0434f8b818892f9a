import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from support.sim_calls import ODD_FLOATS, assert_same_bits, bfloat16, floats, normal, shared_vectors
from ttc.hardware import formats

SETS = ["normal", "mixed_exp", "random_bits", "ties8", "ties4", "zeros_saturate", "denormal", "inf_nan"]
TINY = np.finfo(np.float32).smallest_normal

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
any_floats = arrays(np.uint32, array_shapes(min_dims=0, max_dims=3, max_side=20)).map(lambda a: a.view(np.float32))
finite_floats = arrays(np.float32, array_shapes(max_dims=2, max_side=40), elements=st.floats(-1024, 1024, width=32))


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize(("key", "dtype"), [("bfp8", "bfloat8_b"), ("bfp4", "bfloat4_b"), ("bf16", "bfloat16")])
def test_finite_values_are_packed_as_by_ttnn(name, key, dtype):
    vectors = shared_vectors("bfp_vectors.npz")
    values = vectors[f"{name}.in"]
    finite = np.isfinite(values)
    packed = formats.stored(values, dtype)
    assert_same_bits(packed[finite], vectors[f"{name}.{key}"][finite])
    np.testing.assert_array_equal(packed[~finite], values[~finite])


@seeded
@given(any_floats, st.sampled_from(list(formats.MANTISSA_BITS)))
def test_storing_twice_changes_nothing_and_leaves_the_input_alone(values, dtype):
    before = values.copy()
    once = formats.stored(values, dtype)
    assert_same_bits(values, before)
    assert_same_bits(formats.stored(once, dtype), once)
    np.testing.assert_array_equal(np.isnan(once), np.isnan(values))


@seeded
@given(finite_floats, st.sampled_from(list(formats.BLOCK_FLOAT_MAGNITUDE_BITS.items())))
def test_block_floats_are_within_a_step_of_their_own_group(values, form):
    dtype, magnitude_bits = form
    error = np.abs(formats.stored(values, dtype) - values)
    for start in range(0, values.shape[-1], 16):
        largest = np.abs(values[..., start : start + 16]).max(-1, keepdims=True)
        assert (error[..., start : start + 16] <= np.maximum(largest * 2.0 ** (1 - magnitude_bits), 2 * TINY)).all()


@pytest.mark.parametrize("size", [100, 100_000])
@pytest.mark.parametrize("has_nan", [False, True])
def test_results_are_flushed_then_rounded_to_even(size, has_nan):
    bits = np.random.default_rng(0).integers(0, 1 << 32, size, np.uint32)
    bits[::3] = bits[::3] & 0xFFFF0000 | 0x8000  # ties
    values = np.concatenate([bits.view(np.float32), ODD_FLOATS])
    values = values if has_nan else values[~np.isnan(values)]
    wanted = np.where(np.abs(values) < TINY, np.copysign(np.float32(0), values), values)
    for dtype, rounded in ("float32", wanted), ("bfloat16", bfloat16(wanted)):
        got, is_nan = formats.computed(values.copy(), dtype), np.isnan(values)
        assert_same_bits(got[~is_nan], rounded[~is_nan])
        assert np.isnan(got[is_nan]).all()


@pytest.mark.parametrize("denormal", [1e-45, -1e-45, 2.0**-127, np.nextafter(TINY, 0)])
@pytest.mark.parametrize("place", [0, 40_001, -1])
def test_a_lone_denormal_is_found(denormal, place):
    values = normal(70_003)
    assert formats.flushed(values) is values
    values[place] = denormal
    assert formats.flushed(values)[place] == 0 != values[place]


def test_the_smallest_normal_number_is_kept():
    assert_same_bits(formats.flushed(floats(TINY, -TINY)), floats(TINY, -TINY))


def test_truncation_keeps_every_nan():
    cut = formats.truncated(formats.flushed(ODD_FLOATS), 4)
    np.testing.assert_array_equal(np.isnan(cut), np.isnan(ODD_FLOATS))
    assert formats.truncated(floats(-1.999), 4) == -1.9375
