"""A caller's array in the type of a program's input."""

import sys
from typing import Any

import ml_dtypes
import numpy as np

from ttc.hardware import dtypes
from ttc.hardware.errors import InputError
from ttc.hardware.tensors import TensorSpec

_BFLOAT16 = dtypes.numpy_dtype("bfloat16")
_WORD = 8  # bytes


def as_array(value: Any) -> np.ndarray:
    """NumPy alone refuses a PyTorch tensor that has a gradient, lies on a device, or is of a type that it lacks."""
    torch = sys.modules.get("torch")
    if not torch or not isinstance(value, torch.Tensor):
        return np.asarray(value)
    if dtypes.is_numpys_own(dtype := dtypes.numpy_dtype(str(value.dtype).removeprefix("torch."))):
        return value.numpy(force=True)
    return value.detach().cpu().view(getattr(torch, f"int{8 * dtype.itemsize}")).numpy().view(dtype)


def as_input(array: np.ndarray, wanted: TensorSpec, label: str) -> np.ndarray:
    """Floats are rounded, but must not overflow; anything else must convert without loss."""
    if array.dtype.type is np.void and array.dtype.names is None:
        array = _typed(array, label)
    dtype, given = dtypes.numpy_dtype(wanted.dtype), TensorSpec(array.shape, array.dtype.name)
    if given.shape != wanted.shape:
        raise InputError(f"{label} must be {wanted}, but is {given}")
    if given.dtype == wanted.dtype:
        return dtypes.cast(array, dtype)
    cause = f"{label} must be {wanted}, but is {given}, with values that {wanted.dtype} cannot hold"
    is_real = dtypes.is_float(given.dtype) or dtypes.is_integer(given.dtype) or given.dtype == "bool"
    if not is_real and not (dtypes.is_complex(given.dtype) and dtypes.is_complex(wanted.dtype)):
        raise InputError(cause)
    rounds = _is_inexact(given.dtype) and _is_inexact(wanted.dtype)
    with np.errstate(all="ignore"):
        converted, lost = _rounded(array, dtype) if rounds else _exact(array, dtype)
    if lost.any():
        raise InputError(f"{cause}, such as {array[lost].flat[0]}")
    return converted


def same_bits(a: np.ndarray, b: np.ndarray) -> bool:
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    words = np.uint8 if a.nbytes % _WORD else np.uint64
    return np.array_equal(a.ravel().view(words), b.ravel().view(words))


def _is_inexact(dtype: str) -> bool:
    return dtypes.is_float(dtype) or dtypes.is_complex(dtype)


def _typed(raw: np.ndarray, label: str) -> np.ndarray:
    """np.save writes the types that NumPy lacks as raw bytes. Of those types, only bfloat16 has two."""
    if raw.itemsize != _BFLOAT16.itemsize:
        raise InputError(
            f"{label} is raw bytes that do not say their type, as numpy.save writes 8-bit floats and 4-bit integers",
            remedy="Save it as float32 or int8, which hold those values exactly.",
        )
    return raw.view(_BFLOAT16)


def _exact(array: np.ndarray, dtype: np.dtype[Any]) -> tuple[np.ndarray, np.ndarray]:
    """With where values are lost. A comparison alone would round both sides alike, and a round trip would wrap back."""
    converted = dtypes.cast(array, dtype)
    real, wide = converted.real if dtypes.is_complex(dtype.name) else converted, np.dtype(np.float64)
    return converted, (dtypes.cast(real, array.dtype) != array) | (dtypes.cast(real, wide) != dtypes.cast(array, wide))


def _rounded(array: np.ndarray, dtype: np.dtype[Any]) -> tuple[np.ndarray, np.ndarray]:
    """With where values are lost."""
    converted, info = dtypes.cast(array, dtype), ml_dtypes.finfo(dtype)
    if dtype == _BFLOAT16 and np.isinf(converted).any():  # masks hold the lowest float32, which must stay finite
        at_edge = np.isinf(converted) & (np.abs(array) <= np.finfo(np.float32).max)
        converted = np.where(at_edge, dtypes.cast(np.sign(array), dtype) * info.max, converted)
    lost = (np.isfinite(array) != np.isfinite(converted)) | (np.isnan(array) != np.isnan(converted))
    if info.bits < 8:  # these have no NaN or infinity, and stop at their largest value
        lost |= np.abs(dtypes.cast(array, np.dtype(np.float64))) > float(info.max) * (1 + float(info.eps) / 2)
    return converted, lost
