"""GSPMD's marks put each block on the chip that they name, and change no value."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import ttc
from support.compare import assert_same, f32
from ttc.passes.partition.hlo_marks import Mark, read_marks

MATRIX = "tensor<24x24xf32>"
A, B = f32(24, 24) / 4, f32(24, 24, seed=1) / 4


def random_mark(generator, order):
    """Its text, and what `ttc inspect` should say of it."""
    chips = len(order)
    rows = generator.choice([count for count in range(1, chips + 1) if chips % count == 0])
    columns = generator.choice([count for count in range(1, chips + 1) if chips // rows % count == 0])
    counts, axes = np.array([rows, columns, chips // rows // columns]), generator.permutation(3)
    listed = np.reshape(order, counts[axes]).transpose(np.argsort(axes)).ravel()
    text = f"{{devices=[{','.join(map(str, counts))}]{','.join(map(str, listed))} last_tile_dim_replicate}}"
    return text, {"splits": [rows, columns], "blocks": (np.argsort(listed) // counts[2]).tolist()}


@pytest.mark.parametrize("orders", ["counted", "shuffled", "each its own"])
@pytest.mark.parametrize("seed", range(6))
def test_any_tiling_of_any_order_of_chips(seed, orders):
    generator, chips = np.random.default_rng(seed), (2, 4, 8)[seed % 3]
    shared = np.arange(chips) if orders == "counted" else generator.permutation(chips)
    marks = [random_mark(generator, generator.permutation(chips) if "own" in orders else shared) for _ in range(4)]
    a, b, middle, result = (f'{{mhlo.sharding = "{text}"}}' for text, _ in marks)
    source = f"""
        func.func @main(%a: {MATRIX} {a}, %b: {MATRIX} {b}) -> ({MATRIX} {result}) {{
          %0 = stablehlo.dot %a, %b : ({MATRIX}, {MATRIX}) -> {MATRIX}
          %1 = stablehlo.custom_call @Sharding(%0) {middle} : ({MATRIX}) -> {MATRIX}
          %2 = stablehlo.subtract %1, %a : {MATRIX}
          return %2 : {MATRIX}
        }}"""
    program = ttc.compile(source, target="t3k")
    assert_same(program(A, B), A @ B - A, 2e-2)
    report = program.report()
    for facts, (_, wanted) in zip(report["inputs"] + report["outputs"], [*marks[:2], marks[3]], strict=True):
        assert {name: facts["sharding"][name] for name in wanted} == wanted


@pytest.mark.skipif(jax.__version_info__ >= (0, 12), reason="this JAX gives Shardy's marks whatever the flag says")
@pytest.mark.parametrize("shape", [(2, 1), (2, 3), (2, 4)])
def test_jax_without_shardy(shape):
    mesh = Mesh(np.reshape(jax.devices("cpu")[: math.prod(shape)], shape), ("a", "b"))

    def function(x, w):
        hidden = jax.lax.with_sharding_constraint(jnp.tanh(x @ w), NamedSharding(mesh, P("b", P.UNCONSTRAINED)))
        return jax.jit(lambda h: (h @ w.T, h.sum()), in_shardings=NamedSharding(mesh, P(None, "a")))(hidden)

    specs = [jax.ShapeDtypeStruct(A.shape, A.dtype, sharding=NamedSharding(mesh, P(*s))) for s in ("ab", (None, "b"))]
    jax.config.update("jax_use_shardy_partitioner", False)
    try:
        source = jax.jit(function).lower(*specs).as_text()
    finally:
        jax.config.update("jax_use_shardy_partitioner", True)
    assert "sdy" not in source
    program, hidden = ttc.compile(source, target="t3k"), np.tanh(A @ B)
    assert program.report()["inputs"][0]["sharding"]["splits"] == list(shape)
    assert_same(program(A, B), (hidden @ B.T, hidden.sum()), 2e-2)


@pytest.mark.parametrize(
    ("text", "marks"),
    [
        (b"", [Mark("replicated")]),
        (b"{devices=[2,2]<=[2,2]T(1,0)}", [Mark("tiled", (2, 2, 1), (0, 2, 1, 3))]),
        (b"{devices=[1,2]1,0 last_tile_dims={replicated}}", [Mark("tiled", (1, 2), (1, 0))]),
        (b'{replicated metadata={op_name="{manual}"}}', [Mark("replicated")]),
        (b"{{maximal device=1}, /*index=1*/{unknown}}", [Mark("maximal"), Mark("unknown")]),
    ],
)
def test_spellings(text, marks):
    assert read_marks(text) == marks


@pytest.mark.parametrize(
    "text",
    [b"_", b"{_}", b"{devices=[0]0}", b"{devices=[2,]0,1}", b"{devices=[2]<=[2]T(1)}", b"{devices=[1]<=[99999999999]}"],
)
def test_malformed_marks(text):
    with pytest.raises(ValueError):
        read_marks(text)
