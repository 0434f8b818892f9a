"""Mixtures of experts in their usual spellings, against the CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import ttc
from support.compare import bf16, check, draw, f32
from support.real_ttnn import needs_ttnn, replay

EXPERTS, DEPTH, WIDTH = 6, 40, 70
WEIGHTS = bf16(EXPERTS, DEPTH, WIDTH)
TURNED = WEIGHTS.swapaxes(1, 2)


def chosen(*shape, low=-EXPERTS, high=EXPERTS + 1):
    return draw("int32", *shape, low=low, high=high)


def gathered(formula, *shape, choice=(4,), weights=WEIGHTS, take=lambda w, c: w[c]):
    return lambda x, w, c: jnp.einsum(formula, x, take(w, c)), bf16(*shape), weights, chosen(*choice)


def ragged(rows, *sizes):
    return lax.ragged_dot, bf16(rows, DEPTH), WEIGHTS, np.int32(sizes)


CASES = {
    "one token": gathered("d,edh->eh", DEPTH),
    "a row for each": gathered("ed,edh->eh", 4, DEPTH),
    "summed": gathered("ed,edh->h", 4, DEPTH),
    "tokens": gathered("td,tkdh->tkh", 3, DEPTH, choice=(3, 2)),
    "tokens, summed": gathered("tkd,tkhd->th", 3, 2, DEPTH, choice=(3, 2), weights=TURNED),
    "choices first": gathered("td,ktdh->kth", 3, DEPTH, choice=(2, 3)),
    "gate and up": gathered("td,tgdh->tgh", 3, 20, choice=(3,), weights=WEIGHTS.reshape(EXPERTS, 2, 20, WIDTH)),
    "several rows for each": gathered("emd,edh->emh", 9, 5, DEPTH, choice=(9,)),
    "more tokens than experts": gathered("td,tkdh->tkh", 50, DEPTH, choice=(50, 3)),
    "all to one expert": (*gathered("td,tdh->th", 99, DEPTH)[:3], np.full(99, 4, np.int32)),
    "NaN out of range": gathered("td,tdh->th", 20, DEPTH, choice=(20,), take=lambda w, c: jnp.take(w, c, 0)),
    "cast": gathered("d,edh->eh", DEPTH, weights=f32(EXPERTS, DEPTH, WIDTH), take=lambda w, c: w[c].astype("bfloat16")),
    "weights first": (lambda x, w, c: w[c] @ x[..., None], bf16(5, DEPTH), TURNED, chosen(5)),
    "weights first, one vector": (lambda x, w, c: w[c] @ x, bf16(DEPTH), TURNED, chosen(5)),
    "one expert": (lambda x, w, c: x @ w[c], bf16(2, 3, DEPTH), WEIGHTS, np.int32(3)),
    "float32": (lambda x, w, c: x[:, None] @ w[c], f32(9, DEPTH), f32(EXPERTS, DEPTH, WIDTH), chosen(9)),
    "float16": (lambda x, w, c: x @ w[c], draw("float16", DEPTH), draw("float16", EXPERTS, DEPTH, WIDTH), chosen(2)),
    "ragged, few rows": ragged(4, 0, 2, 0, 0, 1, 0),
    "ragged": ragged(200, 33, 0, 1, 97, 32, 30),
    "ragged, past the rows": ragged(150, 33, 0, 1, 97, 32, 30),
}
LOOK_ALIKES = {
    "an embedding": (lambda w, t, c: t[c] @ w, bf16(DEPTH, WIDTH), bf16(EXPERTS, DEPTH), chosen(40)),
    "heads": gathered("egd,egdh->egh", 4, 2, 20, weights=WEIGHTS.reshape(EXPERTS, 2, 20, WIDTH)),
    "a fill of one": gathered("d,edh->eh", DEPTH, take=lambda w, c: jnp.take(w, c, 0, fill_value=1)),
    "a mask within experts": gathered("d,edh->eh", DEPTH, take=lambda w, c: jnp.where(w[0] > 0, w[c], 0)),
}


@pytest.mark.parametrize("name", CASES)
def test_only_the_chosen_are_multiplied(name):
    ops = check(*CASES[name], tolerance=0.02).report()["ops"]
    assert "ttnn.sparse_matmul" in ops and "ttnn.matmul" not in ops


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_look_alikes_stay(name):
    assert "ttnn.sparse_matmul" not in check(*LOOK_ALIKES[name], tolerance=0.02).report()["ops"]


def test_the_gradients_of_a_ragged_product():
    def gradients(x, w, sizes):
        return jax.grad(lambda x, w: jnp.square(lax.ragged_dot(x, w, sizes)).sum(), (0, 1))(x, w)

    check(gradients, *CASES["ragged"][1:], tolerance=0.03)


@needs_ttnn
@pytest.mark.parametrize("name", ["one token", "ragged"])
def test_ttnn_accepts_them(name):
    assert replay(ttc.compile(*CASES[name])._program).ops


def test_a_real_size_reads_little_more_than_the_chosen():
    shapes = [((2048,), "bfloat16"), ((128, 2048, 1536), "bfloat16"), ((6,), "int32")]
    program = ttc.compile(CASES["one token"][0], *(jax.ShapeDtypeStruct(*each) for each in shapes))
    assert program.report()["dram_bytes"] < 1.1 * 6 * 2048 * 1536 * 2
