"""The fused ops that onnxruntime's optimiser leaves in the models that it saves."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ttc.frontends.arguments import with_defaults
from ttc.frontends.onnx.checks import require_positions
from ttc.frontends.onnx.node import Array, Node, translates
from ttc.frontends.onnx.ops.elementwise import ACTIVATIONS, gelu
from ttc.frontends.onnx.ops.layers import gemm, normalised, scaled, scaled_product
from ttc.frontends.onnx.ops.windows import convolution

DEFAULT_EPSILON = 1e-12
DEFAULT_MASK_FILL = -10000.0


@translates("com.microsoft.Gelu", "com.microsoft.BiasGelu", "com.microsoft.FastGelu")
def biased_gelu(node: Node, x: Array, bias: Array | None = None) -> Array:
    return gelu(x if bias is None else x + bias, approximate=node.op == "FastGelu")


@translates("com.microsoft.QuickGelu")
def quick_gelu(node: Node, x: Array) -> Array:
    return x * lax.logistic(x * node.get("alpha", 1.702))


@translates("com.microsoft.FusedMatMul")
def fused_matmul(node: Node, a: Array, b: Array) -> Array:
    for name in ("transBatchA", "transBatchB"):
        node.choice(name, {0: None}, 0)
    a, b = (x.mT if node.get(name) and x.ndim > 1 else x for x, name in ((a, "transA"), (b, "transB")))
    return scaled_product(a, b, node.get("alpha", 1.0))


@translates("com.microsoft.FusedGemm")
def fused_gemm(node: Node, a: Array, b: Array, c: Array | None = None) -> Array:
    node.attributes = {"alpha": 1.0, "beta": 1.0, "transA": 0, "transB": 0, **node.attributes}
    function, defaults = node.choice("activation", ACTIVATIONS)
    return function(gemm(node, a, b, c), *(node.get(f"activation_{name}", value) for name, value in defaults.items()))


@translates("com.microsoft.FusedConv")
def fused_convolution(node: Node, x: Array, kernel: Array, bias: Any = None, residual: Any = None) -> Array:
    function, _ = node.choice("activation", ACTIVATIONS | {"Clip": (jnp.clip, {})})
    result = convolution(node, x, kernel, bias)
    return function(result if residual is None else result + residual, *node.get("activation_params", ()))


@translates("com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization")
def skip_norm(node: Node, x: Array, skip: Array, gain: Array, *biases: Array | None) -> tuple[Array, ...]:
    is_centred = node.op == "SkipLayerNormalization"
    after, before = (*([] if is_centred else [None]), *biases, None, None)[:2]
    total = (x if before is None else x + before) + skip
    result, mean, inverse = normalised(total, -1, node.get("epsilon", DEFAULT_EPSILON), is_centred)
    return scaled(result, gain, after), mean, inverse, total


def _rows_of(table: Array, indices: Array) -> Array:
    require_positions(indices, len(table))
    return table.at[indices].get(mode="clip")


@translates("com.microsoft.EmbedLayerNormalization")
def embed(node: Node, *inputs: Any) -> tuple[Array, ...]:
    node.ignore("mask_index_type")
    tokens, segments, words, places, kinds, gain, bias, mask, positions = with_defaults(inputs, [None] * 9)
    total = _rows_of(words, tokens)
    total += places[: tokens.shape[1]] if positions is None else _rows_of(places, positions)
    total += 0 if segments is None else _rows_of(kinds, segments)
    lengths = jnp.zeros(len(tokens), np.int32) if mask is None else mask.sum(1, np.int32)
    return scaled(normalised(total, -1, node.get("epsilon", DEFAULT_EPSILON))[0], gain, bias), lengths, total


def _attend(node: Node, projections: list[Array], mask: Array | None, bias: Array | None) -> Array:
    """Projections are [batch, positions, heads * size]. A mask is of the keys, of each pair, or a count of keys."""
    query, key, value = (x.reshape(*x.shape[:2], node["num_heads"], -1).swapaxes(1, 2) for x in projections)
    (batch, _, queries, size), keys = query.shape, key.shape[2]
    scores = scaled_product(query, key.mT, node.get("scale") or size**-0.5)
    fill = node.get("mask_filter_value", DEFAULT_MASK_FILL)
    scores = scores if bias is None else scores + bias
    if mask is not None:
        if mask.shape not in ((batch,), (batch, keys), (batch, queries, keys)):
            raise node.refuse(f"is not supported with a mask of the shape {list(mask.shape)}")
        visible = jnp.arange(keys, dtype=np.int32) < mask[:, None] if mask.ndim == 1 else mask > 0
        scores += jnp.where(visible, 0, fill).astype(scores.dtype).reshape(batch, 1, -1, keys)
    if node.get("unidirectional"):
        scores = jnp.where(jnp.tri(queries, keys, keys - queries, bool), scores, jnp.finfo(scores.dtype).min)
    return (jax.nn.softmax(scores) @ value).swapaxes(1, 2).reshape(batch, queries, -1)


@translates("com.microsoft.Attention")
def attention(node: Node, x: Array, weights: Array, bias: Any = None, mask: Any = None) -> Array:
    return attend_packed(node, x @ weights if bias is None else x @ weights + bias, mask, node.operand(5))


def attend_packed(node: Node, projected: Array, mask: Array | None, bias: Array | None = None) -> Array:
    sizes = node.get("qkv_hidden_sizes")
    projections = jnp.split(projected, np.cumsum(sizes[:2]) if sizes else 3, -1)
    return _attend(node, projections, mask, bias)


@translates("com.microsoft.MultiHeadAttention")
def multi_head_attention(node: Node, *inputs: Any) -> Array:
    query, key, value, bias, mask, score_bias, *past = with_defaults(inputs, [None] * 6)
    if any(x is None or x.ndim != 3 for x in (query, key, value)) or any(x is not None for x in past):
        raise node.refuse("is not supported with packed projections or a cache")
    projections = [query, key, value]
    if bias is not None:
        projections = [x + b for x, b in zip(projections, jnp.split(bias, [query.shape[-1], 2 * query.shape[-1]]))]
    return _attend(node, projections, mask, score_bias)
