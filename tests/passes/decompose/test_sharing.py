"""Top-k, sorts and other work along a few long rows, against the CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import ttc
from support.compare import bf16, check, draw, f32
from support.real_ttnn import needs_ttnn, replay

LONG = 16_500


def awkward(x):
    """With ties, signed zeros, infinities and NaN."""
    x = (np.round(x.astype(np.float32) * 4) / 4).astype(x.dtype)
    x[..., 0, :] = -np.inf
    x[..., -1, [3, -1]] = np.nan
    x[..., 1, [-2, 7]] = np.inf
    return x


def top(count):
    return lambda x: lax.top_k(x, count)


def picked(x, index):
    return jnp.take_along_axis(x, index, 1)


CASES = {
    "top of bfloat16": (top(9), awkward(bf16(9, LONG))),
    "top of float32": (top(20), awkward(f32(3, LONG))),
    "top of one row": (top(5), f32(LONG)),
    "top of integers that tie with the padding": (top(4), np.minimum(draw("int32", 2, 5001), -(2**31) + 1) - 1),
    "top of bytes": (top(7), draw("uint8", 2, 3, 6000)),
    "top of short rows": (top(8), awkward(f32(3, 200))),
    "all places": (lambda x: jnp.argsort(x, 0), awkward(bf16(3, 1500)).T),
    "places in the middle": (lambda x: jnp.argsort(x)[:, 2:11:3], f32(2, 9000)),
    "maximum": (lambda x: x.max(-1), awkward(bf16(4, LONG))),
    "sum": (lambda x: x.sum(-1, keepdims=True), f32(2, 3, LONG, low=0, high=1)),
    "softmax": (jax.nn.softmax, awkward(f32(4, LONG))),
    "log_softmax": (jax.nn.log_softmax, f32(3, 1, LONG)),
    "argmax": (lambda x: x.argmax(-1), awkward(bf16(64, LONG))),
    "cumsum": (lambda x: x.cumsum(-1), f32(3, 5001, low=0, high=1)),
    "cumsum down columns": (lambda x: x.cumsum(1), draw("int32", 1, 1100, 2, 20)),
    "cumsum of integers": (lambda x: x.cumsum(), draw("int32", 2000)),
    "pick": (picked, awkward(bf16(3, 2000)), draw("int32", 3, 2100, low=-5, high=2005)),
    "pick from a row that no core holds": (picked, f32(2, 270_000), draw("int32", 2, 40, low=0, high=269_999)),
}


@pytest.mark.parametrize("name", CASES)
def test_values(name):
    assert not check(*CASES[name]).report()["host_ops"]


@needs_ttnn
@pytest.mark.parametrize("name", ["top of float32", "cumsum", "pick from a row that no core holds"])
def test_ttnn_accepts_them(name):
    assert replay(ttc.compile(*CASES[name])._program).ops


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("function", [top(50), jax.nn.softmax, lambda x: x.cumsum(-1), lambda x: x.argmax(-1)])
def test_a_vocabulary_costs_few_passes_over_it(function, dtype):
    logits = jax.ShapeDtypeStruct((32, 151_936), dtype)
    one_pass = ttc.compile(jnp.negative, logits).report()["estimated_us"]
    assert ttc.compile(function, logits).report()["estimated_us"] < 25 * one_pass
