"""Loops that stand in a branch or loop which only some chips take."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import AbstractMesh, NamedSharding
from jax.sharding import PartitionSpec as P

import ttc

MESH = AbstractMesh((2,), ("chips",))


def doubled(x):
    """It ends only for a number above 0."""
    return lax.while_loop(lambda value: value < 20, lambda value: value * 2, x)


def on_each_chip(function):
    mapped = jax.shard_map(lambda x: function(x[0])[None], mesh=MESH, in_specs=P("chips"), out_specs=P("chips"))
    given = jax.ShapeDtypeStruct((2,), jnp.int32, sharding=NamedSharding(MESH, P("chips")))
    return ttc.compile(jax.jit(mapped).trace(given).lower(lowering_platforms=("cpu",)).as_text(), target="n300")


@pytest.mark.parametrize(
    "function",
    [
        lambda x: lax.cond(x > 0, doubled, jnp.negative, x),
        lambda x: lax.cond(x <= 0, jnp.negative, doubled, x),
        lambda x: lax.while_loop(lambda value: value > 0, lambda value: 24 - doubled(value), x),
    ],
    ids=["last branch", "first branch", "loop"],
)
def test_a_loop_ends_on_a_chip_that_only_keeps_in_step(function):
    program = on_each_chip(function)
    for values in np.array([[3, 0], [0, 7], [0, 0], [6, 13]], np.int32):
        assert program(values).tolist() == [function(value) for value in values]


def test_a_counted_loop_asks_no_other_chip():
    def counted(x):
        return lax.fori_loop(0, 20, lambda index, value: value + index, x)

    program = on_each_chip(lambda x: lax.cond(x > 0, counted, jnp.negative, x))
    assert program(np.array([1, -2], np.int32)).tolist() == [191, 2]
    assert not program.report()["link_bytes"]
