"""StableHLO's random ops, whose states are 64 bits wide. The generators give the bits of XLA's CPU back end."""

import math

import numpy as np

from ttc.hardware import dtypes
from ttc.hardware.program import Operation
from ttc.hardware.tensors import Shape

_THREEFRY_ROTATIONS, _THREEFRY_PARITY = ((13, 15, 26, 6), (17, 29, 16, 24)), 0x1BD11BDA
_PHILOX_MULTIPLIERS, _PHILOX_INCREMENTS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)


def _halves(words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return words.astype(np.uint32), (words >> np.uint64(32)).astype(np.uint32)


def _threefry(key: np.ndarray, counters: np.ndarray) -> np.ndarray:
    low, high = _halves(key)
    keys, (x, y) = (low, high, low ^ high ^ np.uint32(_THREEFRY_PARITY)), _halves(counters)
    x, y = x + keys[0], y + keys[1]
    for group in range(1, 6):
        for distance in _THREEFRY_ROTATIONS[(group - 1) % 2]:
            x = x + y
            y = (y << distance | y >> 32 - distance) ^ x
        x, y = x + keys[group % 3], y + keys[(group + 1) % 3] + np.uint32(group)
    return np.stack([x, y], -1)


def _threefry_bits(state: np.ndarray, shape: Shape, is_wide: bool) -> tuple[np.ndarray, np.ndarray]:
    """A counter gives two words, which lie side by side in the first even dimension, or else the longest."""
    shape = shape or (1,)
    axis = next((d for d, size in enumerate(shape) if size % 2 == 0), shape.index(max(shape)))
    half = shape if is_wide else (*shape[:axis], (shape[axis] + 1) // 2, *shape[axis + 1 :])
    words = _threefry(state[:1], state[1:2] + np.arange(math.prod(half), dtype=np.uint64).reshape(half))
    new_state = state.copy()
    new_state[1:2] += np.uint64(math.prod(half))
    if is_wide:
        return new_state, words.view(np.uint64)
    joined = np.moveaxis(words, -1, axis + 1).reshape((*shape[:axis], 2 * half[axis], *shape[axis + 1 :]))
    return new_state, joined.take(range(shape[axis]), axis)


def _philox_bits(state: np.ndarray, shape: Shape, is_wide: bool) -> tuple[np.ndarray, np.ndarray]:
    count = math.prod(shape) * (2 if is_wide else 1)
    low = state[1] + np.arange(-(-count // 4) + 1, dtype=np.uint64)  # the last is the next state
    high = state[2 if state.size > 2 else 0] + (low < state[1]).astype(np.uint64)
    keys, (a, b, c, d) = _halves(state[:1]), (*_halves(low[:-1]), *_halves(high[:-1]))
    for _ in range(10):
        (low_a, high_a), (low_c, high_c) = (_halves(x * np.uint64(m)) for x, m in zip((a, c), _PHILOX_MULTIPLIERS))
        a, b, c, d = high_c ^ b ^ keys[0], low_c, high_a ^ d ^ keys[1], low_a
        keys = keys[0] + np.uint32(_PHILOX_INCREMENTS[0]), keys[1] + np.uint32(_PHILOX_INCREMENTS[1])
    words = np.stack([a, b, c, d], -1).reshape(-1)[:count]
    return np.array([state[0], low[-1], high[-1]][: state.size]), words.view(np.uint64) if is_wide else words


def rng_bit_generator(op: Operation, inputs: list[np.ndarray]) -> list[np.ndarray]:
    spec, state = op.results[1].spec, inputs[0]
    dtype = dtypes.numpy_dtype(spec.dtype)
    generate = _threefry_bits if op.attributes["config"]["algorithm"] == "THREE_FRY" else _philox_bits
    new_state, bits = generate(np.ascontiguousarray(state).view(np.uint64), spec.shape, dtype.itemsize == 8)
    return [new_state.view(state.dtype), bits.astype(f"u{dtype.itemsize}").view(dtype)]


def rng(op: Operation, inputs: list[np.ndarray]) -> list[np.ndarray]:
    """Has no state, and gives new values on each call."""
    generator, spec = np.random.default_rng(), op.result
    if dtypes.is_float(spec.dtype):
        draw = generator.normal if op.attributes["config"]["distribution"] == "NORMAL" else generator.uniform
        return [draw(float(inputs[0]), float(inputs[1]), spec.shape)]
    return [generator.integers(int(inputs[0]), int(inputs[1]), spec.shape)]


CUSTOM_CALLS = {"rng_bit_generator": rng_bit_generator, "rng": rng}
