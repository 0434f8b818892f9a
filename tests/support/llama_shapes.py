"""A Llama in plain JAX, of any size, for the tests and benchmarks of several chips."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


class Sizes(NamedTuple):
    layers: int
    width: int
    heads: int
    kv_heads: int
    hidden: int
    vocabulary: int
    positions: int


LLAMA_70B = Sizes(80, 8192, 64, 8, 28672, 128256, 1024)


def shape(*sizes, dtype=jnp.bfloat16):
    return jax.ShapeDtypeStruct(sizes, dtype)


def rms_norm(x, gain):
    wide = x.astype(jnp.float32)
    return (wide * lax.rsqrt((wide * wide).mean(-1, keepdims=True) + 1e-5)).astype(x.dtype) * gain


def layer_weights(sizes):
    width, kv_width = sizes.width, sizes.width // sizes.heads * sizes.kv_heads
    columns = {"q": width, "k": kv_width, "v": kv_width, "gate": sizes.hidden, "up": sizes.hidden}
    rows = {"o": shape(width, width), "down": shape(sizes.hidden, width), "n1": shape(width), "n2": shape(width)}
    return {name: shape(width, outputs) for name, outputs in columns.items()} | rows


def layer(weights, x, positions, sizes, cache=None):
    """With a cache, one token at `positions[0]`."""
    size = sizes.width // sizes.heads
    angles = positions[:, None] * np.tile(5e5 ** (-np.arange(0, size, 2) / size), 2).astype(np.float32)
    cos, sin = jnp.cos(angles).astype(x.dtype), jnp.sin(angles).astype(x.dtype)

    def rotated(a):
        return a * cos + jnp.concatenate([-a[..., size // 2 :], a[..., : size // 2]], -1) * sin

    h = rms_norm(x, weights["n1"])
    q, k, v = ((h @ weights[name]).reshape(*x.shape[:2], -1, size).swapaxes(1, 2) for name in "qkv")
    q, k = rotated(q), rotated(k)
    if cache:
        k, v = cache = [lax.dynamic_update_slice(old, new, (0, 0, positions[0], 0)) for old, new in zip(cache, (k, v))]
    k, v = (jnp.repeat(a, sizes.heads // sizes.kv_heads, 1) for a in (k, v))
    scores = jnp.where(jnp.arange(k.shape[2]) <= positions[:, None], q @ k.swapaxes(2, 3) * size**-0.5, -jnp.inf)
    x += (jax.nn.softmax(scores) @ v).swapaxes(1, 2).reshape(x.shape) @ weights["o"]
    h = rms_norm(x, weights["n2"])
    return x + (jax.nn.silu(h @ weights["gate"]) * (h @ weights["up"])) @ weights["down"], cache


def decoding_step(sizes, batch=1):
    """The function, and the shapes of its arguments."""

    def step(weights, caches, token, position):
        x, updated = weights["embedding"][token], []
        for one_layer, cache in zip(weights["layers"], caches):
            x, cache = layer(one_layer, x, position[None], sizes, cache)
            updated.append(cache)
        return rms_norm(x, weights["norm"]) @ weights["head"], updated

    weights = {
        "embedding": shape(sizes.vocabulary, sizes.width),
        "layers": [layer_weights(sizes)] * sizes.layers,
        "norm": shape(sizes.width),
        "head": shape(sizes.width, sizes.vocabulary),
    }
    caches = [[shape(batch, sizes.kv_heads, sizes.positions, sizes.width // sizes.heads)] * 2] * sizes.layers
    return step, (weights, caches, shape(batch, 1, dtype=jnp.int32), shape(dtype=jnp.int32))
