"""What a mask hides, or a one-hot product drops, may be any value."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ttc
from support.compare import assert_same, bf16, check

ROWS, COLUMNS = np.indices((32, 32))
MASKS = {
    "causal": ROWS >= COLUMNS,
    "lengths": np.arange(32) < np.array([20, 30])[:, None, None, None],
    "window": (ROWS >= COLUMNS) & (ROWS < COLUMNS + 4),
    "band": abs(ROWS - COLUMNS) < 4,
    "padding on both sides": (ROWS < 20) & (COLUMNS < 20),
    "each user's": np.stack([COLUMNS <= ROWS - 2, COLUMNS <= ROWS + 3])[:, None],
    "each head's": np.arange(32) < np.array([20, 30, 10, 28])[:, None, None],
}
WITHOUT_NAN = "causal", "window", "lengths"  # as in a product, a row that does see such a key may be any number


def attend(q, k, v, mask):
    k, v = (x.repeat(2, 1) for x in (k, v))
    scores = jnp.matmul(q, k.mT, preferred_element_type="float32") / 8
    return jax.nn.softmax(jnp.where(mask, scores, -1e9)).astype(q.dtype) @ v


@pytest.mark.parametrize("name", MASKS)
def test_a_key_spoils_only_the_rows_that_see_it(name):
    function = jax.jit(lambda q, k, v: attend(q, k, v, MASKS[name]))
    q, k, v = bf16(2, 4, 32, 32), bf16(2, 2, 32, 32), bf16(2, 2, 32, 32, seed=1)
    program = ttc.compile(function, q, k, v)
    assert "ttnn.transformer.scaled_dot_product_attention" in program.report()["ops"]
    for factor in np.nan, np.inf, 1e12, -1e36:
        wild = k.copy()
        wild[:, 0, 25] *= np.array(factor, k.dtype)
        got, wanted = program(q, wild, v), np.asarray(function(q, wild, v))
        is_kept = np.isfinite(wanted.astype("float32")) | (name not in WITHOUT_NAN)
        assert_same(got[is_kept], wanted[is_kept], 0.05)


def test_a_cache_need_not_be_filled():
    def step(q, k, v, position):
        return attend(q, k, v, (jnp.arange(64) <= position) & (jnp.arange(64) != 3))

    q, k, v = bf16(2, 4, 1, 32), bf16(2, 2, 64, 32), bf16(2, 2, 64, 32, seed=1)
    k[:, :, 10:], v[:, :, 10:] = np.nan, 3e38
    careful = check(step, q, k, v, np.int32(9), tolerance=0.05).report()["ops"]
    assert "ttnn.transformer.scaled_dot_product_attention_decode" in careful
    assert sum(ttc.compile(step, q, k, v, np.int32(9), precision="balanced").report()["ops"].values()) < sum(
        careful.values()
    )


def test_a_gradient_that_is_not_finite_stays_in_its_row():
    tokens, gradients = np.array([0, 1, 1, 2, 2, 3, 4, 4], np.int32), bf16(8, 64)
    gradients[[0, 1, 2, 3, 4, 5, 6], [0, 1, 1, 2, 2, 3, 4]] = np.inf, np.inf, -np.inf, -np.inf, -np.inf, np.nan, 3e38

    def both(table, tokens, gradients):
        rows, backward = jax.vjp(lambda table: table[tokens], table)
        return rows, backward(gradients)

    program = check(both, bf16(50, 64), tokens, gradients, tolerance=0.01)
    assert "ttnn.scatter_add" not in program.report()["ops"]
