"""Each remedy gives the CPU's values, and without it the simulator is as wrong as the real library."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ttc
from support.compare import assert_same, bf16, check
from support.real_ttnn import needs_ttnn, replay
from support.remedy_cases import ALIGN, BOUND, CASES, FILL, SCALING, heads, masked, switch_off
from ttc.runtime.binary import envelope


@pytest.mark.parametrize(
    ("name", "level"), [*((name, 2) for name in CASES), ("bfloat16 arithmetic", 0), ("powers", 0), ("float32 norm", 0)]
)
def test_it_is_right_with_the_remedy(name, level):
    _, tolerance, function, arguments = CASES[name]
    check(function, *arguments, tolerance=tolerance, optimization_level=level, host_fallback=False)


@pytest.mark.parametrize("name", CASES)
def test_it_is_wrong_without(name, monkeypatch):
    remedy, tolerance, function, arguments = CASES[name]
    switch_off(remedy, monkeypatch)
    with pytest.raises(AssertionError, match="Not equal|not equal"):
        check(function, *arguments, tolerance=tolerance)


@needs_ttnn
def test_the_real_ttnn_accepts_fills_within_the_planned_l1():
    _, _, function, arguments = CASES["ragged keys with a mask"]
    program = ttc.compile(function, *arguments)
    assert replay(program._program).peak_bytes <= program.report()["peak_l1_bytes"]


def fills(function, *arguments):
    return ttc.compile(function, *arguments).report()["ops"].get("ttnn.fill_implicit_tile_padding", 0)


def test_whole_tiles_pay_nothing():
    assert fills(masked(-1e9), *heads(1, 45, 64, 32), np.arange(64) < 9) == 0
    assert fills(jax.nn.softmax, bf16(5, 64)) == 0


def test_a_mask_is_filled_once_for_all_layers():
    def layers(q, k, v, keep):
        for _ in range(3):
            q = masked(-1e9)(q, k, v, keep)
        return q

    assert fills(layers, *heads(1, 45, 45, 32), np.arange(45) < 9) == 3  # and so are the keys and the values


def test_a_fill_is_repeated_in_a_loop_whose_body_spoils_it():
    def function(x):
        def step(total, _):
            return total + (jax.nn.softmax(x * 2 + total) @ x.T).sum(-1, keepdims=True) / x.min(-1, keepdims=True), None

        return jax.lax.scan(step, jnp.zeros((5, 1), x.dtype), length=40)[0]

    check(function, bf16(5, 37), tolerance=0.1)


def test_calls_whose_nan_nobody_sees_stay_calls():
    ops = ttc.compile(lambda a, b: (a + b) @ b, bf16(64, 64), bf16(64, 64)).report()["ops"]
    assert "ttnn.add" in ops and "ttnn.generic_op" not in ops


ON_LOADING = ALIGN, FILL, BOUND, SCALING


@pytest.mark.parametrize("name", [name for name, (remedy, *_) in CASES.items() if remedy in ON_LOADING])
def test_a_binary_from_before_the_remedies_gets_them_when_it_is_loaded(name, monkeypatch, tmp_path):
    _, tolerance, function, arguments = CASES[name]
    with monkeypatch.context() as old:
        for remedy in ON_LOADING:
            switch_off(remedy, old)
        old.setattr(envelope, "FORMAT_VERSION", 2)
        ttc.compile(function, *arguments).save(tmp_path / "old.ttnn")
    assert_same(ttc.load(tmp_path / "old.ttnn")(*arguments), jax.jit(function)(*arguments), tolerance)
