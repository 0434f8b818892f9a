"""Quantised weights on the real library, which packs the block floats and adds the products in its own way."""

import jax
import numpy as np

import ttc
from support.compare import draw, f32
from support.quantised_cases import CASES, INTEGER_CASES, K, error_of

x = f32(32, K)
for name in "int8", "two bits, packed", "precise int2", "precise int8, held":
    function, weights, _, limit = CASES[name]
    with jax.default_device(jax.devices("cpu")[0]):
        want = np.asarray(function(x, *weights), float)
    error = error_of(ttc.compile(function, x, *weights)(x, *weights), want)
    print(f"{name}: {error:.1e}")
    assert error < limit

x = draw("int8", 32, K)
function, (levels,), _ = INTEGER_CASES["any int8"]
np.testing.assert_array_equal(ttc.compile(function, x, levels)(x, levels), x.astype(np.int32) @ levels)
