"""Kernels with reductions along rows: right on both of the simulator's paths, however they hold their inputs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ttc
from support.compare import assert_same, f32
from support.kernel_programs import ROWS, assert_same_bits, kernels_of
from support.real_ttnn import needs_ttnn, replay
from ttc.hardware.kernels import by_formula
from ttc.passes.cluster import rows

WAYS = {"held": {}, "read again": {"L1_SHARE": 0}, "sparing": {"_THRIFTS": rows._THRIFTS[-1:]}}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", ROWS)
def test_one_kernel_with_the_same_bits_on_both_paths(name, way, monkeypatch):
    for setting, value in WAYS[way].items():
        monkeypatch.setattr(rows, setting, value)
    function, *arguments = ROWS[name]
    program = ttc.compile(function, *arguments)
    (kernel,) = kernels_of(program)
    assert kernel.name == "rowwise" and kernel.formula and sum(program.report()["ops"].values()) == 1
    at_once = program(*arguments)
    assert_same(at_once, jax.jit(function)(*arguments), 5e-2 if "bfloat16" in name else 1e-5)
    monkeypatch.setattr(by_formula, "BLOCK_ELEMENTS", 300)
    assert_same_bits(program(*arguments), at_once)
    monkeypatch.setenv("TTC_KERNEL_THREADS", "1")
    assert_same_bits(ttc.compile(function, *arguments)(*arguments), at_once)


def centred(x):
    return (x - x.max(-1, keepdims=True)) * x.sum(-1, keepdims=True)


def test_what_is_not_finite_stays_in_its_row():
    x = f32(5, 40)
    x[0, 3], x[1, 39], x[2] = np.nan, np.inf, -np.inf
    program = ttc.compile(centred, x)
    assert kernels_of(program)[0].name == "rowwise"
    assert_same(program(x), centred(x), 1e-5)


def test_a_bfloat16_maximum_that_is_a_result_is_still_found_among_its_values():
    def function(x):
        top = (x * 1.7).max(-1, keepdims=True)
        return top, jnp.where(x * 1.7 == top, x, 0).astype("float32").sum(-1, keepdims=True)

    x = np.arange(120).reshape(3, 40).astype(jnp.bfloat16)
    program = ttc.compile(function, x)
    assert program.report()["ops"] == {"ttnn.generic_op": 1}
    assert_same(program(x), function(x), 0)


def test_a_core_with_several_rows(monkeypatch):
    x = f32(70 * 32, 8)
    monkeypatch.setenv("TTC_KERNEL_THREADS", "1")
    program = ttc.compile(centred, x)
    assert kernels_of(program)[0].cores < 70
    assert_same(program(x), centred(x), 1e-5)


def test_rows_of_two_widths_share_no_kernel():
    def function(x, y):
        return (y * jnp.exp(x).sum(-1, keepdims=True) + 1).max(-1, keepdims=True) * x

    x, y = f32(40, 8), f32(40, 50)
    assert_same(ttc.compile(function, x, y)(x, y), function(x, y), 1e-5)


@needs_ttnn
@pytest.mark.parametrize("width", [70, 3000, 20000])
def test_the_mock_accepts_them_within_the_planned_l1(width):
    program = ttc.compile(centred, jax.ShapeDtypeStruct((4096, width), "float32"))
    assert kernels_of(program)[0].name == "rowwise"
    assert 0 < replay(program._program).peak_bytes <= program.report()["peak_l1_bytes"]
