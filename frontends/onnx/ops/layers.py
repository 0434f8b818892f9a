"""Products, softmax and norms, each spelt as the formula that the compiler fuses."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ttc.frontends.onnx.node import Array, Node, along, axis_of, translates, widened


@translates("MatMul")
def matmul(node: Node, a: Array, b: Array) -> Array:
    return a @ b


def scaled_product(a: Array, b: Array, factor: float) -> Array:
    """The unscaled product may pass float16's largest value."""
    if factor == 1:
        return a @ b
    product = jnp.matmul(a, b, preferred_element_type=np.float32) if a.dtype == np.float16 else a @ b
    return (product * factor).astype(a.dtype)


@translates("Gemm")
def gemm(node: Node, a: Array, b: Array, c: Array | None = None) -> Array:
    node.ignore("broadcast")
    alpha, beta = node["alpha"], node["beta"]
    result = scaled_product(a.mT if node["transA"] and a.ndim > 1 else a, b.T if node["transB"] else b, alpha)
    return (result if c is None or beta == 0 else result + (c if beta == 1 else c * beta)).astype(a.dtype)


@translates("Einsum")
def einsum(node: Node, *operands: Array) -> Array:
    return jnp.einsum(node["equation"].replace(" ", ""), *operands).astype(operands[0].dtype)


def _hardmax(x: Array, axis: int) -> Array:
    return jax.nn.one_hot(lax.argmax(x, axis, np.int32), x.shape[axis], dtype=x.dtype, axis=axis)


_ALONG_AXIS = {"Softmax": jax.nn.softmax, "LogSoftmax": jax.nn.log_softmax, "Hardmax": _hardmax}


@translates(*_ALONG_AXIS)
def softmax(node: Node, x: Array) -> Array:
    axis = axis_of(node["axis"], x.ndim)
    rows = x.reshape(*x.shape[:axis], math.prod(x.shape[axis:])) if node.opset < 13 else x
    return _ALONG_AXIS[node.op](widened(rows), axis).reshape(x.shape).astype(x.dtype)  # type: ignore[operator]


def normalised(x: Array, axis: int, epsilon: float, centred: bool = True) -> tuple[Array, Array, Array]:
    """Over `axis` and all that follow it: the result, the mean and the inverse deviation, in float32 at least."""
    axis = axis_of(axis, x.ndim)
    rows, kept = widened(x).reshape(*x.shape[:axis], -1), (*x.shape[:axis], *[1] * (x.ndim - axis))
    mean = rows.mean(-1, keepdims=True)
    rows = rows - mean if centred else rows
    inverse = lax.rsqrt((rows * rows).mean(-1, keepdims=True) + epsilon)
    return (rows * inverse).reshape(x.shape), mean.reshape(kept), inverse.reshape(kept)


def scaled(x: Array, gain: Array, bias: Array | None) -> Array:
    x = x.astype(gain.dtype) * gain
    return x if bias is None else x + bias


@translates("LayerNormalization")
def layer_norm(node: Node, x: Array, gain: Array, bias: Array | None = None) -> tuple[Array, ...]:
    result, *statistics = normalised(x, node.get("axis", -1), node.get("epsilon", 1e-5))
    return scaled(result, gain, bias), *statistics


@translates("RMSNormalization", "SimplifiedLayerNormalization")
def rms_norm(node: Node, x: Array, gain: Array) -> tuple[Array, Array]:
    result, _, inverse = normalised(x, node.get("axis", -1), node.get("epsilon", 1e-5), centred=False)
    return scaled(result, gain, None), inverse


@translates("InstanceNormalization")
def instance_norm(node: Node, x: Array, gain: Array, bias: Array) -> Array:
    return scaled(normalised(x, 2, node["epsilon"])[0], along(gain, 1, x.ndim), along(bias, 1, x.ndim))


@translates("GroupNormalization")
def group_norm(node: Node, x: Array, gain: Array, bias: Array) -> Array:
    result = normalised(x.reshape(x.shape[0], node["num_groups"], -1), 2, node["epsilon"])[0].reshape(x.shape)
    # Before opset 21 there is one gain for each group.
    return scaled(result, *(along(jnp.repeat(v, x.shape[1] // v.size), 1, x.ndim) for v in (gain, bias)))


@translates("BatchNormalization")
def batch_norm(node: Node, x: Array, gain: Array, bias: Array, mean: Array, variance: Array) -> Sequence[Array]:
    node.ignore("is_test", "spatial")
    momentum, running = node["momentum"], list[Array]()
    if node.get("training_mode"):
        axes = (0, *range(2, x.ndim))
        measured = widened(x).mean(axes), widened(x).var(axes)
        running = [
            (old * momentum + new * (1 - momentum)).astype(old.dtype) for old, new in zip((mean, variance), measured)
        ]
        mean, variance = measured
    factor = widened(gain) * lax.rsqrt(widened(variance) + node["epsilon"])
    shape = (*gain.shape, *[1] * (x.ndim - 1 - gain.ndim))
    factor, shift = (v.astype(x.dtype).reshape(shape) for v in (factor, bias - mean * factor))
    return (x * factor + shift, *running)


@translates("LpNormalization")
def unit_norm(node: Node, x: Array) -> Array:
    norm = jnp.linalg.norm(widened(x), node.choice("p", {1: 1, 2: 2}), node["axis"], keepdims=True)
    return (x / jnp.where(norm == 0, 1, norm)).astype(x.dtype)


@translates("LRN")
def local_response_norm(node: Node, x: Array) -> Array:
    size, others = node["size"], x.ndim - 2
    padding = [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * others]
    total = lax.reduce_window(widened(x) ** 2, 0.0, lax.add, (1, size, *[1] * others), [1] * x.ndim, padding)
    return (x / (node["bias"] + total * (node["alpha"] / size)) ** node["beta"]).astype(x.dtype)
