"""Ops whose results follow from shapes and attributes."""

import math

import jax.numpy as jnp
import numpy as np

from ttc.frontends.onnx.node import Array, Node, Value, translates

_TYPES = {"value_float": np.float32, "value_floats": np.float32, "value_int": np.int64, "value_ints": np.int64}


@translates("Constant")
def constant(node: Node) -> np.ndarray:
    for name in ("value", "sparse_value", *_TYPES):
        if (value := node.get(name)) is not None:
            return np.asarray(value, _TYPES.get(name))
    raise node.refuse("holds no numbers")


@translates("ConstantOfShape")
def constant_of_shape(node: Node) -> np.ndarray:
    return np.broadcast_to(node.get("value", np.zeros((), np.float32)).reshape(()), node.known(0))


@translates("Shape")
def shape(node: Node) -> np.ndarray:
    return np.array(node.input(0).shape[node.get("start") : node.get("end")], np.int64)


@translates("Size")
def size(node: Node) -> np.ndarray:
    return np.array(math.prod(node.input(0).shape), np.int64)


@translates("Range")
def arange(node: Node) -> Value:
    if isinstance(first := node.input(0), Array):
        (span,), (step,) = node.offsets.known(node.input(1), first), node.known(2)
        if span is None:
            raise node.refuse_unknown(0)
        return first.reshape(()) + np.arange(0, span, step).astype(first.dtype)
    (start,), (limit,), (step,) = map(node.known, range(3))
    return (start + step * np.arange(max(math.ceil((limit - start) / step), 0))).astype(node.input(0).dtype)


@translates("EyeLike")
def eye_like(node: Node) -> Array:
    x, code = node.input(0), node.get("dtype")
    rows, columns = x.shape
    return jnp.eye(rows, columns, node["k"], node.dtype(code) if code else x.dtype)


@translates("Identity")
def identity(node: Node) -> Value:
    return node.input(0)


@translates("Dropout")
def dropout(node: Node) -> tuple[Value, np.ndarray]:
    node.ignore(1, "ratio", "seed", "is_test")
    if any(node.known(2, default=())) and any(node.known(1, default=[0.5])):
        raise node.refuse("is in training mode", "Export the model for inference.")
    return node.input(0), np.broadcast_to(True, node.input(0).shape)
