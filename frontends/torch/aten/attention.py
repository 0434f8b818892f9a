"""Scaled dot-product attention."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ttc.frontends.torch.aten.elementwise import roomy
from ttc.frontends.torch.aten.reductions import softmax, widened
from ttc.frontends.torch.aten.registry import Array, Spec, lowers

Mask = Array | np.ndarray | None
# Stands for minus infinity, which would turn a row that is hidden whole into NaN.
_HIDDEN = -(2.0**100)
_ABSORBING = 2.0**24  # beside a float32 mask that is larger, scores are lost


def _for_each_head(x: Array, query: Array) -> Array:
    return x if x.shape[1] == query.shape[1] else jnp.repeat(x, query.shape[1] // x.shape[1], 1)


def _scores(query: Array, key: Array, mask: Sequence[Array], scale: float, is_causal: bool) -> Array:
    keys = jnp.swapaxes(_for_each_head(key, query), 2, 3)
    scores = jnp.matmul(query, keys, preferred_element_type=roomy(query.dtype)) * scale
    if is_causal:
        scores = jnp.where(jnp.tri(scores.shape[2], scores.shape[3], dtype=bool), scores, -math.inf)
    return scores + mask[0] if mask else scores


def _attend(query: Array, key: Array, value: Array, *mask: Array, scale: float, is_causal: bool) -> Array:
    weights = softmax(None, _scores(query, key, mask, scale, is_causal), -1)
    return jnp.matmul(weights.astype(value.dtype), _for_each_head(value, query))


_composite = lax.composite(_attend, "tenstorrent.scaled_dot_product_attention")


def _prepare(query: Array, mask: Mask, is_causal: bool, scale: float | None) -> tuple[list[Array], Any, dict[str, Any]]:
    """The mask to add, if any; which rows see no key, if any may; and the attributes."""
    attributes = {"scale": query.shape[-1] ** -0.5 if scale is None else float(scale), "is_causal": is_causal}
    if mask is None:
        return [], None, attributes
    mask = mask.reshape((1,) * (4 - mask.ndim) + mask.shape)
    if isinstance(mask, np.ndarray):
        values = mask.astype(np.float32)
        if not values.any():
            return [], None, attributes
        visible = np.tri(mask.shape[2], mask.shape[3], dtype=np.bool_)
        if mask.shape[2] > 1 and np.where(visible, values == 0, values <= _HIDDEN).all():
            return [], None, {**attributes, "is_causal": True}
        if (values.max(-1) > -math.inf).all():
            mask = mask[tuple(slice(None if stride else 1) for stride in mask.strides)]
            return [_finite(jnp.asarray(mask), query)], None, attributes
    return [_finite(jnp.asarray(mask), query)], jnp.max(mask, -1, keepdims=True) == -math.inf, attributes


def _finite(mask: Array, query: Array) -> Array:
    dtype = roomy(query.dtype)
    if (
        mask.dtype.itemsize > dtype.itemsize
    ):  # a softmax ignores a shift, and the keys that count then keep their digits
        highest = mask.max(-1, keepdims=True)
        mask -= jnp.where(abs(highest) < _ABSORBING, highest, 0)
    return jnp.maximum(mask.astype(dtype), _HIDDEN)


@lowers("_scaled_dot_product_flash_attention_for_cpu", reads_constants=True)
def attention(
    out: Sequence[Spec],
    *operands: Any,
    attn_mask: Mask = None,
    scale: float | None = None,
) -> tuple[Array, Array]:
    """As in PyTorch, a row that sees no key gives zeros. The second result is the log-sum-exp of each row."""
    query, key, value = map(jnp.asarray, operands[:3])
    mask, blind, attributes = _prepare(query, attn_mask, any(operands[4:]), scale)
    result = _composite(query, key, value, *mask, **attributes)
    totals = jax.nn.logsumexp(widened(_scores(query, key, mask, **attributes)), -1, keepdims=True)
    result, totals = (x if blind is None else jnp.where(blind, 0, x) for x in (result, totals))
    return result, totals[..., 0]


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward", reads_constants=True)
def attention_backward(
    out: Sequence[Spec], *operands: Any, attn_mask: Mask = None, scale: float | None = None
) -> Sequence[Array]:
    gradient, query, key, value = map(jnp.asarray, operands[:4])
    mask, blind, attributes = _prepare(query, attn_mask, operands[-1], scale)
    pull_back = jax.vjp(lambda *heads: _attend(*heads, *mask, **attributes), query, key, value)[1]
    return pull_back(gradient if blind is None else jnp.where(blind, 0, gradient))
