"""GPipe's schedule: at each tick a stage works on one micro-batch, and hands the result to the next stage.

JAX's autodiff gives the backward schedule.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

from ttc.models.nn.decoder import Decoder
from ttc.models.nn.parameters import Parameters, with_parameters
from ttc.models.training.layout import Layout
from ttc.models.training.randomness import wrap_keys

_AXIS = "pipeline"


def pipelined_features(
    shapes: Decoder, layout: Layout, parameters: Parameters, tokens: jax.Array, keys: jax.Array | None
) -> jax.Array:
    """`Decoder.features` of each micro-batch of `tokens`, with the same dropout as on one chip."""
    stacks = {name: array for name, array in parameters.items() if layout.is_stacked(name)}
    model = with_parameters(shapes, {name: array for name, array in parameters.items() if name not in stacks})
    count, stages = len(tokens), layout.stages
    if keys is None:
        inputs, block_keys = jax.vmap(model.embed)(tokens), None
    else:
        first, rest = jax.vmap(model.dropout_keys)(keys)
        inputs = jax.vmap(lambda part, key: model.dropout(model.embed(part), rngs=key))(tokens, first)
        block_keys = _by_stage_and_tick(jax.random.key_data(rest), stages)

    def run_stage(own_stacks: Parameters, own_keys: Any, inputs: jax.Array) -> jax.Array:
        own, own_keys = jax.tree.map(lambda array: array[0], (own_stacks, own_keys))
        is_first = jax.lax.axis_index(_AXIS) == 0

        def tick(received: jax.Array, given: tuple[jax.Array, Any]) -> tuple[jax.Array, jax.Array]:
            fresh, words = given
            x = jnp.where(is_first, fresh, received)
            for index, block in enumerate(list(with_parameters(shapes, own).blocks)[: layout.blocks_a_stage]):
                x = shapes.apply_block(block, x, None if words is None else wrap_keys(words[index]))
            return jax.lax.ppermute(x, _AXIS, [(stage, stage + 1) for stage in range(stages - 1)]), x

        idle = jnp.zeros((stages - 1, *inputs.shape[1:]), inputs.dtype)
        nothing = jax.lax.pcast(idle[0], _AXIS, to="varying")
        _, results = jax.lax.scan(tick, nothing, (jnp.concatenate([inputs, idle]), own_keys))
        return jax.lax.psum(jnp.where(jax.lax.axis_index(_AXIS) == stages - 1, results[-count:], 0), _AXIS)

    split, whole = PartitionSpec(_AXIS), PartitionSpec()
    staged = jax.shard_map(
        run_stage, mesh=layout.mesh, in_specs=(split, split, whole), out_specs=whole, axis_names={_AXIS}
    )
    return staged(stacks, block_keys, inputs)


def _by_stage_and_tick(words: jax.Array, stages: int) -> jax.Array:
    """From [micro-batch, block, ...] to [stage, tick, block of the stage, ...]: stage s is s ticks late."""
    unchanged = [(0, 0)] * (words.ndim - 1)
    parts = jnp.split(words, stages, axis=1)
    return jnp.stack([jnp.pad(part, [(stage, stages - 1 - stage), *unchanged]) for stage, part in enumerate(parts)])
