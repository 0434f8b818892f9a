"""Weights as they arrive quantised, for the simulator and for ttsim."""

import jax.numpy as jnp
import numpy as np

from support.compare import draw, f32

K, N = 256, 256
SCALE = f32(N, low=0.01, high=0.02)
INT8, INT4, INT2 = draw("int8", K, N, low=-127), draw("int4", K, N), draw("int2", K, N)
ZEROS, PACKED = draw("uint4", N), draw("uint8", K // 4, N)


def scaled(x, levels, scale, precision=None):
    return jnp.matmul(x, levels.astype(x.dtype) * scale.astype(x.dtype), precision=precision)


def precisely(*arguments):
    return scaled(*arguments, precision="highest")


def transposed(x, levels, scale, bias):
    return jnp.maximum(x @ (scale[:, None] * levels.astype(x.dtype)).T + bias, 0)


def centred(x, levels, zeros, scale):
    return scaled(x, levels.astype(np.int8) - zeros.astype(np.int8), scale)


def packed(x, words, scale):
    levels = jnp.concatenate([(words >> shift) & 3 for shift in range(0, 8, 2)])
    return x @ (levels.astype(x.dtype) - 1) / scale


def ternarised(x, weight):
    scale = 1 / jnp.abs(weight).mean()
    return x @ (jnp.clip(jnp.round(weight * scale), -1, 1) / scale)


def held(x):
    return scaled(x, jnp.asarray(np.maximum(INT4.astype(np.int8), -7)), SCALE)


# A function, its arguments after `x`, the weight's format on the device, and the largest error for float32.
CASES = {
    "int8": (scaled, (INT8, SCALE), "bfloat8_b", 2e-3),
    "int8 with one scale": (scaled, (INT8, np.float32(0.3)), "bfloat8_b", 2e-3),
    "int8 with a scale for each input": (scaled, (INT8, SCALE[:, None]), "bfloat8_b", 2e-3),
    "int8 transposed": (transposed, (INT8, SCALE, f32(N)), "bfloat8_b", 2e-3),
    "int4": (scaled, (INT4, SCALE), "bfloat8_b", 2e-3),
    "int4 with zero points": (centred, (draw("uint4", K, N), ZEROS, SCALE), "bfloat8_b", 2e-3),
    "int4 held, without -8": (held, (), "bfloat4_b", 2e-3),
    "int2": (scaled, (INT2, SCALE), "bfloat4_b", 2e-3),
    "two bits, packed": (packed, (PACKED, SCALE), "bfloat4_b", 2e-3),
    "ternary from floats": (ternarised, (f32(K, N),), "bfloat4_b", 2e-3),
    "precise int2": (precisely, (INT2, SCALE), "bfloat4_b", 1e-5),
    "precise int8, held": (lambda x: precisely(x, jnp.asarray(INT8), SCALE), (), "bfloat8_b", 1e-5),
}


def in_integers(x, levels):
    return jnp.matmul(x, levels, preferred_element_type=np.int32)


# For an `x` of int8: a function, its other arguments, and the formats of the weight's parts.
INTEGER_CASES = {
    "any int8": (in_integers, (draw("int8", K, N),), {"bfloat8_b", "bfloat4_b"}),
    "int8 held, without -128": (lambda x: in_integers(x, INT8), (), {"bfloat8_b"}),
    "two bits": (lambda x, words: in_integers(x, (words & 3) - 1), (INT8,), {"bfloat4_b"}),
}


def error_of(got, want):
    return np.abs(np.asarray(got, float) - want).max() / np.abs(want).max()


def weights_on_device(program):
    """The format of the right operand of each product."""
    products = (op for op in getattr(program, "_program", program).main.walk() if hasattr(op, "transpose_b"))
    return [op.input_tensor_b.dtype for op in products]
