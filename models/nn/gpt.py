"""GPT-2: learned positions, layer norm, gelu and biases."""

import jax
from flax import nnx

from ttc.models.nn import layers
from ttc.models.nn.attention import Attention, LayerCache
from ttc.models.nn.config import Config
from ttc.models.nn.decoder import Block, Decoder


def _norm(config: Config, rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(
        config.width, epsilon=config.norm_epsilon, dtype=config.dtype, use_fast_variance=False, rngs=rngs
    )


class GPTBlock(Block):
    def __init__(self, config: Config, *, rngs: nnx.Rngs) -> None:
        hidden = config.hidden or 4 * config.width
        self.attention_norm = _norm(config, rngs)
        self.attention = Attention(config, rngs=rngs)
        self.mlp_norm = _norm(config, rngs)
        self.up = layers.linear(config, config.width, hidden, bias=True, rngs=rngs)
        self.down = layers.residual_linear(config, hidden, bias=True, rngs=rngs)
        self.dropout = layers.dropout(config, rngs)

    def mlp(self, x: jax.Array) -> jax.Array:
        return self.down(jax.nn.gelu(self.up(x)))


class GPT(Decoder):
    def __init__(self, config: Config, *, rngs: nnx.Rngs) -> None:
        self.config = config
        self.tokens = layers.embedding(config, config.vocabulary, rngs)
        self.positions = layers.embedding(config, config.context, rngs)
        self.blocks = nnx.List([GPTBlock(config, rngs=rngs) for _ in range(config.layers)])
        self.norm = _norm(config, rngs)
        self.head = layers.head(config, rngs)
        self.dropout = layers.dropout(config, rngs)

    def positions_in(self, cache: list[LayerCache]) -> int:
        return min(super().positions_in(cache), self.config.context)

    def embed(self, tokens: jax.Array, start: jax.Array | int = 0) -> jax.Array:
        embedded, table = super().embed(tokens), self.positions.embedding[...].astype(self.config.dtype)
        return embedded + jax.lax.dynamic_slice_in_dim(table, start, tokens.shape[1])
