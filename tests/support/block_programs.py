"""Functions that become block kernels, each with its arguments, small enough for ttsim."""

import contextlib
import functools
import math
from unittest import mock

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from support.compare import bf16, draw, f32
from support.kernel_programs import KEY, example, kernels_of
from ttc import kernels as tk
from ttc.passes import cluster, kernels
from ttc.passes.generate.scores import plans


@contextlib.contextmanager
def at_any_size(division=None):
    """Kernels are generated however small and slow. `division` chooses among the ways to go over scores."""
    divisions = plans._divisions
    chosen = divisions if division is None else lambda formula: list(divisions(formula))[division:][:1]
    with (
        mock.patch.object(kernels, "L1_SHARE", 0),
        mock.patch.object(cluster, "GAIN", 0),
        mock.patch.multiple(plans, _price_apart=lambda *_: math.inf, _divisions=chosen),
    ):
        yield


def names_of(program):
    return [kernel.name for kernel in kernels_of(program) if kernel.work]


def with_gradients(function, count=3):
    """Its result, and its gradients for a cotangent that depends on that."""

    def both(*arguments):
        result, pull = jax.vjp(lambda *some: function(*some, *arguments[count:]), *arguments[:count])
        return result, pull(jnp.sin(result))

    return both


def heads(dtype, *shape, keys=None):
    return [draw(dtype, *(keys if keys and n else shape), seed=n) for n in range(3)]


def dropping_attention(q, k, v, key):
    scores = jnp.where(jnp.tri(q.shape[-2], dtype=bool), q @ k.mT * 0.125, jnp.finfo(q.dtype).min)
    weights = jax.nn.softmax(scores)
    return jnp.where(jax.random.bernoulli(key, 0.8, weights.shape), weights / 0.8, 0) @ v


def capped_attention(q, k, v, bias):
    return jax.nn.softmax(30 * jnp.tanh(q @ k.mT / 240) + bias) @ v


def last_loss(x, w, bias, labels):
    return optax.softmax_cross_entropy_with_integer_labels((x @ w + bias).astype("float32"), labels).mean()


def convolve(x, w, stride=1, padding="SAME", dilation=1):
    return jax.lax.conv_general_dilated(x, w, (stride,) * 2, padding, None, (dilation,) * 2, ("NHWC", "HWIO", "NHWC"))


def normed_and_pooled(x, w):
    y = convolve(x, w).astype("float32")
    y = (y - y.mean((0, 1, 2))) * jax.lax.rsqrt(jnp.square(y).mean((0, 1, 2)) + 1e-5)
    return nn.max_pool(y.astype(x.dtype), (3, 3), (2, 2), "SAME")


@tk.kernel(grid=(3, 2))
def scale_by_shared_tiles(x, scales, out):
    """Each row of cores shares its scales, and takes integers apart on the way."""
    given, shared, results = tk.buffer(x), tk.buffer(scales), tk.buffer(out)

    @tk.reader
    def read():
        first = tk.core() // 3 * 3
        for turn in range(x.tile_rows // 2):
            shared.multicast(scales[min(turn + first, scales.tiles - 1)], first, first + 2)
            given.push(x[2 * turn + first // 3, tk.core() % 3])

    @tk.compute
    def work():
        for turn in range(x.tile_rows // 2):
            number, scale = given.pop(), shared.pop()
            results.push((number // 7 ^ number % -5) + tk.to_int(scale * 4) * max(turn, 1))

    @tk.writer
    def write():
        for turn in range(x.tile_rows // 2):
            out[2 * turn + tk.core() // 3, tk.core() % 3] = results.pop()


def _sgd(params, momenta, gradients):
    updates, state = optax.sgd(0.1, 0.9).update(gradients, (optax.TraceState(momenta), optax.EmptyState()))
    return optax.apply_updates(params, updates), state[0].trace


_TENSORS = [[f32(*shape, seed=seed) for shape in ((40,), (33, 70), (2, 5, 8))] for seed in range(3)]
SCORES = {
    "dropout": (with_gradients(dropping_attention), *heads("bfloat16", 1, 2, 64, 32), KEY),
    "ragged": (with_gradients(dropping_attention), *heads("float32", 1, 1, 70, 40), KEY),
    "soft cap and bias": (with_gradients(capped_attention, 4), *heads("float32", 2, 64, 32), f32(64, 64)),
    "loss": (
        jax.value_and_grad(last_loss, (0, 1)),
        bf16(2, 32, 32),
        bf16(32, 100),
        bf16(100),
        draw("int32", 2, 32, low=0, high=99),
    ),
}
GENERATED = {
    "product and residual": (
        lambda x, w, b, y: (x @ w + b) * y + y,
        bf16(3, 64, 70),
        bf16(70, 96),
        bf16(96),
        bf16(3, 64, 96),
    ),
    "transposed product": (lambda a, b: (a.T @ b.T, jnp.tanh(a.T @ b.T) * 2, b * 2), f32(300, 70), f32(100, 300)),
    "convolution": (with_gradients(functools.partial(convolve, stride=2), 2), bf16(8, 5, 6, 3), bf16(3, 3, 3, 40)),
    "norm and pool": (with_gradients(normed_and_pooled, 2), f32(8, 4, 4, 32), f32(1, 1, 32, 32)),
    "many tensors": (_sgd, *_TENSORS),
}
PALLAS = {
    "gate": (example("pallas_gate")["gated"], f32(100, 200), f32(100, 200, seed=1)),
    "blocked matmul": (
        functools.partial(example("pallas_matmul")["matmul"], block=(64, 64, 64)),
        bf16(704, 128),
        bf16(128, 690),
    ),
    "flash attention": (
        functools.partial(example("pallas_attention")["attention"], block=64),
        *heads("bfloat16", 2, 128, 40),
    ),
}
WRITTEN_ACROSS_CORES = {
    "multicast": (scale_by_shared_tiles, draw("int32", 192, 96, low=-1000, high=1000), f32(160, 32))
}
