"""Random numbers. They have the distributions that ONNX asks for, and not the values of any other runtime."""

from typing import Any

import jax
import numpy as np

from ttc.frontends.onnx.node import Array, Node, translates, widened


def _key(node: Node) -> Array:
    return node.draws.key(node.get("seed"))


def _form(node: Node) -> tuple[tuple[int, ...], Any]:
    """The result's shape and type."""
    like, code = node.input(0), node.get("dtype")
    return tuple(node["shape"]) if like is None else like.shape, node.dtype(code) if code else like.dtype


@translates("RandomNormal", "RandomNormalLike")
def normal(node: Node) -> Array:
    shape, dtype = _form(node)
    return (jax.random.normal(_key(node), shape, np.float32) * node["scale"] + node["mean"]).astype(dtype)


@translates("RandomUniform", "RandomUniformLike")
def uniform(node: Node) -> Array:
    shape, dtype = _form(node)
    return jax.random.uniform(_key(node), shape, np.float32, node["low"], node["high"]).astype(dtype)


@translates("Bernoulli")
def coin(node: Node, probability: Array) -> Array:
    shape, dtype = _form(node)
    return (jax.random.uniform(_key(node), shape, np.float32) < probability).astype(dtype)


@translates("Multinomial")
def classes(node: Node, logits: Array) -> Array:
    rows, count = logits.shape
    scores = widened(logits)[:, None] + jax.random.gumbel(_key(node), (rows, node["sample_size"], count), np.float32)
    return jax.lax.argmax(scores, 2, np.int32).astype(node.dtype(node["dtype"]))
