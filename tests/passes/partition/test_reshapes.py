"""Reshapes that neither only join nor only divide dimensions."""

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import ttc


@pytest.mark.parametrize("spec", [("a", "b"), (("a", "b"),), (None, ("b", "a"))], ids=str)
def test_an_uneven_reshape_keeps_the_order_of_elements(spec):
    def reshaped(x):
        return x.reshape(3, 16), x.reshape(6, 8), x.reshape(16, 3), x.reshape(2, 3, 8)

    x, mesh = np.arange(48, dtype=np.int32).reshape(4, 12), Mesh(np.reshape(jax.devices("cpu")[:4], (2, 2)), ("a", "b"))
    split = jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=NamedSharding(mesh, PartitionSpec(*spec)))
    jax.tree.map(np.testing.assert_array_equal, ttc.compile(reshaped, split, target="qb2")(x), reshaped(x))
