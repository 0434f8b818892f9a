"""Tensors as NumPy arrays and back, in every element type."""

import functools
from typing import Any

import numpy as np
import torch

from ttc.hardware import dtypes

_BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


@functools.cache
def name_of(dtype: torch.dtype) -> str:
    return numpy_dtype(dtype).name


def numpy_dtype(dtype: torch.dtype) -> np.dtype[Any]:
    return dtypes.numpy_dtype(str(dtype).removeprefix("torch."))


@functools.cache
def is_integer(dtype: torch.dtype) -> bool:
    return not (dtype.is_floating_point or dtype.is_complex or dtype == torch.bool)


def bits(tensor: torch.Tensor) -> torch.Tensor:
    """The same memory as integers, which compare equal where a NaN would not, and tell the two zeros apart."""
    tensor = tensor.detach().resolve_conj().resolve_neg()
    return bits(torch.view_as_real(tensor)) if tensor.is_complex() else tensor.view(_BITS[tensor.itemsize])


def to_numpy(tensor: torch.Tensor) -> np.ndarray:
    """Shares the tensor's memory."""
    if tensor.is_complex():
        return tensor.numpy(force=True)
    return bits(tensor).numpy().view(numpy_dtype(tensor.dtype))


def from_numpy(array: np.ndarray) -> torch.Tensor:
    """Shares the array's memory where it can."""
    array, dtype = np.require(array, requirements=["C", "W"]), getattr(torch, array.dtype.name)
    if dtypes.is_numpys_own(array.dtype):
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(numpy_dtype(_BITS[array.itemsize]))).view(dtype)


def dense_like(like: torch.Tensor, device: str = "cpu") -> torch.Tensor:
    """Empty, with the type and the order in memory of `like`, on which the caller's views rely."""
    order = sorted(range(like.dim()), key=lambda dimension: -like.stride(dimension))
    return torch.empty_permuted(like.shape, order, dtype=like.dtype, device=device)


def compact(tensor: torch.Tensor) -> torch.Tensor:
    """The smallest part of a tensor that broadcasts to it."""
    for dimension, size in enumerate(tensor.shape):
        if size > 1:
            first = tensor.narrow(dimension, 0, 1)
            repeats = not tensor.stride(dimension) or torch.equal(bits(first.expand_as(tensor)), bits(tensor))
            tensor = first if repeats else tensor
    return tensor
