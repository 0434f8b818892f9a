"""Products with their elementwise neighbours, and one kernel for many tensors."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import ttc
from support.block_programs import GENERATED, at_any_size, names_of
from support.compare import assert_near_float32, assert_same, bf16, f32
from support.kernel_programs import assert_same_bits, kernels_of
from support.real_ttnn import needs_ttnn, replay


@pytest.mark.parametrize("threads", "01")
@pytest.mark.parametrize("name", ["product and residual", "transposed product"])
def test_a_product_takes_in_its_formula(name, threads, monkeypatch):
    monkeypatch.setenv("TTC_KERNEL_THREADS", threads)
    function, *arguments = GENERATED[name]
    with at_any_size():
        program = ttc.compile(function, *arguments)
    assert names_of(program) == ["product"] and not {"ttnn.matmul", "ttnn.linear"} & set(program.report()["ops"])
    assert_near_float32(program(*arguments), function, arguments, 3e-2)


def test_the_cost_model_favours_it_for_a_shallow_product():
    def layer(x, w, y):
        return jnp.maximum(x @ w + y, 0) * y

    def compiled(depth):
        return ttc.compile(
            layer, *(jax.ShapeDtypeStruct(s, "bfloat16") for s in ((16384, depth), (depth, 1024), (16384, 1024)))
        )

    assert names_of(compiled(128)) == ["product"] and not names_of(compiled(8192))


@pytest.mark.parametrize("target", ["n150", "p150"])
def test_a_generated_product_is_priced_like_ttnns(target):
    shapes = [jax.ShapeDtypeStruct((2048, 2048), "bfloat16")] * 2
    theirs = ttc.compile(lambda a, b: (a @ b, b), *shapes, target=target).report()["estimated_us"]
    with at_any_size():
        program = ttc.compile(lambda a, b: (-(a @ b), b), *shapes, target=target)
    assert names_of(program) == ["product"] and theirs < program.report()["estimated_us"] < 1.3 * theirs
    assert target != "n150" or 2 * 2048**3 / program.report()["estimated_us"] < 54e6  # the best measured rate


@pytest.mark.parametrize("threads", "01")
def test_small_tensors_share_a_kernel_and_keep_their_places(threads, monkeypatch):
    monkeypatch.setenv("TTC_KERNEL_THREADS", threads)
    function, *arguments = GENERATED["many tensors"]
    program = ttc.compile(jax.jit(function, donate_argnums=(0, 1)).lower(*arguments).as_text())
    ((call,),) = [
        [op for op in program._program.main.walk() if op.name.startswith("ttnn.") and "dealloc" not in op.name]
    ]
    assert call.decoded.formula.members == 3 and min(call.overwrites) >= 0
    assert_same(program(*jax.tree.leaves(arguments)), jax.jit(function)(*arguments), 1e-6)


@pytest.mark.parametrize(
    "optimiser", [optax.lion, optax.sign_sgd, optax.adamax, optax.yogi, optax.adabelief, optax.rmsprop]
)
def test_an_update_of_optax_is_one_call(optimiser):
    chosen, params = optimiser(1e-2), [f32(40, 70), f32(70)]

    def step(params, state, gradients):
        updates, state = chosen.update(gradients, state, params)
        return optax.apply_updates(params, updates), state

    arguments = params, chosen.init(params), [x[::-1].copy() for x in params]
    program = ttc.compile(step, *arguments)
    assert [kernel.formula.members for kernel in kernels_of(program) if kernel.outputs[0].shape] == [2]
    assert set(program.report()["ops"]) <= {"ttnn.generic_op"}
    assert_same(program(*arguments), jax.jit(step)(*arguments), 1e-4)


def test_every_elementwise_op_joins_a_kernel():
    def formula(x, y, n):
        return (
            jnp.sign(x) * jnp.round(y)
            + jnp.cbrt(x)
            + jnp.arctan2(x, y)
            + jnp.tan(x)
            + jnp.exp2(y)
            + jax.lax.div(n, 7)
            + jax.lax.rem(n, 5)
        )

    arguments = f32(40, 70), f32(40, 70, seed=1), np.arange(-1400, 1400, dtype=np.int32).reshape(40, 70)
    program = ttc.compile(formula, *arguments)
    assert set(program.report()["ops"]) == {"ttnn.generic_op"}
    assert_same(program(*arguments), jax.jit(formula)(*arguments), 1e-5)


@pytest.mark.parametrize("divisor", [0.8, 3, -7, 0.1, 255])
def test_bfloat16_is_divided_by_a_number_to_the_bit(divisor):
    every = np.arange(0x2000, 0x6000, dtype=np.uint16).view(jnp.bfloat16).reshape(128, 128)

    def formula(x, y):
        return jnp.maximum(x / divisor, y)

    lowest = bf16(128, 128) - np.array(3e38, jnp.bfloat16)
    program = ttc.compile(formula, every, lowest)
    assert kernels_of(program)
    assert_same_bits(
        program(every, lowest), (np.float32(every) / np.float32(jnp.bfloat16(divisor))).astype(jnp.bfloat16)
    )


@needs_ttnn
@pytest.mark.parametrize("name", GENERATED)
def test_the_mock_accepts_them(name):
    with at_any_size():
        program = ttc.compile(*GENERATED[name])
    assert 0 < replay(program._program).peak_bytes <= program.report()["peak_l1_bytes"]
