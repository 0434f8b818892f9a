"""A compiled program for Python callers."""

import os
import weakref
from typing import Any, NamedTuple

import numpy as np

from ttc.hardware.program import Program
from ttc.runtime import binary
from ttc.runtime.buffer import Buffer
from ttc.runtime.conversion import as_input
from ttc.runtime.devices import device_for
from ttc.runtime.executor import Executable, check_input_count
from ttc.runtime.naming import in_order, input_label
from ttc.runtime.report import report

_WORD = 8  # bytes


class _Kept(NamedTuple):
    source: weakref.ref[Any]
    snapshot: np.ndarray | None  # of a NumPy array; a JAX array cannot change
    buffer: Buffer


class CompiledProgram:
    """Call it on arrays, in turn or by name. It gives one NumPy array, or a tuple where there are several results."""

    def __init__(self, program: Program, device: str | None = None) -> None:
        self._program, self._device = program, device
        self._executable: Executable | None = None
        self._kept: dict[int, _Kept] = {}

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
        """An array that is not meant to change keeps its buffer, and so its prepared weights, while it does not."""
        array, kept = np.asarray(value), self._kept.pop(index, None)
        is_frozen = isinstance(value, np.ndarray) and not value.flags.writeable
        if kept and kept.source() is value and (kept.snapshot is None or _same_bits(array, kept.snapshot)):
            self._kept[index] = kept
            return kept.buffer
        if is_frozen:  # it can be thawed, or written through a view that was made before
            array = array.copy()
        buffer = Buffer.from_host(as_input(array, self._program.inputs[index], input_label(self._program, index)))
        if is_frozen or type(value).__module__.startswith("jax"):
            self._kept[index] = _Kept(weakref.ref(value), array if is_frozen else None, buffer)
        return buffer


def _same_bits(a: np.ndarray, b: np.ndarray) -> bool:
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    words = np.uint8 if a.nbytes % _WORD else np.uint64
    return np.array_equal(a.ravel().view(words), b.ravel().view(words))


def load(path: str | os.PathLike[str], device: str | None = None) -> CompiledProgram:
    """Open a .ttnn file. `device` is "sim", "mock" or "ttnn"; by default TTC_DEVICE, else a card, else "sim"."""
    return CompiledProgram(binary.load(path), device)
