"""A compiled program for Python callers."""

import os
import weakref
from typing import Any

import numpy as np

from ttc.runtime import binary, dtypes
from ttc.runtime.buffer import Buffer
from ttc.runtime.devices import device_for
from ttc.runtime.errors import InputError
from ttc.runtime.executor import Executable, check_input_count
from ttc.runtime.hardware.tensors import TensorSpec
from ttc.runtime.naming import in_order, input_label
from ttc.runtime.program import Program
from ttc.runtime.report import report


def as_input(array: np.ndarray, wanted: TensorSpec, label: str) -> np.ndarray:
    """The array in the program's type. Floats are rounded; anything else must convert without loss."""
    dtype = dtypes.numpy_dtype(wanted.dtype)
    if array.dtype.name.startswith("void") and array.dtype.names is None and array.itemsize == dtype.itemsize:
        array = array.view(dtype)  # np.save writes bfloat16 and its like as raw bytes
    given = TensorSpec(array.shape, array.dtype.name)
    if given.shape != wanted.shape:
        raise InputError(f"{label} must be {wanted}, but is {given}")
    if given.dtype == wanted.dtype:
        return dtypes.cast(array, dtype)
    is_real = dtypes.is_float(given.dtype) or dtypes.is_integer(given.dtype) or given.dtype == "bool"
    if is_real or (dtypes.is_complex(given.dtype) and dtypes.is_complex(wanted.dtype)):
        converted = dtypes.cast(array, dtype)
        if dtypes.is_float(wanted.dtype) or dtypes.is_complex(wanted.dtype) or np.array_equal(converted, array):
            return converted
    raise InputError(f"{label} must be {wanted}, but is {given}, with values that {wanted.dtype} cannot hold")


class CompiledProgram:
    """Call it on arrays, in turn or by name. It gives one NumPy array, or a tuple where there are several results."""

    def __init__(self, program: Program, device: str | None = None) -> None:
        self._program, self._device = program, device
        self._executable: Executable | None = None
        self._kept: dict[int, tuple[weakref.ref[Any], Buffer]] = {}

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        results = self._run(in_order(self._program, inputs, named))
        return results[0] if len(results) == 1 else tuple(results)

    def save(self, path: str | os.PathLike[str]) -> None:
        binary.save(self._program, path)

    def report(self) -> dict[str, Any]:
        """What `ttc inspect --json` prints."""
        return report(self._program)

    def _run(self, inputs: Any) -> list[np.ndarray]:
        check_input_count(self._program, len(inputs))
        buffers = [self._buffer(index, value) for index, value in enumerate(inputs)]
        if self._executable is None:
            self._executable = Executable(self._program, device_for(self._program, self._device))
        return [np.array(result.numpy()) for result in self._executable(buffers)]

    def _buffer(self, index: int, value: Any) -> Buffer:
        """An array that cannot change keeps its buffer, and so its prepared weights, from call to call."""
        array = np.asarray(value)
        if (kept := self._kept.get(index)) and kept[0]() is value and _is_immutable(value):
            return kept[1]
        buffer = Buffer.from_host(as_input(array, self._program.inputs[index], input_label(self._program, index)))
        self._kept.pop(index, None)
        if _is_immutable(value):
            self._kept[index] = weakref.ref(value), buffer
        return buffer


def _is_immutable(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return not value.flags.writeable and value.base is None
    return type(value).__module__.startswith("jax")


def load(path: str | os.PathLike[str], device: str | None = None) -> CompiledProgram:
    """Open a .ttnn file. `device` is "sim", "mock" or "ttnn"; by default TTC_DEVICE, else a card, else "sim"."""
    return CompiledProgram(binary.load(path), device)
