"""Ops that PyTorch lacks, or spells in ways that the compiler would have to guess. Each is traced as its JAX rule."""

import jax
import jax.numpy as jnp
import numpy as np
import torch
from jax import Array, lax
from torch import Tensor
from torch.library import custom_op
from torch.nn.functional import scaled_dot_product_attention

from ttc.frontends.torch.aten.registry import Spec, lowers


@custom_op("ttc::append", mutates_args=())
def append(cache: Tensor, new: Tensor, positions: Tensor) -> Tensor:
    """One token for each user, at that user's own position."""
    cache = cache.clone()
    cache[torch.arange(len(cache)), :, positions] = new[:, :, 0]
    return cache


@custom_op("ttc::fill", mutates_args=())
def fill(state: Tensor, new: Tensor, user: Tensor, start: Tensor | None) -> Tensor:
    """Writes one user's part of a state; that of a cache from the position `start`."""
    state = state.clone()
    part = state.narrow(0, int(user), 1)
    (part if start is None else part.narrow(2, int(start), new.shape[2])).copy_(new)
    return state


@custom_op("ttc::part_of", mutates_args=())
def part_of(state: Tensor, user: Tensor) -> Tensor:
    return state.narrow(0, int(user), 1).clone()


@custom_op("ttc::attend", mutates_args=())
def attend(query: Tensor, key: Tensor, value: Tensor, visible: Tensor, scale: float) -> Tensor:
    """Each query sees some key, which spares the work that PyTorch's op does for one that sees none."""
    return scaled_dot_product_attention(query, key, value, visible, scale=scale, enable_gqa=True).contiguous()


@custom_op("ttc::shared_position", mutates_args=())
def shared_position(positions: Tensor) -> Tensor:
    """An op of its own, so that a graph shows whether the model counts on all users being at one position."""
    return positions[0, 0].clone()


append.register_fake(lambda cache, *rest: cache.new_empty(cache.shape))
fill.register_fake(lambda state, *rest: state.new_empty(state.shape))
part_of.register_fake(lambda state, user: state.new_empty(1, *state.shape[1:]))
attend.register_fake(lambda query, key, value, *rest: query.new_empty(*query.shape[:3], value.shape[3]))
shared_position.register_fake(lambda positions: positions.new_empty(()))


@lowers("ttc.append")
def _append(out: Spec, cache: Array, new: Array, positions: Array) -> Array:
    return cache.at[jnp.arange(len(cache), dtype=np.int32), :, positions].set(new[:, :, 0])


def _corner(state: Array, user: Array, start: Array | None = None) -> list[Array]:
    zero = jnp.zeros((), np.int32)
    return [user, *(start if dimension == 2 and start is not None else zero for dimension in range(1, state.ndim))]


@lowers("ttc.fill")
def _fill(out: Spec, state: Array, new: Array, user: Array, start: Array | None) -> Array:
    return lax.dynamic_update_slice(state, new, _corner(state, user, start), allow_negative_indices=False)


@lowers("ttc.part_of")
def _part_of(out: Spec, state: Array, user: Array) -> Array:
    return lax.dynamic_slice(state, _corner(state, user), out.shape, allow_negative_indices=False)


@lowers("ttc.attend")
def _attend(out: Spec, query: Array, key: Array, value: Array, visible: Array, scale: float) -> Array:
    key, value = (jnp.repeat(x, query.shape[1] // x.shape[1], axis=1) for x in (key, value))
    scores = query @ key.swapaxes(-1, -2) * scale
    return jax.nn.softmax(jnp.where(visible, scores, jnp.finfo(scores.dtype).min)) @ value


@lowers("ttc.shared_position")
def _shared_position(out: Spec, positions: Array) -> Array:
    return positions[0, 0]
