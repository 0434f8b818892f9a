"""Pallas kernels against `interpret=True`, and each mistake at its own line."""

import functools
import linecache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import ttc
from support.block_programs import PALLAS
from support.compare import assert_same, bf16, draw, f32
from support.kernel_programs import example, kernels_of
from support.real_ttnn import needs_ttnn, replay

X = f32(64, 96)


def agrees(function, *arguments, tolerance=1e-5):
    program = ttc.compile(function, *arguments)
    assert_same(program(*arguments), jax.jit(functools.partial(function, interpret=True))(*arguments), tolerance)
    return program


def call(kernel, out=None, **settings):
    def function(*arrays, interpret=False):
        return pl.pallas_call(
            kernel, out or jax.ShapeDtypeStruct(arrays[0].shape, arrays[0].dtype), interpret=interpret, **settings
        )(*arrays)

    return function


def mapping(function, *arrays):
    """A kernel without a grid that writes `function` of its inputs."""

    def kernel(*refs):
        refs[-1][...] = function(*(ref[...] for ref in refs[:-1]))

    return call(kernel, jax.eval_shape(function, *arrays))


@pytest.mark.parametrize("threads", "01")
@pytest.mark.parametrize("name", PALLAS)
def test_an_example_is_one_call(name, threads, monkeypatch):
    monkeypatch.setenv("TTC_KERNEL_THREADS", threads)
    function, *arguments = PALLAS[name]
    program = agrees(function, *arguments, tolerance=1e-5 if name == "gate" else 2e-2)
    assert program.report()["ops"] == {"ttnn.generic_op": 1}


@needs_ttnn
@pytest.mark.parametrize("name", PALLAS)
def test_the_mock_accepts_an_example(name):
    program = ttc.compile(*PALLAS[name])
    assert 0 < replay(program._program).peak_bytes <= program.report()["peak_l1_bytes"]


def test_a_gradient_under_jit_and_vmap():
    gated, arguments = example("pallas_gate")["gated"], (f32(3, 70, 130), f32(70, 130))

    def gradients(interpret):
        return jax.jit(jax.vmap(jax.grad(lambda a, b: jnp.square(gated(a, b, interpret)).sum(), (0, 1)), (0, None)))

    on_tt = jax.device_put(arguments, jax.devices("tt")[0])
    assert_same(gradients(False)(*on_tt), gradients(True)(*arguments), 1e-5)
    assert_same(gradients(True)(*on_tt), gradients(True)(*arguments), 1e-5)


def test_the_blocked_matmul_multicasts_and_keeps_up_with_ttnn():
    shapes = [jax.ShapeDtypeStruct((2048, 2048), "bfloat16")] * 2
    ours, theirs = (ttc.compile(f, *shapes) for f in (example("pallas_matmul")["matmul"], jnp.matmul))
    assert kernels_of(ours)[0].semaphores == 4
    assert theirs.report()["estimated_us"] < ours.report()["estimated_us"] < 1.3 * theirs.report()["estimated_us"]


N = draw("int32", 64, 96, low=-1000, high=1000)
EDGES = np.resize(np.float32([0, -0.0, np.nan, np.inf, -np.inf, 1e7, -2.5, 0.5, 3e30]), (32, 64))
VALUES = {
    "softmax": (jax.nn.softmax, f32(50, 70)),
    "down the columns": (lambda x: x - x.mean(0) * x.max(0, keepdims=True), f32(50, 70)),
    "to a vector": (lambda x: x.sum(1) + x.min(1), f32(50, 70)),
    "to one number": (lambda x: (x * x).sum().reshape(1, 1), f32(50, 70)),
    "over planes": (lambda x: x.sum(0) + x.max(2).sum(0)[:, None], f32(3, 40, 50)),
    "a vector": (lambda x: jnp.tanh(x) * x.sum(), f32(200)),
    "an outer product": (lambda a, b: a[:, None] * b, f32(40), f32(70)),
    "a transpose": (lambda x: x.T + 1, f32(40, 70)),
    "slices": (lambda x: x[32:, :64] + x[:32, 5:6] + x[7], f32(64, 64)),
    "halves": (lambda x: jnp.subtract(*jnp.split(x, 2, 1)), f32(40, 128)),
    "joins": (lambda x: jnp.concatenate([x, 2 * x[:, :40]], 1), X),
    "planes into rows": (lambda x: x.reshape(128, 40) * 2, f32(2, 64, 40)),
    "integers": (lambda n: jnp.where(n % 3 == 0, n // 7, abs(n) << 2) ^ jnp.sign(n), N),
    "by zero": (lambda n: jax.lax.div(n, n & 3) + jax.lax.rem(n, n & 6), N),
    "unsigned": (lambda n: jnp.maximum(n, n >> 3) * (n > jnp.uint32(3_000_000_000)), draw("uint32", 32, 32)),
    "booleans": (lambda m, x: (m | (x > 1)) & ~jnp.any(x > 2, 1, keepdims=True), draw("bool", 64, 96), X),
    "counts": (lambda x: (x > 0).sum(1, keepdims=True), X),
    "casts": (lambda x: jnp.round(x * 3).astype("int32").astype("bfloat16"), X),
    "gelu": (lambda x: jax.nn.gelu(x) + jax.nn.gelu(x, False) + x**3 + abs(x) ** 1.5, X),
    "edges of angles": (lambda x: jnp.stack([jnp.sin(x), jnp.sign(x)]), EDGES),
    "edges": (lambda x: jnp.stack([jax.nn.sigmoid(x), jax.lax.erf(x), x % 3]), EDGES),
    "a precise product": (functools.partial(jnp.dot, precision="highest"), f32(40, 70), f32(70, 50)),
    "a batched product": (
        functools.partial(jnp.einsum, "bqd,bkd->bqk", preferred_element_type="float32"),
        bf16(2, 40, 64),
        bf16(2, 70, 64),
    ),
    "a vector's product": (functools.partial(jnp.dot, preferred_element_type="float32"), bf16(70), bf16(70, 40)),
    "a transposed product": (lambda x: jnp.dot(x.T, x) + x[:1], X.round()),
}


@pytest.mark.parametrize("threads", "01")
@pytest.mark.parametrize("name", VALUES)
def test_values(name, threads, monkeypatch):
    monkeypatch.setenv("TTC_KERNEL_THREADS", threads)
    agrees(mapping(*VALUES[name]), *VALUES[name][1:])


@pytest.mark.parametrize(
    ("shape", "block"),
    [
        ((40, 300), (8, 128)),
        ((300,), (128,)),
        ((5, 70), (None, 70)),
        ((2, 70, 3, 40), (None, 32, None, 40)),
        ((4, 64, 40), (2, 32, 40)),
    ],
)
def test_blocks_of_any_shape(shape, block):
    def kernel(x, out):
        out[...] = x[...] * (pl.program_id(0) + 1)

    spec, grid = pl.BlockSpec(block, lambda *ids: ids), [pl.cdiv(n, size or 1) for n, size in zip(shape, block)]
    agrees(call(kernel, grid=tuple(grid), in_specs=[spec], out_specs=spec), f32(*shape))


def running_sums(x, out, total):
    @pl.when(pl.program_id(0) == 0)
    def start():
        total[...] = jnp.zeros_like(total)

    before = total[...]
    total[...] += x[...]
    out[...] = before * 2 + total[...]


def carried(x, scales, out):
    def turn(i, pair):
        a, b = pair
        return b + x[pl.ds(i % 2 * 32, 32), :] * scales[i], a

    own = pl.program_id(0)
    a, b = jax.lax.fori_loop(0, 2 + (own - 1) // 2, turn, (x[:32], jnp.zeros((32, 96))))
    out[...] = jax.lax.cond(own % 2 == 0, lambda: a - b, lambda: a + x[own])


def turned_in_place(x, out):
    out[...] = x[...]
    out[...] = out[...].T
    out[:32] += out[32:]


def adding_one(x, out):
    out[...] += 1


ROWS = pl.BlockSpec((32, 96), lambda i: (i, 0))
WHOLE = pl.BlockSpec((64, 96), lambda i: (0, 0))
PROGRAMS = {
    "scratch from step to step": (
        call(
            running_sums, grid=(2,), in_specs=[ROWS], out_specs=ROWS, scratch_shapes=[pltpu.VMEM((32, 96), jnp.float32)]
        ),
        X,
    ),
    "loops and branches": (
        call(
            carried,
            jax.ShapeDtypeStruct((128, 96), "float32"),
            grid=(4,),
            in_specs=[WHOLE, pl.BlockSpec(memory_space=pltpu.SMEM)],
            out_specs=ROWS,
        ),
        X,
        f32(3),
    ),
    "a block over itself": (call(turned_in_place), f32(64, 64)),
    "an aliased output": (call(adding_one, input_output_aliases={0: 0}), X),
    "blocks in another order": (
        call(
            lambda x, out: out.__setitem__(..., x[...]),
            grid=(2,),
            in_specs=[pl.BlockSpec((32, 96), lambda i: (1 - i, 0))],
            out_specs=ROWS,
        ),
        X,
    ),
    "parts of a large input": (example("pallas_attention")["attention"], *bf16(3, 1280, 128)),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name):
    agrees(*PROGRAMS[name], tolerance=2e-2 if "large" in name else 1e-6)


def sorts(x, out):
    out[...] = jnp.sort(x[...])  # refused


def branches_on_data(x, out):
    out[...] = jax.lax.cond(x[0, 0] > 0, lambda: x[...], lambda: -x[...])  # refused


def cuts_tiles(x, out):
    out[...] = jnp.concatenate([x[pl.ds(8, 32), :], x[:32]])  # refused


def reads_outside(x, out):
    out[...] = jax.lax.fori_loop(0, 3, lambda i, total: total + x[pl.ds(i * 32, 32), :].sum(), x[...])  # refused


def reads_too_soon(x, out):
    out[...] += x[...]  # refused


def writes_an_input(x, out):
    x[...] = x[...] + 1  # refused


def narrows(x, out):
    out[...] = x[...].astype("float16").astype("float32")  # refused


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (sorts, "cannot have 'sort'"),
        (branches_on_data, "cannot branch on data"),
        (cuts_tiles, "begins inside a tile"),
        (reads_outside, "the index 64 is out of range"),
        (reads_too_soon, "is read before it is written"),
        (writes_an_input, "cannot write to an input"),
        (narrows, "has no float16"),
    ],
)
def test_a_mistake_names_its_line(kernel, cause):
    with pytest.raises(ttc.TtcError, match=cause) as caught:
        ttc.compile(call(kernel), X)
    file, line, _ = caught.value.location.rsplit(":", 2)
    assert "# refused" in linecache.getline(file, int(line))


@pytest.mark.parametrize(
    ("settings", "shape", "cause"),
    [
        ({"grid": (3,), "in_specs": [ROWS], "out_specs": ROWS}, (64, 96), "the index 2 is out of range"),
        ({"grid": (1,), "in_specs": [ROWS], "out_specs": ROWS}, (64, 96), "nothing writes tile 3 of output 0"),
        ({}, (1024, 1024), "bytes of a core's L1"),
    ],
)
def test_a_grid_that_does_not_fit_is_refused(settings, shape, cause):
    with pytest.raises(ttc.TtcError, match=cause):
        ttc.compile(
            call(lambda x, out: out.__setitem__(..., x[...]), **settings), jax.ShapeDtypeStruct(shape, "float32")
        )
