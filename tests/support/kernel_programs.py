"""Functions that become kernels, each with its arguments."""

import runpy

import jax
import jax.numpy as jnp
import numpy as np

from support.compare import bf16, draw, f32
from support.places import CHECKOUT
from ttc.hardware.kernels.ir import decode

KEY = np.uint32([0xDEADBEEF, 42])


def assert_same_bits(got, want):
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        known = theirs == theirs  # a NaN may have any payload
        np.testing.assert_array_equal(ours == ours, known)
        assert ours[known].tobytes() == theirs[known].tobytes()


def kernels_of(program):
    return [decode(op.attributes["kernel"]) for op in program._program.main.walk() if op.name == "ttnn.generic_op"]


def example(name):
    return runpy.run_path(str(CHECKOUT / "examples" / "kernels" / f"{name}.py"))


def dropout(key, x):
    return jnp.where(jax.random.bernoulli(key, 0.8, x.shape), x / 0.8, 0)


def adamw(p, m, v, g, first, second):
    m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
    return p - 1e-3 * (m / (1 - first) / (jnp.sqrt(v / (1 - second)) + 1e-8) + 0.01 * p), m, v


def counting_adamw(p, m, v, g, step):
    step += 1
    return *adamw(p, m, v, g, 0.9**step, 0.999**step), step


def lstm_gates(z, c):
    i, f, g, o = jnp.split(z, 4, -1)
    c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
    return c, jax.nn.sigmoid(o) * jnp.tanh(c)


def broadcasts(x, row, column, plane, table):
    y = (x * row + column) * plane - table[1, 37]
    return y, jnp.where(y.astype(jnp.float32) * 1.01 > 0.25, y, -y).astype(jnp.float32) * 3


def integers(x, y, n):
    n = n * 3 + 1
    z = jnp.maximum(x * n, y >> 3) + jnp.arange(x.shape[0])[:, None] * 7
    return z, (z < y) & (x != 0), abs(z).astype(jnp.float32), n


def norm_gradient(x, gain, dy):
    centred = x - x.mean(-1, keepdims=True)
    scale = jax.lax.rsqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)
    g = dy * gain
    along = (g * centred).mean(-1, keepdims=True) * scale * scale
    return (g - g.mean(-1, keepdims=True) - centred * along) * scale, centred * dy


def picked(x, labels, weight):
    shifted = x - x.max(-1, keepdims=True)
    hits = jnp.arange(x.shape[-1]) == labels
    return jnp.where(hits, shifted, 0).sum(-1, keepdims=True) * weight, jnp.where(hits, weight, jnp.exp(shifted))


_STATE = f32(40, 70), f32(40, 70, seed=1), f32(40, 70, seed=2) ** 2, f32(40, 70, seed=3)
FUSED = {
    "float chain": (lambda x, y: jnp.exp(-abs(x)) * y / (1 + y * y) - jnp.maximum(x, 0.5), *f32(2, 2, 33, 65)),
    "random bits": (lambda key: jax.random.bits(key, (3, 35, 45)), KEY),
    "dropout": (dropout, KEY, f32(70, 75)),
    "adamw": (adamw, *_STATE, np.float32(0.9**3), np.float32(0.999**3)),
    "adamw with a count": (counting_adamw, *_STATE, np.int32(2)),
    "lstm": (lstm_gates, f32(8, 256), f32(8, 64)),
    "broadcasts": (broadcasts, f32(2, 40, 50), f32(50), f32(2, 40, 1), f32(2, 1, 1), f32(2, 40)),
    "bfloat16": (broadcasts, bf16(2, 40, 50), bf16(50), bf16(2, 40, 1), bf16(2, 1, 1), bf16(2, 40)),
    "integers": (integers, draw("int32", 40, 40), draw("int32", 40, 40, seed=1), np.int32(-5)),
    "scalars": (lambda a, b: (a * b + 1, (a - b) * (a * b)), np.float32(3), np.float32(0.7)),
    "many tiles": (lambda x, y: (x + y) * (x - y), f32(600, 600), f32(600, 600, seed=1)),
}
ROWS = {
    "norm gradient": (norm_gradient, f32(2, 32, 64), f32(64), f32(2, 32, 64, seed=1)),
    "bfloat16 norm gradient": (norm_gradient, bf16(2, 5, 70), bf16(70), bf16(2, 5, 70, seed=1)),
    "picked": (picked, f32(40, 50), draw("int32", 40, 1, low=0, high=49), np.float32(0.3)),
    "one row": (lambda x: (x * x + 1).sum(), f32(1, 100)),
}
WRITTEN = {
    "vector add": (example("vector_add")["add"], f32(100, 130), f32(100, 130, seed=1)),
    "matmul": (example("matmul_relu")["matmul_relu"], f32(100, 96), f32(96, 70)),
    "bfloat16 matmul": (example("matmul_relu")["matmul_relu"], bf16(300, 64), bf16(64, 290)),
    "softmax": (example("row_softmax")["softmax"], f32(300, 75)),
    "bfloat16 softmax": (example("row_softmax")["softmax"], bf16(2, 20, 40)),
}
