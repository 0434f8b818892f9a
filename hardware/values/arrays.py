"""Keeps host memory and traffic low: repeated values stay zero-stride views, and long formulas run in blocks."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from ttc.hardware.formats import CACHED_ELEMENTS
from ttc.hardware.tensors import Shape

_ALL, _FIRST = slice(None), slice(1)


def compact(array: np.ndarray) -> np.ndarray:
    """The smallest view that broadcasts to `array`."""
    if 0 not in array.strides:
        return array
    return array[tuple(_ALL if stride else _FIRST for stride in array.strides)]


def expand(array: np.ndarray, shape: Shape) -> np.ndarray:
    return array if array.shape == shape else np.broadcast_to(array, shape)


def once_each(function: Callable[[np.ndarray], np.ndarray], array: np.ndarray) -> np.ndarray:
    """An elementwise `function` of `array`, computed once for the values that a view repeats."""
    return expand(np.asarray(function(compact(array))), array.shape)


@functools.lru_cache(maxsize=1024)
def blocks(shape: Shape, item_size: int = 1, most: int = CACHED_ELEMENTS) -> tuple[tuple[slice, ...], ...]:
    """Indices that cover an array of `shape`, whose items each hold `item_size` values, in cache-sized blocks."""
    if not shape or math.prod(shape) * item_size <= most:
        return ((),)
    step = max(1, most // (math.prod(shape[1:]) * item_size))
    inner = blocks(shape[1:], item_size, most)
    return tuple((slice(start, start + step), *rest) for start in range(0, shape[0], step) for rest in inner)


def blockwise(function: Callable[..., np.ndarray], arrays: Sequence[np.ndarray], whole_dims: int = 0) -> np.ndarray:
    """`function` of the broadcast `arrays`, with temporaries that stay in cache. The last `whole_dims` are not cut."""
    shape = np.broadcast(*arrays).shape
    cut_dims = len(shape) - whole_dims
    indices = blocks(shape[:cut_dims], math.prod(shape[cut_dims:]))
    if len(indices) == 1:
        return function(*arrays)
    arrays = [expand(array, shape) if array.ndim else array for array in arrays]
    result = None
    for index in indices:
        block = function(*(array[index] if array.ndim else array for array in arrays))
        if result is None:
            result = np.empty(shape, block.dtype)
        result[index] = block
    assert result is not None
    return result
