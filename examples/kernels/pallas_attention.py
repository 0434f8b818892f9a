"""Causal flash attention in Pallas: JAX_PLATFORMS=tt python pallas_attention.py"""

import functools

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl


def _kernel(query, keys, values, out):
    (size, width), own = query.shape, pl.program_id(0)
    rows, columns = (jax.lax.broadcasted_iota(jnp.int32, (size, size), d) for d in range(2))

    def add_block(j, carried):
        top, total, weighted = carried
        part = pl.ds(j * size, size)
        scores = jnp.dot(query[...], keys[part, :].T, preferred_element_type=jnp.float32) * width**-0.5
        scores = jnp.where(own * size + rows >= j * size + columns, scores, -jnp.inf)
        new_top = jnp.maximum(top, scores.max(1, keepdims=True))
        weights, fading = jnp.exp(scores - new_top), jnp.exp(top - new_top)
        seen = jnp.dot(weights.astype(values.dtype), values[part, :], preferred_element_type=jnp.float32)
        return new_top, fading * total + weights.sum(1, keepdims=True), fading * weighted + seen

    start = jnp.full((size, 1), -jnp.inf), jnp.zeros((size, 1)), jnp.zeros((size, width))
    _, total, weighted = jax.lax.fori_loop(0, own + 1, add_block, start)
    out[...] = (weighted / total).astype(out.dtype)


def attention(query, keys, values, block=128, interpret=False):
    """Each is [..., positions, width], and the positions are a multiple of the block."""
    if query.ndim > 2:
        return jax.vmap(functools.partial(attention, block=block, interpret=interpret))(query, keys, values)
    some, whole = pl.BlockSpec((block, query.shape[1]), lambda i: (i, 0)), pl.BlockSpec(keys.shape, lambda i: (0, 0))
    specs = {"grid": (len(query) // block,), "in_specs": [some, whole, whole], "out_specs": some}
    result = jax.ShapeDtypeStruct(query.shape, query.dtype)
    return pl.pallas_call(_kernel, result, interpret=interpret, **specs)(query, keys, values)


if __name__ == "__main__":
    heads = jax.random.normal(jax.random.key(0), (3, 2, 4, 256, 64), jnp.bfloat16)
    print(jax.jit(attention)(*heads)[0, 0, -1, :4])
