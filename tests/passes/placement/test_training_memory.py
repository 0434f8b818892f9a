"""Donated tensors are updated in place, checkpoints lower the peak, and a step that is too large is refused."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ttc
from support.compare import assert_same, f32
from ttc.hardware.errors import CompileError, DeviceError
from ttc.hardware.targets import TARGETS
from ttc.runtime.buffer import Buffer
from ttc.runtime.devices import open_device
from ttc.runtime.executor import Executable

MATRIX = jax.ShapeDtypeStruct((1024, 1024), "float32")
MATRIX_BYTES = 4 << 20


def compiled(function, *arguments, donated=0, **options):
    return ttc.compile(jax.jit(function, donate_argnums=donated).lower(*arguments).as_text(), **options)


def peak(function, *arguments, **options):
    return compiled(function, *arguments, **options).report()["peak_dram_bytes"]


def momentum(state, g):
    p, m = state
    m = 0.9 * m + g
    return p - 0.1 * m, m


def descend(w, x):
    return w - 0.1 * jax.grad(lambda w: jnp.tanh(jnp.tanh(x @ w) @ w).sum())(w)


@pytest.mark.parametrize("level", [1, 2])
def test_an_update_holds_one_copy(level):
    assert peak(momentum, (MATRIX, MATRIX), MATRIX, optimization_level=level) < 3.1 * MATRIX_BYTES
    assert peak(momentum, (MATRIX, MATRIX), MATRIX, donated=(), optimization_level=level) > 4.9 * MATRIX_BYTES


def test_so_does_a_single_call():
    assert peak(jnp.add, MATRIX, MATRIX) < 2.1 * MATRIX_BYTES


def test_an_update_waits_for_the_product_that_still_reads_its_weight():
    def step(ws, x):
        grads = jax.grad(lambda ws: jnp.square(jnp.tanh(x @ ws[0]) @ ws[1]).sum())(ws)
        return [w - 0.1 * g for w, g in zip(ws, grads)]

    main = compiled(step, [MATRIX] * 2, jax.ShapeDtypeStruct((32, 1024), "float32"))._program.main
    donated = {op.results[0] for op in main.operations if op.attributes.get("owned")}
    assert donated <= {op.inputs[at] for op in main.operations for at in op.attributes.get("overwrites", ())}


STILL_NEEDED = {
    "returned": lambda p, g: (p * 2 + g, p),
    "returned as a view": lambda p, g: (p * 2 + g, p.reshape(2, 32, 64)),
    "read later": lambda p, g: (p * 2 + g) @ p,
    "read through a view": lambda p, g: p.reshape(2, 32, 64) @ (p * 2 + g),
    "read transposed": lambda p, g: p * 2 + p.T,
    "read in one place": lambda p, g: p * 2 + p[3, 3],
    "read by a loop": lambda p, g: jax.lax.fori_loop(0, 3, lambda _, x: (p * 2 + x) @ g / 9, g),
    "carried": lambda p, g: jax.lax.fori_loop(0, 20, lambda _, x: x * 0.5 + 1, g) + p,
    "carried twice": lambda p, g: jax.lax.fori_loop(0, 20, lambda _, x: (x[0] * 0.5 + 1, x[1] + x[0]), (p, p)),
    "handed on by a branch": lambda p, g: (jax.lax.cond(g[0, 0] < 9, lambda: p, lambda: g @ g), p * 2 + 1),
}


@pytest.mark.parametrize("name", STILL_NEEDED)
def test_what_is_still_needed_is_left_alone(name):
    p, g = f32(2, 64, 64)
    given, kept = jax.device_put((p, g), jax.devices("tt")[0])
    assert_same(jax.jit(STILL_NEEDED[name], donate_argnums=0)(given + 0, kept), jax.jit(STILL_NEEDED[name])(p, g), 1e-2)
    np.testing.assert_array_equal(jax.jit(jnp.negative)(kept), -g)  # as it is on the device


def test_a_caller_that_does_not_donate_or_passes_a_buffer_twice_keeps_it():
    x, device = f32(64, 64), open_device(TARGETS["n150"], "sim")
    run, negate = (
        Executable(compiled(f, *a)._program, device) for f, a in [(momentum, ((x, x), x)), (jnp.negative, [x])]
    )
    (p,), (m,), (g,) = (negate([Buffer.from_host(-x)]) for _ in range(3))
    for inputs, donated in ([p, m, g], ()), ([p, p, p], (0, 1)), ([p, m, g], (0, 1)):
        assert_same([each.numpy() for each in run(inputs, donated)], list(momentum((x, x), x)), 1e-6)


def test_a_binary_that_overwrites_what_other_cores_read_is_refused():
    x = f32(64, 64)
    program = compiled(lambda p: p * 2 + p[3, 3], x)._program
    operations = tuple(
        dataclasses.replace(op, overwrites=(0,)) if "kernel" in op.attributes else op for op in program.main.operations
    )
    damaged = dataclasses.replace(program, main=dataclasses.replace(program.main, operations=operations))
    with pytest.raises(DeviceError, match="cannot write result 0 over input 0"):
        Executable(damaged, open_device(TARGETS["n150"], "sim"))([Buffer.from_host(x)])


def block(x, up, down):
    return x + jax.nn.gelu(x @ up) @ down


def gradients(layer, is_scanned):
    def loss(ups, downs, x):
        if is_scanned:
            return jnp.square(jax.lax.scan(lambda x, each: (layer(x, *each), None), x, (ups, downs))[0]).mean()
        for each in zip(ups, downs):
            x = layer(x, *each)
        return jnp.square(x).mean()

    return jax.grad(loss, (0, 1))


@pytest.mark.parametrize("is_scanned", [False, True])
def test_checkpointing_lowers_the_peak_and_keeps_the_gradients(is_scanned):
    ups, downs = f32(4, 32, 256) / 8, f32(4, 256, 32) / 8
    plain, saving = gradients(block, is_scanned), gradients(jax.checkpoint(block), is_scanned)
    large = ups, downs, jax.ShapeDtypeStruct((1 << 16, 32), "float32")
    assert peak(saving, *large, donated=()) < 0.6 * peak(plain, *large, donated=())
    small = ups, downs, f32(40, 32)
    got = ttc.compile(saving, *small)(*small)
    assert_same(got, ttc.compile(plain, *small)(*small), 5e-3)
    assert_same(got, jax.jit(plain)(*small), 5e-2)  # sixteen products in a row, each with ten bits of its operands


@pytest.mark.parametrize("level", [0, 2])
def test_a_barrier_takes_every_kind_of_value(level):
    def function(x, n):
        given = x > 0, x[:0], n.astype("int8"), jnp.ones(3), jnp.broadcast_to(x, (2, 4)), x.astype("complex64"), x, x
        return jax.lax.optimization_barrier(given)

    arguments = f32(4), np.int32(300)
    assert_same(ttc.compile(function, *arguments, optimization_level=level)(*arguments), function(*arguments), 0)


def test_a_step_that_does_not_fit_names_its_tensors_and_the_remedies():
    with pytest.raises(CompileError) as refusal:
        compiled(descend, MATRIX, jax.ShapeDtypeStruct((1 << 20, 1024), "float32"))
    wanted = "does not fit in DRAM", "largest tensors", "1048576", "jax.checkpoint", "accumulation", "bfloat16", "chips"
    assert all(text in str(refusal.value) for text in wanted)
