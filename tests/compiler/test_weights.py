"""Weights are prepared once, again when they change, and freed with their buffer."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ttc
from support.compare import assert_same, bf16, check, f32
from ttc.runtime import host


@pytest.fixture
def preparations(monkeypatch):
    """The regions that were run on the host."""
    runs, run_region = [], host.run_region
    monkeypatch.setattr(host, "run_region", lambda region, inputs: runs.append(region) or run_region(region, inputs))
    return runs


def layer(x, w, scale):
    return x @ (w * scale).T


def test_prepared_once_for_every_executable_and_again_after_a_change(preparations):
    tt = jax.devices("tt")[0]
    x, w, scale = f32(4, 8), f32(6, 8), f32(8)
    on_device = jax.device_put((w, scale), tt)
    for function in jax.jit(layer), jax.jit(layer), jax.jit(lambda *arguments: -layer(*arguments)):
        function(x, *on_device)
    assert len(preparations) == 1
    assert_same(jax.jit(layer)(x, on_device[0], jax.device_put(scale * 2, tt)), layer(x, w, scale * 2), 1e-2)
    assert len(preparations) == 2


def test_a_prepared_weight_is_freed_with_its_buffer():
    tt = jax.devices("tt")[0]
    function, (w, scale) = jax.jit(layer), jax.device_put((f32(512, 512), f32(512)), tt)
    function(f32(4, 512), w, scale)
    before = tt.memory_stats()["bytes_in_use"]
    del w
    assert before - tt.memory_stats()["bytes_in_use"] >= 512 * 512 * 4


def test_a_numpy_weight_that_is_changed_in_place_is_seen():
    arguments = f32(4, 8), f32(6, 8), f32(8)
    program = check(layer, *arguments, tolerance=1e-2)
    arguments[1][:] = f32(6, 8, seed=1)
    assert_same(program(*arguments), layer(*arguments), 1e-2)


def test_levels():
    def mlp(x, w, b):
        return jax.nn.gelu(jax.nn.gelu(x @ w.T + b) @ w + x)

    arguments = bf16(64, 96), (f32(128, 96) / 10).astype(jnp.bfloat16), bf16(128)
    plain, fused, placed = (check(mlp, *arguments, tolerance=5e-2, optimization_level=level) for level in range(3))
    assert not plain.report()["fused"] and not plain.report()["prepare_ops"]
    assert fused.report()["prepare_ops"] == {"ttir.permute": 1} and sum(fused.report()["ops"].values()) == 3
    for program, buffers in (plain, {"dram"}), (fused, {"dram"}), (placed, {"dram", "l1"}):
        results = [value for op in program._program.main.walk() if op.name.startswith("ttnn.") for value in op.results]
        assert {value.spec.memory.buffer for value in results} == buffers
    assert placed.report()["estimated_us"] <= fused.report()["estimated_us"] < plain.report()["estimated_us"]


@pytest.mark.parametrize(
    "options",
    [{"enable_bfp8_conversion": True}, {"experimental_enable_weight_bfp8_conversion": True}, {"math_fidelity": "LoFi"}],
)
def test_lower_precision_is_faster_and_only_a_little_less_right(options):
    def mlp(x, up, down):
        return jax.nn.relu(x @ up) @ down

    arguments = bf16(512, 1024), bf16(1024, 1024), bf16(1024, 1024, seed=1)
    exact, rough = (ttc.compile(mlp, *arguments, enable_trace=True, **chosen) for chosen in ({}, options))
    want = mlp(*(a.astype(np.float32) for a in arguments))
    errors = [np.linalg.norm(p(*arguments).astype(np.float32) - want) / np.linalg.norm(want) for p in (exact, rough)]
    assert errors[0] < errors[1] < 0.08
    assert rough.report()["estimated_us"] < exact.report()["estimated_us"]
