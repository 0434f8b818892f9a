"""Causal self-attention: multi-head or grouped-query, with rotary positions and a key-value cache."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from ttc.hardware.errors import InputError
from ttc.models.nn import layers
from ttc.models.nn.config import Config, RopeScaling

LayerCache = tuple[jax.Array, jax.Array]
"""Keys and values, each [batch, key heads, positions, head size]."""


def rope(x: jax.Array, positions: jax.Array, theta: float = 10_000.0, scaling: RopeScaling | None = None) -> jax.Array:
    """Rotates [..., positions, size]. Element i is paired with i + size / 2, as in Hugging Face's Llama."""
    size = x.shape[-1]
    frequencies = theta ** -(np.arange(0, size, 2, dtype=np.float32) / size)
    if scaling:
        turns = frequencies * scaling.original_context / (2 * np.pi)
        gains = np.interp(turns, [scaling.slow_turns, scaling.fast_turns], [1 / scaling.factor, 1])
        frequencies = (frequencies * gains).astype(np.float32)
    angles = positions[:, None] * np.tile(frequencies, 2)
    first, second = jnp.split(x, 2, axis=-1)
    turned = jnp.concatenate([-second, first], axis=-1)
    return x * jnp.cos(angles).astype(x.dtype) + turned * jnp.sin(angles).astype(x.dtype)


class Attention(nnx.Module):
    """Maps [batch, positions, width] to the same shape."""

    def __init__(self, config: Config, *, bias: bool = True, rotary: bool = False, rngs: nnx.Rngs) -> None:
        size = config.head_width
        if rotary and size % 2:
            raise InputError(f"RoPE turns pairs, and a head has {size} elements", remedy="Make width / heads even.")
        self.config, self.rotary = config, rotary
        # Three projections, so that each can be split by head over chips. The compiler joins them for inference.
        self.query = layers.linear(config, config.width, config.heads * size, bias=bias, rngs=rngs)
        self.key = layers.linear(config, config.width, config.groups * size, bias=bias, rngs=rngs)
        self.value = layers.linear(config, config.width, config.groups * size, bias=bias, rngs=rngs)
        self.output = layers.residual_linear(config, config.heads * size, bias=bias, rngs=rngs)
        self.dropout = layers.dropout(config, rngs)

    def __call__(self, x: jax.Array, *, key: jax.Array | None = None) -> jax.Array:
        query, keys, values = self._heads(x, jnp.arange(x.shape[1]))
        weights = self._weights(query, keys, jnp.tri(x.shape[1], dtype=bool))
        return self._mix(self.dropout(weights, rngs=key), values)

    def decode(self, x: jax.Array, cache: LayerCache, start: jax.Array | int) -> tuple[jax.Array, LayerCache]:
        """For the positions from `start` on; the cache holds the earlier ones."""
        positions = start + jnp.arange(x.shape[1])
        query, *new = self._heads(x, positions)
        keys, values = (jax.lax.dynamic_update_slice(old, part, (0, 0, start, 0)) for old, part in zip(cache, new))
        visible = jnp.arange(keys.shape[2]) <= positions[:, None]
        return self._mix(self._weights(query, keys, visible), values), (keys, values)

    def _heads(self, x: jax.Array, positions: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        query, keys, values = (
            projection(x).reshape(*x.shape[:2], -1, self.config.head_width).swapaxes(1, 2)
            for projection in (self.query, self.key, self.value)
        )
        if self.rotary:
            theta, scaling = self.config.rope_theta, self.config.rope_scaling
            query, keys = (rope(part, positions, theta, scaling) for part in (query, keys))
        return query, keys, values

    def _for_each_head(self, shared: jax.Array) -> jax.Array:
        repeats = self.config.heads // self.config.groups
        return jnp.repeat(shared, repeats, axis=1) if repeats > 1 else shared

    def _weights(self, query: jax.Array, keys: jax.Array, visible: jax.Array) -> jax.Array:
        scores = query @ self._for_each_head(keys).swapaxes(2, 3) * self.config.head_width**-0.5
        scores = jnp.where(visible, scores, jnp.finfo(scores.dtype).min)
        return jax.nn.softmax(scores.astype(jnp.float32)).astype(scores.dtype)

    def _mix(self, weights: jax.Array, values: jax.Array) -> jax.Array:
        mixed = (weights @ self._for_each_head(values)).swapaxes(1, 2)
        return self.output(mixed.reshape(*mixed.shape[:2], -1))
