"""The ops of onnxruntime that its exports of language models use."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ttc.frontends.onnx.checks import require_lengths, require_positions
from ttc.frontends.onnx.node import Array, Node, is_float, translates, widened
from ttc.frontends.onnx.ops.layers import scaled_product
from ttc.passes.weights.quantised import LEAST_ROUNDED


def _heads(x: Array, size: int) -> Array:
    return x.reshape(*x.shape[:2], -1, size).swapaxes(1, 2)


def _rows(heads: Array) -> Array:
    return heads.swapaxes(1, 2).reshape(len(heads), heads.shape[2], -1)


def _rotated(heads: Array, positions: Array, tables: tuple[Array, Array], is_interleaved: bool) -> Array:
    """The tables hold cosines and sines for each position. What lies past twice their width is not turned."""
    require_positions(positions, len(tables[0]))
    cos, sin = (jnp.take(table, positions.astype(np.int32), 0, mode="clip")[:, None] for table in tables)
    x, rest = jnp.split(heads, [2 * cos.shape[-1]], -1)
    if is_interleaved:
        turned = jnp.stack([-x[..., 1::2], x[..., ::2]], -1).reshape(x.shape)
        cos, sin = jnp.repeat(cos, 2, -1), jnp.repeat(sin, 2, -1)
    else:
        first, second = jnp.split(x, 2, -1)
        turned, cos, sin = (jnp.concatenate(halves, -1) for halves in ([-second, first], [cos, cos], [sin, sin]))
    return jnp.concatenate([x * cos + turned * sin, rest], -1)


@translates("com.microsoft.RotaryEmbedding")
def rotary_embedding(node: Node, x: Array, positions: Array, cos: Array, sin: Array) -> Array:
    node.ignore("rotary_embedding_dim")  # the tables' width says it
    count = node.get("num_heads")
    heads = x if x.ndim == 4 else _heads(x, x.shape[-1] // count if count else 2 * cos.shape[-1])
    if positions.size == 1:  # that of the first token
        positions = positions.astype(np.int32).reshape(1, 1) + jnp.arange(heads.shape[2], dtype=np.int32)
    result = _rotated(heads, positions, (cos, sin), node.get("interleaved"))
    return result if x.ndim == 4 else _rows(result)


def _appended(past: Array | None, new: Array, starts: Array, length: int) -> Array:
    """A cache of `length` positions, with each row's new ones from its start."""
    if past is None or past.size == 0:
        return jnp.pad(new, [(0, 0), (0, 0), (0, length - new.shape[2]), (0, 0)])
    offsets = (jnp.arange(length, dtype=np.int32) - starts)[:, None, :, None]
    written = jnp.where(offsets < new.shape[2], jnp.take_along_axis(new, offsets.clip(0), 2, mode="clip"), 0)
    return jnp.where(offsets < 0, jnp.pad(past, [(0, 0), (0, 0), (0, length - past.shape[2]), (0, 0)]), written)


@translates("com.microsoft.GroupQueryAttention")
def grouped_attention(
    node: Node, query: Array, key: Any, value: Any, past_key: Any, past_value: Any, last: Array
) -> tuple[Array, ...]:
    """`last` is the position of each row's last token."""
    count, shared, (total,), steps = node["num_heads"], node["kv_num_heads"], node.known(6), query.shape[1]
    if key is None:
        query, key, value = jnp.split(
            _heads(query, query.shape[-1] // (count + 2 * shared)), [count, count + shared], 1
        )
    else:
        query, key, value = (_heads(x, query.shape[-1] // count) for x in (query, key, value))
    last = last.reshape(-1, 1)
    starts = jnp.zeros_like(last) if total == steps else last + 1 - steps
    positions = starts + jnp.arange(steps, dtype=np.int32)
    tables, is_interleaved = (node.operand(7), node.operand(8)), node.get("rotary_interleaved")
    if node.get("do_rotary"):
        query, key = (_rotated(x, positions, tables, is_interleaved) for x in (query, key))
    length = max(total, 0 if past_key is None else past_key.shape[2])
    require_lengths(last + 1, length)
    key, value = _appended(past_key, key, starts, length), _appended(past_value, value, starts, length)
    keys, values = (jnp.repeat(x, count // shared, 1) for x in (key, value))
    scores = scaled_product(query, keys.mT, node.get("scale") or query.shape[-1] ** -0.5)
    if cap := node.get("softcap"):
        scores = cap * jnp.tanh(scores / cap)
    distance = jnp.minimum(positions, last)[:, None, :, None] - jnp.arange(length, dtype=np.int32)
    window = node.get("local_window_size", -1)
    visible = (distance >= 0) & (distance < window) if window > 0 else distance >= 0
    weights = jax.nn.softmax(jnp.where(visible, scores, jnp.finfo(scores.dtype).min))
    return _rows(weights @ values), key, value


def _unpacked(packed: Array, bits: int, rows: int) -> Array:
    """Each byte holds several numbers, the first in its lowest bits."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    return ((packed.reshape(rows, -1, 1) >> shifts) & (2**bits - 1)).reshape(rows, -1)


@translates("com.microsoft.MatMulNBits")
def packed_matmul(node: Node, x: Array, packed: Array, scales: Array, zeros: Any = None) -> Array:
    """The weights are unpacked once, when they are prepared."""
    node.ignore("accuracy_level")
    rows, bits = node["N"], node.choice("bits", {2: 2, 4: 4, 8: 8}, 4)
    scales = widened(scales).reshape(rows, -1, 1)
    if zeros is None:
        zeros = 2 ** (bits - 1)
    else:
        zeros = (zeros.reshape(rows, -1) if is_float(zeros) else _unpacked(zeros, bits, rows))[
            :, : scales.shape[1], None
        ]
    blocks = _unpacked(packed, bits, rows).reshape(rows, -1, node["block_size"]).astype(scales.dtype)
    weights, bias = ((blocks - zeros) * scales).reshape(rows, -1)[:, : node["K"]].astype(x.dtype), node.operand(5)
    # Scales of blocks get these weights rounded, with a warning. A precise product would widen them instead.
    is_rounded = scales.shape[1] > 1 and weights.size >= LEAST_ROUNDED and x.dtype == np.float32
    product = jnp.matmul(x, weights.T, precision="TF32_TF32_F32" if is_rounded else None)
    return product if bias is None else product + bias
