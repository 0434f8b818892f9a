"""PyTorch's exporters and ONNX's own Attention put zeros into the rows of a softmax that see no key.

That stands between the softmax and its product with the values, and keeps the attention from being fused. So the zeros
go into the product's rows instead.
"""

from collections.abc import Mapping, Sequence

import jax.numpy as jnp
import numpy as np
from onnx import NodeProto, helper

from ttc.frontends.onnx.node import Array, Node, translates

_DOMAIN = "ttc"


def sink_guards(nodes: Sequence[NodeProto]) -> list[NodeProto]:
    producers = {name: node for node in nodes if not node.domain for name in node.output}
    return [_sunk(node, producers) or node for node in nodes]


def _sunk(product: NodeProto, producers: Mapping[str, NodeProto]) -> NodeProto | None:
    def made_by(op: str, name: str) -> Sequence[str]:
        """The inputs of the node that makes a value, if it is of this op."""
        node = producers.get(name)
        return node.input if node and node.op_type == op else ()

    if (product.domain, product.op_type, len(product.input)) != ("", "MatMul", 2):
        return None
    guard = made_by("Where", product.input[0])
    if len(guard) != 3:
        return None
    condition, fill, weights = guard
    op, operands = "GuardedMatMul", [condition]
    scores = made_by("Softmax", weights)
    if scores and made_by("IsNaN", condition) == [weights] and [a.i for a in producers[weights].attribute] == [-1]:
        terms = made_by("Add", scores[0]) or scores
        operands = [name for name in terms if not made_by("MatMul", name)]
        if len(operands) == len(terms):
            return None
        op = "MaskedMatMul"
    inputs = [weights, product.input[1], fill, *operands]
    return helper.make_node(op, inputs, product.output, product.name, domain=_DOMAIN)


@translates(f"{_DOMAIN}.GuardedMatMul")
def guarded(node: Node, weights: Array, values: Array, fill: Array, hidden: Array) -> Array:
    """where(hidden, fill, weights) @ values"""
    known, is_by_row = node.input(2), hidden.shape[-1:] in ((), (1,)) and min(weights.ndim, values.ndim) > 1
    is_zero = isinstance(known, np.ndarray) and known.size == 1 and not known.any()
    if is_by_row and is_zero and jnp.broadcast_shapes(hidden.shape, fill.shape, weights.shape) == weights.shape:
        return jnp.where(hidden, 0, weights @ values)
    return jnp.where(hidden, fill, weights) @ values


@translates(f"{_DOMAIN}.MaskedMatMul")
def masked(node: Node, weights: Array, values: Array, fill: Array) -> Array:
    """The same where the weights are NaN, as they are in a row whose mask is all minus infinity."""
    mask = node.input(3)
    if mask is None:
        return weights @ values
    return guarded(node, weights, values, fill, jnp.atleast_1d(mask).max(-1, keepdims=True) == -np.inf)
