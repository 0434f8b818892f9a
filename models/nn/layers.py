"""Flax's layers, with GPT-2's initialisation."""

import jax
from flax import nnx

from ttc.models.nn.config import Config

DEVIATION = 0.02


def linear(config: Config, inputs: int, outputs: int, *, bias: bool, rngs: nnx.Rngs) -> nnx.Linear:
    normal = nnx.initializers.normal(DEVIATION)
    return nnx.Linear(inputs, outputs, use_bias=bias, dtype=config.dtype, kernel_init=normal, rngs=rngs)


def residual_linear(config: Config, inputs: int, *, bias: bool, rngs: nnx.Rngs) -> nnx.Linear:
    """Starts smaller, as each block adds two of these to the residual stream."""
    normal = nnx.initializers.normal(DEVIATION * (2 * config.layers) ** -0.5)
    return nnx.Linear(inputs, config.width, use_bias=bias, dtype=config.dtype, kernel_init=normal, rngs=rngs)


def embedding(config: Config, rows: int, rngs: nnx.Rngs) -> nnx.Embed:
    normal = nnx.initializers.normal(DEVIATION)
    return nnx.Embed(rows, config.width, dtype=config.dtype, embedding_init=normal, rngs=rngs)


def dropout(config: Config, rngs: nnx.Rngs) -> nnx.Dropout:
    """Has a stream of its own if `rngs` can give one. Otherwise each call needs a key."""
    has_stream = config.dropout > 0 and ("dropout" in rngs or "default" in rngs)
    return nnx.Dropout(config.dropout, rngs=rngs if has_stream else None)


def look_up(table: nnx.Embed, indices: jax.Array) -> jax.Array:
    """Calling `table` would also put NaN in the rows of bad indices, which takes more ops than the look-up."""
    return table.embedding[...].astype(table.dtype)[indices]


def head(config: Config, rngs: nnx.Rngs) -> nnx.Linear | None:
    return None if config.tie_embeddings else linear(config, config.width, config.vocabulary, bias=False, rngs=rngs)
