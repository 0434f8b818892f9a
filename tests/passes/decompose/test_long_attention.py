"""Long attention takes one head at a time."""

import functools

import jax
import jax.numpy as jnp
import pytest

import ttc
from support.compare import bf16, check
from support.op_cases import HALF
from support.real_ttnn import needs_ttnn, replay

ATTENTION = "ttnn.transformer.scaled_dot_product_attention"
causal = functools.partial(jax.nn.dot_product_attention, is_causal=True)


def compiled(positions):
    return ttc.compile(causal, *[jax.ShapeDtypeStruct((1, positions, 8, 128), jnp.bfloat16)] * 3)


@pytest.mark.parametrize("positions", [32768, 131072])
def test_dram_holds_the_operands_and_twice_the_result(positions):
    tensors = compiled(positions).report()["peak_dram_bytes"] / (positions * 8 * 128 * 2)
    assert round(tensors, 2) <= 5  # each is rounded up to whole banks


@pytest.mark.parametrize("key_heads", [1, 2, 4])
@pytest.mark.parametrize("window", [None, (20, 0)])
def test_each_head_meets_its_own_keys(key_heads, window, monkeypatch):
    monkeypatch.setattr("ttc.passes.decompose.long_attention._pays", lambda *_: True)
    operands = [bf16(2, 70, heads, 32, seed=seed) for seed, heads in enumerate((4, key_heads, key_heads))]
    program = check(functools.partial(causal, local_window_size=window), *operands, tolerance=HALF)
    assert program.report()["ops"][ATTENTION] == 4


@needs_ttnn
def test_the_real_ttnn_accepts_it_within_the_planned_l1():
    program = compiled(32768)
    assert replay(program._program).peak_bytes <= program.report()["peak_l1_bytes"]
