"""Generated kernels give the bits of the calls that they replace, on both of the simulator's paths."""

import functools
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ttc
from support import tile_op_cases
from support.compare import assert_same, bf16, draw, f32
from support.kernel_programs import FUSED, KEY, assert_same_bits, kernels_of
from support.real_ttnn import needs_ttnn, replay
from ttc.compiler import pipeline
from ttc.hardware.kernels import by_formula
from ttc.hardware.kernels.tiles import POISON
from ttc.hardware.targets import TARGETS
from ttc.runtime.devices import open_device


@pytest.fixture
def check(monkeypatch):
    def check(function, *arguments):
        with monkeypatch.context() as patch:
            patch.setattr(pipeline, "PASSES", [step for step in pipeline.PASSES if step.name != "ttnn-cluster"])
            separate = ttc.compile(function, *arguments)
        fused, wanted = ttc.compile(function, *arguments), separate(*arguments)
        assert not kernels_of(separate) and all(kernel.formula for kernel in kernels_of(fused))
        assert_same_bits(fused(*arguments), wanted)
        with monkeypatch.context() as patch:
            patch.setattr(by_formula, "BLOCK_ELEMENTS", 1000)
            assert_same_bits(fused(*arguments), wanted)
            patch.setenv("TTC_KERNEL_THREADS", "1")
            assert_same_bits(ttc.compile(function, *arguments)(*arguments), wanted)
        return fused

    return check


@pytest.mark.parametrize("name", FUSED)
def test_a_chain_is_one_call_with_the_same_results(name, check):
    function, *arguments = FUSED[name]
    program = check(function, *arguments)
    assert_same(program(*arguments), jax.jit(function)(*arguments), 2e-2 if name == "bfloat16" else 1e-5)
    assert kernels_of(program)
    if name not in ("bfloat16", "broadcasts"):
        assert program.report()["ops"] == {"ttnn.generic_op": 1}


def test_random_bits_read_nothing_but_the_key():
    (kernel,) = kernels_of(ttc.compile(lambda key: jax.random.uniform(key, (300, 300)), KEY))
    assert kernel.inputs == (((2,), "int32"),) and kernel.cores == TARGETS["n150"].chip.cores


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float8_e4m3fn"])
def test_a_cast_inside_a_chain_still_rounds(dtype, check):
    def function(x):
        return (x * 3).astype(dtype).astype("float32") - x

    x = f32(40, 40)
    assert_same_bits(check(function, x)(x), (x * 3).astype(dtype).astype("float32") - x)


def test_a_scalar_is_read_where_it_lies(check):
    def function(x, table):
        row = table[1, 3::17]
        return x * row[2, 35] + row[1, 2], row.sum()

    (kernel,) = kernels_of(check(function, bf16(8, 8), bf16(2, 40, 40)))
    assert ((2, 40, 40), "bfloat16") in kernel.inputs


@pytest.mark.parametrize("diagonal", [-3, 0, 5])
@pytest.mark.parametrize("compare", [jnp.less_equal, jnp.greater, jnp.equal])
def test_a_triangular_mask_is_computed_and_any_other_is_read(compare, diagonal, check):
    def function(x):
        return jnp.where(compare(jnp.arange(50), jnp.arange(40)[:, None] + diagonal), x * 2, 7)

    x = f32(2, 40, 50)
    program = check(function, x)
    assert_same_bits(program(x), function(x))
    assert diagonal < 0 or len(kernels_of(program)[0].inputs) == 1 + (compare is jnp.equal)


def test_a_path_through_another_op_splits_a_chain(check):
    def function(x):
        y = jnp.exp(x) * 2
        return (y - y.max(0)) * y + 1

    assert len(kernels_of(check(function, f32(40, 40)))) == 2


def test_nothing_moves_past_a_write_in_place(check):
    def function(cache, new, position):
        before = cache[:, :, :32] * 2 + 1
        cache = jax.lax.dynamic_update_slice(cache, new, (0, 0, position, 0))
        return before * cache[:, :, :32] + 1, cache

    check(function, bf16(1, 2, 64, 32), bf16(1, 2, 1, 32), np.int32(5))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: [(x + 1) * factor for factor in range(2, 22)],  # more results than DST holds
        lambda x: functools.reduce(lambda y, factor: jnp.maximum(y * factor, x), [0.5] * 120, x),  # more code
        lambda x: sum(x[start : start + 1, :1] * x for start in range(36)),  # more buffers
    ],
)
def test_a_chain_that_is_too_large_becomes_several_kernels(function, check):
    assert 1 < len(kernels_of(check(function, f32(40, 8)))) <= 8


def test_a_single_call_and_level_0_are_left_alone():
    assert not kernels_of(ttc.compile(lambda x: jnp.maximum(x + x, 0) @ x, f32(8, 8)))
    assert not kernels_of(ttc.compile(*FUSED["adamw"], optimization_level=0))


STEPS = (
    lambda x, y: x + y,
    lambda x, y: x * y,
    lambda x, y: jnp.where(x > y, x, -y),
    lambda x, y: jnp.minimum(abs(x), y),
    lambda x, y: ((x <= y) ^ (y != 0)).astype(x.dtype),
    lambda x, y: jnp.clip(x, -2, 3) - y.max(-1, keepdims=True),
    lambda x, y: x - y.max(),
    lambda x, y: x * y[(-1,) * y.ndim],
    lambda x, y: (x.reshape(-1, x.shape[-1]) + 1).reshape(x.shape) + y[..., -1:],
    lambda x, y: x + jnp.concatenate([y, y * 2], -1)[..., y.shape[-1] :],
    lambda x, y: jax.lax.fori_loop(0, 2, lambda i, z: z * 2 + i, x) + y,
)


@pytest.mark.parametrize("seed", range(9))
def test_random_graphs(seed, check):
    chosen = random.Random(seed)
    shape, dtype = chosen.choice([(2, 32, 64), (3, 5, 33), (1, 1, 32)]), ("float32", "bfloat16", "int32")[seed % 3]
    arguments = [draw(dtype, *shape), *(draw(dtype, *(chosen.choice((1, n)) for n in shape), seed=i) for i in (1, 2))]
    if dtype != "int32":
        arguments[0].flat[:3] = -0.0, 1e-40, -1e-40
    if dtype == "float32":  # calls lose these in bfloat16, and kernels keep them
        arguments[0].flat[3:6] = np.nan, np.inf, -np.inf

    def function(*values):
        pick, values = random.Random(seed), list(values)
        for _ in range(14):
            values.append(pick.choice(STEPS)(pick.choice(values[-3:]), pick.choice(values)))
        return values[-1], *pick.sample(values, 3)

    assert kernels_of(check(function, *arguments))


@pytest.mark.parametrize("names", tile_op_cases.batches(), ids=lambda names: names[0])
def test_both_paths_agree_on_every_tile_op(names, monkeypatch):
    case = open_device(TARGETS["p150"], "sim"), tile_op_cases.lanewise(names), tile_op_cases.operands(names)
    at_once = tile_op_cases.run(*case)
    monkeypatch.setenv("TTC_KERNEL_THREADS", "1")
    assert_same_bits(tile_op_cases.run(*case), at_once)
    assert not any((result.view(np.int32) == POISON).any() for result in at_once)


def test_a_binary_holds_its_kernels(tmp_path):
    function, *arguments = FUSED["dropout"]
    ttc.compile(function, *arguments).save(tmp_path / "dropout.ttnn")
    loaded = ttc.load(tmp_path / "dropout.ttnn")
    assert_same(loaded(*arguments), function(*arguments), 1e-6)
    (call,) = (op for op in loaded._program.main.walk() if op.name == "ttnn.generic_op")
    assert ["void kernel_main()" in source for source in call.attributes["sources"]] == [True] * 3


@needs_ttnn
@pytest.mark.parametrize("name", FUSED)
def test_the_mock_accepts_them_within_the_planned_l1(name):
    program = ttc.compile(*FUSED[name])
    assert 0 < replay(program._program).peak_bytes <= program.report()["peak_l1_bytes"]
