"""The real ttnn accepts what precise products, guards and long sorts become, at real sizes."""

import jax
import jax.numpy as jnp
import pytest

import ttc
from support.real_ttnn import needs_ttnn, replay


def windowed(q, k, v, mask):
    return jax.nn.softmax(jnp.where(mask, q @ k.mT / 8, -1e9)) @ v


def causal(q, k, v):
    return windowed(q, k, v, jnp.tri(q.shape[2], dtype=bool))


def shapes(dtype, *each):
    return [jax.ShapeDtypeStruct(shape, dtype) for shape in each]


CASES = {
    "highest": (lambda x: jnp.matmul(x, x.T, precision="highest"), shapes("float32", (500, 1000))),
    "int32": (jnp.matmul, shapes("int32", (2048, 2048), (2048, 2048))),
    "any mask": (windowed, shapes("bfloat16", *[(2, 8, 200, 64)] * 3) + shapes("bool", (2, 1, 200, 200))),
    "causal": (causal, shapes("bfloat16", *[(1, 8, 1 << 17, 128)] * 3)),
    "sort": (jnp.argsort, shapes("float32", (100_000,))),
}


@needs_ttnn
@pytest.mark.parametrize("name", CASES)
def test_it_runs_within_the_planned_l1(name):
    function, arguments = CASES[name]
    program = ttc.compile(function, *arguments)
    assert replay(program._program).peak_bytes <= program.report()["peak_l1_bytes"]
