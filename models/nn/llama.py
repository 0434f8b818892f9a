"""Llama: rotary positions, RMS norm, SwiGLU and no biases."""

import math

import jax
from flax import nnx

from ttc.models.nn import layers
from ttc.models.nn.attention import Attention
from ttc.models.nn.config import Config
from ttc.models.nn.decoder import Block, Decoder

HIDDEN_MULTIPLE = 256  # whole tiles for each of eight chips


def _norm(config: Config, rngs: nnx.Rngs) -> nnx.RMSNorm:
    return nnx.RMSNorm(config.width, epsilon=config.norm_epsilon, dtype=config.dtype, rngs=rngs)


class LlamaBlock(Block):
    def __init__(self, config: Config, *, rngs: nnx.Rngs) -> None:
        hidden = config.hidden or math.ceil(8 * config.width / 3 / HIDDEN_MULTIPLE) * HIDDEN_MULTIPLE
        self.attention_norm = _norm(config, rngs)
        self.attention = Attention(config, bias=False, rotary=True, rngs=rngs)
        self.mlp_norm = _norm(config, rngs)
        self.gate = layers.linear(config, config.width, hidden, bias=False, rngs=rngs)
        self.up = layers.linear(config, config.width, hidden, bias=False, rngs=rngs)
        self.down = layers.residual_linear(config, hidden, bias=False, rngs=rngs)
        self.dropout = layers.dropout(config, rngs)

    def mlp(self, x: jax.Array) -> jax.Array:
        return self.down(jax.nn.silu(self.gate(x)) * self.up(x))


class Llama(Decoder):
    def __init__(self, config: Config, *, rngs: nnx.Rngs) -> None:
        self.config = config
        self.tokens = layers.embedding(config, config.vocabulary, rngs)
        self.blocks = nnx.List([LlamaBlock(config, rngs=rngs) for _ in range(config.layers)])
        self.norm = _norm(config, rngs)
        self.head = layers.head(config, rngs)
        self.dropout = layers.dropout(config, rngs)
