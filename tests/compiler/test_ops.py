"""Each op against the CPU, and on the real ttnn's mock device."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import ttc
from support.compare import assert_same, check, draw, f32
from support.op_cases import DEVICE, HOST
from support.real_ttnn import needs_ttnn, replay
from support.sweep_cases import form, sweep_cases
from ttc.hardware.ops import DeviceOp
from ttc.hardware.ops.layouts import Handover
from ttc.hardware.targets import WORMHOLE


@functools.cache
def compiled(name):
    function, arguments, _ = DEVICE[name]
    return ttc.compile(function, *arguments, host_fallback=False)


@pytest.mark.parametrize("name", DEVICE)
def test_on_the_device(name):
    function, arguments, tolerance = DEVICE[name]
    assert_same(compiled(name)(*arguments), jax.jit(function)(*arguments), tolerance)


def test_the_sweep_has_every_form_that_these_programs_use():
    swept = {form(case.op) for case in sweep_cases(WORMHOLE)}
    calls = (op for name in DEVICE for op in compiled(name)._program.main.walk() if isinstance(op, DeviceOp))
    assert {form(call) for call in calls if not isinstance(call, Handover)} - swept == set()


@needs_ttnn
@pytest.mark.parametrize("name", DEVICE)
def test_the_real_ttnn_accepts_it_within_the_planned_l1(name):
    assert replay(compiled(name)._program).peak_bytes <= compiled(name).report()["peak_l1_bytes"]


@pytest.mark.parametrize("name", HOST)
def test_on_the_host(name):
    function, arguments, tolerance = HOST[name]
    assert check(function, *arguments, tolerance=tolerance).report()["host_ops"]
    with pytest.raises(ttc.TtcError, match=r"op_cases\.py:\d+:\d+: error: .* would run on the host"):
        ttc.compile(function, *arguments, host_fallback=False)


def test_64_bit_values_run_on_the_host():
    def function(x, n):
        return (
            jnp.sin(x) @ x.T,
            n * n + 2**40,
            jnp.sort(n),
            n.astype("float32") + 1,
            lax.fori_loop(0, 20, lambda i, y: y * 1.1, x),
        )

    with jax.enable_x64():
        assert check(function, draw("float64", 3, 4), draw("int64", 5), tolerance=1e-12).report()["host_ops"]


def test_64_bit_indices_of_known_range_stay_on_the_device():
    def function(x, i):
        rows = jnp.arange(x.shape[0]) * 2 % 5
        total = lax.scan(lambda h, row: (h + row, h), x[0], x)
        return x[rows, i.astype("int64") + 1], x.argmax(1) * 3, jnp.argsort(x[0]), (x > 0).sum(), total

    with jax.enable_x64():
        check(function, f32(12, 6), draw("int8", 12, low=0, high=4), host_fallback=False)


def test_64_bit_arithmetic_that_may_overflow_32_bits_is_not_narrowed():
    with jax.enable_x64():
        check(
            lambda i: (i.astype("int64") * 3, i.astype("int64").sum(), i.astype("uint64") >> 1),
            np.int32([2**31 - 1, 2**31 - 2, -5]),
        )


def test_a_counted_loop_reads_nothing_back():
    program = check(lambda x: lax.fori_loop(3, 40, lambda i, y: y + i, x), f32(4))
    (loop,) = (op for op in program._program.main.walk() if op.name == "ttcore.while")
    assert loop.attributes["trip_count"] == 37


def test_random_bits_as_lowered_for_the_cpu_are_unrolled():
    function, key = jax.jit(lambda key: jax.random.bits(key, (9,))), np.uint32([1, 2])
    source = function.lower(key).as_text()
    program = ttc.compile(source, host_fallback=False)
    assert "stablehlo.while" in source and not any(
        op.regions and op.name == "ttcore.while" for op in program._program.main.walk()
    )
    np.testing.assert_array_equal(program(key), function(key))
