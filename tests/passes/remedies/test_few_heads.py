"""Decoding with 16 query heads or fewer keeps the exact exponential."""

import jax.numpy as jnp
import numpy as np
import pytest

import ttc
from support.compare import bf16, check
from support.op_cases import HALF
from support.real_ttnn import needs_ttnn, replay
from support.remedy_cases import masked, switch_off

USERS, HEADS, KEY_HEADS, SIZE, POSITIONS = 4, 6, 2, 32, 64
AT = np.int32([3, 17, 40, 63])


@pytest.mark.parametrize("count", [2, 16])
def test_decoding_with_few_heads_takes_the_exact_exponential(count, monkeypatch):
    def step(q, k, v, at):
        return masked(-np.inf)(q, k, v, jnp.arange(64) <= at[:, None, None, None])

    def error():
        program = ttc.compile(step, *arguments)
        return np.linalg.norm(np.float32(program(*arguments)) - exact) / np.linalg.norm(exact)

    operands = [bf16(4, count, rows, 64, seed=seed) for seed, rows in enumerate((1, 64, 64))]
    arguments = *operands, AT
    exact = step(*map(np.float32, operands), arguments[-1])
    assert error() < 0.006
    switch_off("ttir-repeat-few-heads", monkeypatch)
    assert error() > 0.012


def layer(x, weight, bias, keys, values, at):
    rows = (x @ weight + bias).reshape(USERS, 1, -1, SIZE)
    q, k, v = (part.swapaxes(1, 2) for part in jnp.split(rows, [HEADS, HEADS + KEY_HEADS], 2))
    positions, at = jnp.arange(POSITIONS), at[:, None, None, None]
    caches = [jnp.where(positions[:, None] == at, new, old) for new, old in ((k, keys), (v, values))]
    return masked(-np.inf)(q, *(each.repeat(HEADS // KEY_HEADS, 1) for each in caches), positions <= at), caches


def layer_arguments(width):
    columns, caches = (HEADS + 2 * KEY_HEADS) * SIZE, [bf16(USERS, KEY_HEADS, POSITIONS, SIZE, seed=n) for n in (3, 4)]
    weight = (bf16(width, columns, seed=1) / width**0.5).astype(jnp.bfloat16)
    return bf16(USERS, 1, width), weight, bf16(columns, seed=2), *caches, AT


@pytest.mark.parametrize(
    ("width", "options", "products"),
    [(64, {}, 1), (4096, {}, 2), (64, {"enable_trace": True}, 2), (64, {"weight_sharding": "always"}, 2)],
)
def test_a_small_projection_repeats_the_heads_itself(width, options, products):
    program = check(layer, *layer_arguments(width), tolerance=HALF, **options)
    assert program.report()["ops"]["ttnn.matmul"] == products


@needs_ttnn
@pytest.mark.parametrize("width", [64, 4096])
def test_the_real_ttnn_accepts_it_within_the_planned_l1(width):
    program = ttc.compile(layer, *layer_arguments(width))
    assert replay(program._program).peak_bytes <= program.report()["peak_l1_bytes"]
