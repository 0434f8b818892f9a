"""Masks that are too large to evaluate, or too tangled to walk along every path."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ttc
from support.compare import bf16, check, draw


def attention(hide):
    return lambda q, k, v, *more: jax.nn.softmax(hide(q @ k.mT / 8, *more)) @ v


def where(visible):
    def hide(scores):
        positions = jnp.arange(scores.shape[-1])
        return jnp.where(visible(positions[:, None], positions), scores, -1e9)

    return hide


CAUSAL = {
    "positions": where(lambda i, j: i >= j),
    "distances": where(lambda i, j: j - i < 1),
    "floats": where(lambda i, j: i.astype("float32") >= j.astype("float32")),
    "corner": where(lambda i, j: jnp.tri(2 * j.size, dtype=bool)[: j.size, : j.size]),
    "transposed": where(lambda i, j: (i <= j).T),
    "added": lambda scores: scores + jnp.triu(jnp.full(scores.shape[-2:], -jnp.inf, scores.dtype), 1),
}
LOOK_ALIKES = {
    "shifted": where(lambda i, j: i + 1 >= j),
    "a window with a gap": where(lambda i, j: (i >= j) & (i - j != 3)),
    "upper": where(lambda i, j: i <= j),
    "steeper": where(lambda i, j: 2 * i >= j),
    "blocks": where(lambda i, j: i // 2 >= j // 2),
    "one more key": where(lambda i, j: (i >= j) | (j == 1)),
}


@pytest.mark.parametrize("name", CAUSAL)
def test_a_causal_mask_takes_no_memory_at_any_length(name):
    heads = jax.ShapeDtypeStruct((1, 1, 1 << 17, 32), "bfloat16")
    assert ttc.compile(attention(CAUSAL[name]), heads, heads, heads).report()["peak_dram_bytes"] < 6 * 2 * heads.size


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_other_masks_are_kept(name):
    program = check(attention(LOOK_ALIKES[name]), *(bf16(1, 1, 8, 32, seed=seed) for seed in range(3)), tolerance=0.05)
    assert any("attention_mask" in note for note in program.report()["fused"])


def test_a_table_is_causal_only_if_all_of_it_is():
    table, heads = np.tri(64, dtype=bool), [bf16(1, 1, 64, 32)] * 3
    for is_causal in True, False:
        fused = ttc.compile(attention(where(lambda i, j: table.copy())), *heads).report()["fused"]
        assert any("is_causal" in note for note in fused) == is_causal
        table[40, 20] = False


def test_a_chain_of_choices_is_walked_once():
    def hide(scores, levels):
        bias = jnp.where(levels > 0, 0, -1e9)
        for level in range(40):
            bias = jnp.where(levels > level, bias, jnp.where(levels < -level, bias, 0))
        return (scores + bias.astype("float32")).astype(scores.dtype)

    heads = (bf16(1, 1, 32, 32, seed=seed) for seed in range(3))
    program = check(attention(hide), *heads, draw("int32", 32, 32, low=-99, high=99), tolerance=0.05)
    assert any("attention_mask" in note for note in program.report()["fused"])
