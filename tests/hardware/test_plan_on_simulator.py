"""The plan of a compiled program against what the executor really allocates."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ttc.compiler.options import Options
from ttc.compiler.pipeline import compile_source
from ttc.hardware.errors import CompileError
from ttc.hardware.plan import plan_memory
from ttc.hardware.targets import target_named
from ttc.runtime.buffer import Buffer
from ttc.runtime.devices.sim import Simulator
from ttc.runtime.executor import Executable


def layers(x, w):
    return jnp.tanh(x @ w) @ w + x


def loop_in_loop(x, w):
    def inner(y):
        return jax.lax.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, jnp.sin(c[1] @ w)), (0, y))[1]

    return jax.lax.fori_loop(0, 3, lambda _, y: inner(y) + y, x)


def branches(x, w):
    return jax.lax.cond(x[0, 0] < 2, lambda: layers(x, w) * jnp.exp(x), lambda: x), jnp.cos(w)


def ragged_moves(x, w):
    return jnp.concatenate([x[3:], w[:50]]).reshape(-1, 64).sum(0)


@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize("function", [layers, loop_in_loop, branches, ragged_moves])
def test_the_plan_bounds_the_executors_dram_closely(function, level):
    arrays = np.random.default_rng(0).random((2, 384, 384), np.float32)
    program = compile_source(jax.jit(function).lower(*arrays).as_text(), Options(optimization_level=level))
    device, inputs = Simulator(target_named("n150")), [Buffer.from_host(array) for array in arrays]
    run = Executable(program, device)
    for _ in range(2):  # the second call finds its arguments on the device
        run(inputs)
    peak = device.memory_stats().peak_bytes_in_use
    assert peak <= plan_memory(program).peak_dram_bytes <= 1.25 * peak


def test_a_program_far_too_large_names_the_users_line():
    def outer_product(x):
        return jnp.exp(x[:, None] + x[None, :])

    lowered = jax.jit(outer_product).lower(jax.ShapeDtypeStruct((200_000,), jnp.float32))
    with pytest.raises(CompileError, match=r"test_plan_on_simulator\.py:\d+.*DRAM: 160 GB"):
        compile_source(lowered.as_text(debug_info=True), Options())
