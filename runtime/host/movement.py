"""Kernels that make and move elements. They keep every bit, in any element type."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ttc.hardware import dtypes
from ttc.hardware.tensors import Shape


def full(fill_value: float, shape: Shape, dtype: str) -> np.ndarray:
    return np.broadcast_to(dtypes.cast(np.array(fill_value), dtypes.numpy_dtype(dtype)), shape)


def arange(arange_dimension: int, start: int, step: int, shape: Shape, dtype: str) -> np.ndarray:
    line = [size if axis == arange_dimension else 1 for axis, size in enumerate(shape)]
    positions = start + step * np.arange(shape[arange_dimension]).reshape(line)
    return np.broadcast_to(dtypes.cast(positions, dtypes.numpy_dtype(dtype)), shape)


def bitcast_convert(input: np.ndarray, dtype: str) -> np.ndarray:
    return np.asarray(input).view(dtypes.numpy_dtype(dtype))


def slice_static(input: np.ndarray, begins: Shape, ends: Shape, step: Shape) -> np.ndarray:
    return input[tuple(map(slice, begins, ends, step))]


def pad(input: np.ndarray, padding: Sequence[int], value: float, shape: Shape, dtype: str) -> np.ndarray:
    result = full(value, shape, dtype).copy()
    result[tuple(slice(low, low + size) for low, size in zip(padding[::2], input.shape))] = input
    return result


def scatter(input: np.ndarray, index: np.ndarray, updates: np.ndarray, dim: int, accumulate: bool) -> np.ndarray:
    result = input.copy()
    places: list[np.ndarray] = list(np.indices(updates.shape, sparse=True))
    places[dim] = np.broadcast_to(index, updates.shape)
    if accumulate:
        np.add.at(result, tuple(places), updates)
    else:
        result[tuple(places)] = updates
    return result


KERNELS: dict[str, Callable[..., Any]] = {
    "ttir.constant": lambda value: value,
    "ttir.full": full,
    "ttir.arange": arange,
    "ttir.bitcast_convert": bitcast_convert,
    "ttir.where": np.where,
    "ttir.reshape": lambda input, shape: input.reshape(shape),
    "ttir.permute": lambda input, permutation: input.transpose(permutation),
    "ttir.broadcast": lambda input, shape: np.broadcast_to(input, shape),
    "ttir.slice_static": slice_static,
    "ttir.pad": pad,
    "ttir.concat": lambda inputs, dim: np.concatenate(inputs, dim),
    "ttir.embedding": lambda input, weight: weight[input],
    "ttir.gather": lambda input, index, dim: np.take_along_axis(input, index, dim),
    "ttir.scatter": scatter,
}
