"""The simulator gives what ttnn 0.81.1 gave on ttsim, where that is not what the formula gives."""

import numpy as np
import pytest

from support.sim_calls import As, call, floats, tiled

INF, NAN = np.inf, np.nan


@pytest.mark.parametrize(
    ("name", "dtype", "operands", "seen"),
    [
        ("reciprocal", "float32", [NAN], 0),
        ("sigmoid", "float32", [NAN], 0),
        ("erf", "float32", [NAN], 1),
        ("sign", "float32", [-NAN], -1),
        ("gelu", "bfloat16", [-INF], 0),
        ("relu", "float32", [-NAN], 0),
        ("tanh", "bfloat16", [NAN], 1),
        ("exp", "bfloat16", [NAN], INF),
        ("maximum", "float32", [-NAN, 2], 2),
        ("minimum", "float32", [NAN, 2], 2),
        ("pow", "float32", [NAN, 2], INF),
        ("pow", "float32", [INF, 0.5], 2.0**64),
        ("pow", "float32", [-1, 1e5], NAN),
        ("add", "bfloat16", [INF, -INF], 0),
        ("add", "bfloat16", [NAN, -INF], 2.0**127),
        ("multiply", "bfloat16", [INF, 0], 0),
        ("div", "bfloat16", [1, NAN], 0),
    ],
)
def test_an_elementwise_call(name, dtype, operands, seen):
    names = ["input_tensor"] if len(operands) == 1 else ["input_tensor_a", "input_tensor_b"]
    got = call(name, tiled([1], dtype), **{key: As(dtype, floats(x)) for key, x in zip(names, operands)})
    np.testing.assert_array_equal(got, [seen])


def test_a_transpose_loses_a_bfloat16_nan_and_a_reshape_keeps_it():
    x = As("bfloat16", floats(NAN, 1)[None])
    assert call("permute", tiled([2, 1], "bfloat16"), input_tensor=x, dims=(1, 0))[0, 0] == INF
    assert np.isnan(call("reshape", tiled([2, 1], "bfloat16"), input_tensor=x, shape=(2, 1))[0, 0])
