"""Fourier transforms, which run on the host. A last dimension of 1 holds real numbers, and one of 2 complex ones."""

import jax.numpy as jnp
import numpy as np
from jax import lax

from ttc.frontends.onnx.node import Array, Node, axis_of, translates, widened


def _numbers(x: Array) -> Array:
    x = widened(x)
    return x[..., 0] if x.shape[-1] == 1 else lax.complex(x[..., 0], x[..., 1])


def _spectrum(x: Array, length: int | None, axis: int, is_onesided: bool) -> Array:
    result = jnp.fft.rfft(x, length, axis) if is_onesided else jnp.fft.fft(x, length, axis)
    return jnp.stack([result.real, result.imag], -1)


@translates("DFT")
def fourier(node: Node, x: Array) -> Array:
    (length,), (axis,) = node.known(1, default=[None]), node.known(2, "axis", [-2])
    axis, is_onesided = axis_of(axis, x.ndim), node["onesided"]
    if not node["inverse"]:
        return _spectrum(_numbers(x), length, axis, is_onesided).astype(x.dtype)
    result = (jnp.fft.irfft if is_onesided else jnp.fft.ifft)(_numbers(x), length, axis)
    return jnp.stack([result] if is_onesided else [result.real, result.imag], -1).astype(x.dtype)


@translates("STFT")
def short_time_fourier(node: Node, x: Array) -> Array:
    (step,), window = node.known(1), node.operand(2)
    (length,) = node.known(3, default=[x.shape[1] if window is None else window.size])
    positions = np.arange(0, x.shape[1] - length + 1, step)[:, None] + np.arange(length)
    frames = _numbers(jnp.take(x.reshape(*x.shape[:2], -1), positions.astype(np.int32), 1, mode="clip"))
    return _spectrum(frames if window is None else frames * widened(window), None, -1, node["onesided"]).astype(x.dtype)
