"""Element types, by their NumPy names, and how the device stores each."""

import functools
from typing import Any

import ml_dtypes
import numpy as np

NATIVE_FLOATS = ("float32", "bfloat16")  # the device computes in these; other floats are emulated
BLOCK_FLOATS = ("bfloat8_b", "bfloat4_b")
TILE_FLOATS = (*NATIVE_FLOATS, *BLOCK_FLOATS)
INTEGERS = ("int32", "uint32")
PLAIN_FORMATS = (*NATIVE_FLOATS, *INTEGERS)  # those in which each element stands alone
HOST_ONLY = ("float64", "complex64", "complex128", "int64", "uint64", "float8_e8m0fnu")


@functools.cache
def numpy_dtype(dtype: str) -> np.dtype[Any]:
    return np.dtype(getattr(ml_dtypes, dtype, dtype))


def is_float(dtype: str) -> bool:
    return dtype.startswith(("float", "bfloat"))


def is_integer(dtype: str) -> bool:
    return dtype.startswith(("int", "uint"))


def is_unsigned(dtype: str) -> bool:
    return dtype.startswith("uint")


def is_complex(dtype: str) -> bool:
    return dtype.startswith("complex")


@functools.cache
def bit_width(dtype: str) -> int:
    if is_integer(dtype):
        return int(ml_dtypes.iinfo(numpy_dtype(dtype)).bits)
    if is_float(dtype):
        return int(ml_dtypes.finfo(numpy_dtype(dtype)).bits)
    return 1 if dtype == "bool" else numpy_dtype(dtype).itemsize * 8


@functools.cache
def integer_range(dtype: str) -> tuple[int, int]:
    if dtype == "bool":
        return 0, 1
    info = ml_dtypes.iinfo(numpy_dtype(dtype))
    return int(info.min), int(info.max)


def storage(dtype: str) -> str:
    """The device format that holds every value of `dtype` exactly.

    Booleans are 0 and 1. Narrow integers are extended, and uint32 keeps its bits, so that one set of integer
    kernels serves all. A 64-bit integer reaches the device only where the compiler knows that it fits.
    """
    if dtype in ("bool", "bfloat16"):
        return "bfloat16"
    return "int32" if is_integer(dtype) else "float32"


def carrier(device_format: str) -> np.dtype[Any]:
    """The NumPy type in which a device takes and gives the values of one of its formats."""
    return np.dtype(np.float32 if is_float(device_format) else device_format)


def is_numpys_own(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__module__ == "numpy"


def cast(array: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    """`astype`, also between two of ml_dtypes' own types, and quiet about NaN."""
    if array.dtype == dtype:
        return array
    if not is_numpys_own(array.dtype) and not is_numpys_own(dtype):
        array = array.astype(np.float32)
    with np.errstate(all="ignore"):
        return array.astype(dtype, copy=False)
