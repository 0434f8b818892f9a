"""What GPT and Llama share: blocks that normalise first, and a language model made of them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from ttc.hardware.errors import InputError
from ttc.models.nn import layers
from ttc.models.nn.attention import Attention, LayerCache
from ttc.models.nn.config import Config

DROPOUTS_A_BLOCK = 3


class Block(nnx.Module):
    attention_norm: nnx.LayerNorm | nnx.RMSNorm
    attention: Attention
    mlp_norm: nnx.LayerNorm | nnx.RMSNorm
    dropout: nnx.Dropout

    def mlp(self, x: jax.Array) -> jax.Array:
        raise NotImplementedError

    def __call__(self, x: jax.Array, keys: jax.Array | None = None) -> jax.Array:
        """`keys` are for the dropout of the attention's weights, of its result, and of the MLP's result."""
        first, second, third = [None] * DROPOUTS_A_BLOCK if keys is None else keys
        x += self.dropout(self.attention(self.attention_norm(x), key=first), rngs=second)
        return x + self.dropout(self.mlp(self.mlp_norm(x)), rngs=third)

    def decode(self, x: jax.Array, cache: LayerCache, start: jax.Array | int) -> tuple[jax.Array, LayerCache]:
        attended, cache = self.attention.decode(self.attention_norm(x), cache, start)
        x += attended
        return x + self.mlp(self.mlp_norm(x)), cache


class Decoder(nnx.Module):
    config: Config
    tokens: nnx.Embed
    blocks: nnx.List
    norm: nnx.LayerNorm | nnx.RMSNorm
    head: nnx.Linear | None
    dropout: nnx.Dropout

    def __call__(self, tokens: jax.Array, *, key: jax.Array | None = None) -> jax.Array:
        """Logits [batch, positions, vocabulary]. With `key`, dropout draws from it and not from the model's streams."""
        return self.logits(self.features(tokens, key=key))

    def features(self, tokens: jax.Array, *, key: jax.Array | None = None) -> jax.Array:
        """The last block's result."""
        first, rest = (None, [None] * len(self.blocks)) if key is None else self.dropout_keys(key)
        x = self.dropout(self.embed(tokens), rngs=first)
        for block, keys in zip(self.blocks, rest):
            x = self.apply_block(block, x, keys)
        return x

    def dropout_keys(self, key: jax.Array) -> tuple[jax.Array, Any]:
        """The key of the embedding, and a row of keys for each block."""
        keys = jax.random.split(key, (1 + self.config.layers, DROPOUTS_A_BLOCK))
        return keys[0, 0], keys[1:]

    def embed(self, tokens: jax.Array, start: jax.Array | int = 0) -> jax.Array:
        if tokens.ndim != 2 or tokens.shape[1] > self.config.context:
            raise InputError(
                f"the tokens have the shape {tokens.shape}",
                remedy=f"Give [batch, positions], with at most {self.config.context} positions.",
            )
        return layers.look_up(self.tokens, tokens)

    def apply_block(self, block: Block, x: jax.Array, keys: jax.Array | None) -> jax.Array:
        call = type(block).__call__
        return (nnx.remat(call) if self.config.gradient_checkpointing else call)(block, x, keys)

    def logits(self, features: jax.Array) -> jax.Array:
        return (self.tokens.attend if self.head is None else self.head)(self.norm(features))

    def empty_cache(self, batch: int, positions: int) -> list[Any]:
        """On the host, for `jax.device_put`."""
        config = self.config
        empty = np.zeros((batch, config.groups, positions, config.head_width), jnp.dtype(config.dtype))
        return [(empty, empty)] * config.layers

    def positions_in(self, cache: list[LayerCache]) -> int:
        return cache[0][0].shape[2]

    def decode(
        self, tokens: jax.Array, cache: list[LayerCache], start: jax.Array | int
    ) -> tuple[jax.Array, list[LayerCache]]:
        """The features of `tokens`, which stand from position `start` on, and the cache with them in it."""
        x, updated = self.embed(tokens, start), []
        room = self.positions_in(cache) - tokens.shape[1]
        is_traced = isinstance(start, jax.core.Tracer)  # JAX cannot raise then, and writes over the last positions
        if not is_traced and not 0 <= start <= room:
            raise InputError(
                f"{tokens.shape[1]} tokens from position {start} do not fit in {room + tokens.shape[1]} positions",
                remedy="Make a longer cache. A GPT also ends at its context.",
            )
        for block, layer_cache in zip(self.blocks, cache, strict=True):
            x, layer_cache = block.decode(x, layer_cache, start)
            updated.append(layer_cache)
        # Marked last, since the matrix unit would make numbers of a NaN.
        return jnp.where((start >= 0) & (start <= room), x, jnp.nan) if is_traced else x, updated
