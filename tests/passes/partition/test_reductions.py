"""Reductions over a dimension that is split, on values where each chip's part gives another answer."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import ttc

DIAGONAL = np.eye(8, dtype=bool)
BITS = np.diag(1 << np.arange(8)).astype(np.int32)
ROWS = np.array([3, 3, 0, 1, 7, 3, 0, 5], np.int32)


def folded(combine, start):
    return lambda x: lax.reduce(x, np.array(start, x.dtype), combine, (0,))


CASES = {
    "any": (lambda x: (x.any(0), x.any(1), x[:, :1].any()), DIAGONAL),
    "all": (lambda x: (x.all(0), x.all(1), x[:, -1:].all()), ~DIAGONAL),
    "or": (folded(lax.bitwise_or, 0), BITS),
    "and": (folded(lax.bitwise_and, -1), ~BITS),
    "xor": (folded(lax.bitwise_xor, 0), BITS),
    "product": (lambda x: x.prod(0), BITS + 1),
    "extremes": (lambda x: (x.max(0), (-x).min(1)), BITS),
    "turned sum": (folded(lambda a, b: b + a, 0), BITS),
    "turned maximum": (folded(lambda a, b: lax.max(b, a), 0), BITS),
    "scattered sum": (lambda x: jnp.zeros_like(x).at[ROWS].add(x), BITS),
    "product of flags": (lambda x: x @ x[::-1], DIAGONAL),
}


@pytest.mark.parametrize("name", CASES)
def test_the_parts_of_all_chips_count(name):
    function, x = CASES[name]
    mesh = Mesh(np.reshape(jax.devices("cpu")[:4], (2, 2)), ("a", "b"))
    split = jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=NamedSharding(mesh, PartitionSpec("a", "b")))
    jax.tree.map(np.testing.assert_array_equal, ttc.compile(function, split, target="qb2")(x), jax.jit(function)(x))
