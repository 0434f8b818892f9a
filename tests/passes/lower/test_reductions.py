"""Reductions get the form in which ttnn shares them among its cores."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ttc
from support.profiled import save
from ttc.hardware.estimate import estimate_program
from ttc.hardware.ops.reductions import Argmax, Reduction
from ttc.runtime import binary


def compiled(tmp_path, function, shape, dtype=jnp.bfloat16):
    return binary.load(save(tmp_path / "m.ttnn", function, jax.ShapeDtypeStruct(shape, dtype), target="n150"))


def only(kind, program):
    (found,) = (op for op in program.main.walk() if isinstance(op, kind))
    return found


def test_a_greedy_token_is_found_on_every_core(tmp_path):
    program = compiled(tmp_path, lambda x: x.argmax(-1), (32, 128256))
    assert {op.input_tensor.layout for op in program.main.walk() if isinstance(op, Argmax)} == {"row_major"}
    assert estimate_program(program).estimated_us < 3000


def test_short_rows_are_searched_in_their_tiles(tmp_path):
    assert only(Argmax, compiled(tmp_path, lambda x: x.argmax(-1), (128, 10))).input_tensor.layout == "tile"


@pytest.mark.parametrize("shape", [(100,), (3, 100), (2, 3, 70), (200, 40)])
@pytest.mark.parametrize("axis", [0, -1])
def test_argmax_gives_the_first_of_equals(shape, axis):
    x = np.random.default_rng(0).integers(-4, 4, shape).astype(np.float32)
    np.testing.assert_array_equal(ttc.compile(lambda x: x.argmax(axis), x)(x), x.argmax(axis))


@pytest.mark.parametrize(
    ("shape", "axes", "dims"),
    [((4, 64, 96), (0, 1), 1), ((2, 3, 32, 40), (1, 2), 1), ((2, 7, 7, 64), (1, 2), 2), ((2, 32, 32, 64), (0, 2), 2)],
)
def test_neighbouring_dimensions_are_one_where_that_needs_no_copy(shape, axes, dims, tmp_path):
    assert len(only(Reduction, compiled(tmp_path, lambda x: x.sum(axes), shape, jnp.float32)).dim) == dims
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    np.testing.assert_allclose(ttc.compile(lambda x: x.mean(axes), x)(x), x.mean(axes), atol=2e-3)
