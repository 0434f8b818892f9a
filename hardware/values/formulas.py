"""The formulas that NumPy lacks, or has with other edge cases or too slowly.

Each gives a new array in its operands' precision, so it serves the simulator, the host and `ttc check`'s reference.
"""

import math
from collections.abc import Callable

import numpy as np

Formula = Callable[..., np.ndarray]
_UNSIGNED = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64}


def special(name: str) -> Formula:
    """One of SciPy's special functions. SciPy is slow to import, so that waits for the first call."""

    def function(x: np.ndarray) -> np.ndarray:
        import scipy.special

        return getattr(scipy.special, name)(x)

    return function


def relu(x: np.ndarray) -> np.ndarray:
    return x.clip(0, np.inf) if x.dtype.kind == "f" else np.maximum(x, 0)


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def silu(x: np.ndarray) -> np.ndarray:
    return x / (1 + np.exp(-x))


def gelu(x: np.ndarray) -> np.ndarray:
    return x * special("ndtr")(x)


def gelu_tanh(x: np.ndarray) -> np.ndarray:
    """x (1 + tanh u) / 2, written as x sigmoid(2u), which does not cancel for negative x."""
    factor = -2 * math.sqrt(2 / math.pi)
    return x / (1 + np.exp(x * (factor + factor * 0.044715 * x * x)))


def rsqrt(x: np.ndarray) -> np.ndarray:
    return 1 / np.sqrt(x)


def sign(x: np.ndarray) -> np.ndarray:
    return np.copysign(np.sign(x), x) if x.dtype.kind == "f" else np.sign(x)


def maximum(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _with_ordered_zeros(np.maximum(a, b), np.bitwise_and, a, b)


def minimum(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _with_ordered_zeros(np.minimum(a, b), np.bitwise_or, a, b)


def _with_ordered_zeros(extreme: np.ndarray, merge_signs: np.ufunc, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """-0 is less than +0, where NumPy's answer depends on the host."""
    if a.dtype.kind == "f" and (tied := a == b).any():
        return select(tied, merge_signs(bits(a), bits(b)).view(a.dtype), extreme)
    return extreme


def truncating_divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.dtype.kind == "f":
        return np.trunc(a / b)
    # A float64 quotient of 32-bit integers never rounds up to a whole number. Dividing by zero gives zero.
    return (a / np.where(b, b, np.inf)).astype(np.int64).astype(a.dtype)


def fmod(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.fmod(a, b) if a.dtype.kind == "f" else a - truncating_divide(a, b) * b


def power(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.dtype.kind == "i":
        return np.where((b < 0) & (np.abs(a) != 1), np.zeros_like(a), np.power(a, np.where(b < 0, b & 1, b)))
    # Given one exponent of a half, NumPy takes the square root, which differs at -0 and -inf.
    return np.power(a, np.full(np.broadcast(a, b).shape, b) if (b == 0.5).any() else b)


def logical_right_shift(a: np.ndarray, count: np.ndarray) -> np.ndarray:
    return (bits(a) >> bits(count)).view(a.dtype)


def select(predicate: np.ndarray, if_true: np.ndarray, if_false: np.ndarray) -> np.ndarray:
    """np.where without its branch for each value, which a random mask makes several times slower."""
    mask = np.negative(predicate != 0, dtype=bits(if_true).dtype)
    return ((bits(if_true) ^ bits(if_false)) & mask ^ bits(if_false)).view(if_true.dtype)


def bits(x: np.ndarray) -> np.ndarray:
    return x.view(_UNSIGNED[x.itemsize])


def softmax(x: np.ndarray, dim: int, is_stable: bool = True) -> np.ndarray:
    weights = np.exp(x - x.max(dim, keepdims=True) if is_stable else x)
    weights /= weights.sum(dim, keepdims=True)
    return weights


def log_softmax(x: np.ndarray, dim: int) -> np.ndarray:
    shifted = x - x.max(dim, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(dim, keepdims=True))


def normalised(
    x: np.ndarray, epsilon: float, weight: np.ndarray | None, bias: np.ndarray | None, *, is_centred: bool
) -> np.ndarray:
    if is_centred:
        x = x - x.sum(-1, keepdims=True) / x.shape[-1]
    x = x / np.sqrt(np.square(x).sum(-1, keepdims=True) / x.shape[-1] + epsilon)
    if weight is not None:
        x *= weight.reshape(-1)
    if bias is not None:
        x += bias.reshape(-1)
    return x


def turned(x: np.ndarray, interleaved: bool | None = None, width: int | None = None) -> np.ndarray:
    """Each pair (a, b) among the first `width` of a row as (-b, a), and zeros after them."""
    width, result = width or x.shape[-1], np.zeros_like(x)
    first, second = (
        (slice(0, width, 2), slice(1, width, 2)) if interleaved else (slice(width // 2), slice(width // 2, width))
    )
    result[..., first], result[..., second] = -x[..., second], x[..., first]
    return result


def rotated(x: np.ndarray, cos: np.ndarray, sin: np.ndarray) -> np.ndarray:
    return x * cos + turned(x) * sin


def visible(positions: np.ndarray, keys: int, window: int | None) -> np.ndarray:
    """The keys, along the last dimension, that queries at these positions see."""
    behind = positions - np.arange(keys)
    return (behind >= 0) & (behind < window) if window else behind >= 0


def in_slots(cache: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """The heads of each user, whose positions run through that user's row of `slots`."""
    return cache[slots].swapaxes(1, 2).reshape(len(slots), cache.shape[1], -1, cache.shape[3])
