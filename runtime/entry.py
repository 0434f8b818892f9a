"""One entry of a program, as Python calls it."""

import functools
import weakref
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ttc.hardware.errors import InputError
from ttc.hardware.tensors import TensorSpec
from ttc.runtime import parts
from ttc.runtime.arrays import DeviceArray, borrowed, is_ttnn_object
from ttc.runtime.buffer import Buffer
from ttc.runtime.bundle import Bundle, Wiring
from ttc.runtime.conversion import as_array, as_input, same_bits
from ttc.runtime.devices import device_for
from ttc.runtime.executor import Executable
from ttc.runtime.naming import in_order, input_label
from ttc.runtime.report import entry_report
from ttc.runtime.state import State


class _Kept(NamedTuple):
    source: weakref.ref[Any]
    snapshot: np.ndarray | None  # of a NumPy array; a JAX array cannot change
    buffer: Buffer


class Entry:
    """Call it on arrays, in turn or by name. It gives one NumPy array, or a tuple where there are several results."""

    def __init__(self, bundle: Bundle, name: str, state: State, device: str | None) -> None:
        self.name, self._bundle, self.state, self._device = name, bundle, state, device
        self.program = bundle.entries[name]
        self._wiring = Wiring(self.program, bundle.state)
        self.outline = self._wiring.outline()
        self._kept: dict[int, _Kept] = {}

    @property
    def inputs(self) -> list[TensorSpec]:
        return self.outline.inputs

    @property
    def outputs(self) -> list[TensorSpec]:
        return self.outline.outputs

    @property
    def input_names(self) -> tuple[str, ...]:
        return self.outline.input_names

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        results = self._run(self.flattened(inputs, named), results_last=bool(self._wiring.written))
        return self.returned([np.array(result.numpy()) for result in results])

    def on_device(self, /, *inputs: Any, **named: Any) -> Any:
        """Gives `DeviceArray`s, and reads nothing back."""
        results = self._run(self.flattened(inputs, named), results_last=True)
        return self.returned([DeviceArray.of(result, self.executable.device) for result in results])

    def report(self) -> dict[str, Any]:
        """What `ttc inspect --json --entry NAME` prints."""
        return entry_report(self._bundle, self.name)

    def flattened(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        """One value for each of `self.inputs`."""
        return in_order(self.outline, inputs, named)

    def returned(self, results: Sequence[Any]) -> Any:
        return results[0] if len(results) == 1 else tuple(results)

    @functools.cached_property
    def executable(self) -> Executable:
        return Executable(self.program, device_for(self.program, self._device))

    def with_state(self, given: Sequence[Buffer]) -> list[Buffer]:
        """The arguments of `executable`."""
        cuts = self.program.input_shardings
        state = {name: self.state.buffer(name, cuts[at] if cuts else None) for at, name in self._wiring.read.items()}
        return self._wiring.arguments(given, state)

    def run(self, given: Sequence[Buffer], donate: Collection[int]) -> list[Buffer]:
        """Updates the state. The caller must not use the buffers at the positions in `donate` again."""
        wiring, executable = self._wiring, self.executable
        with self.state.lock:
            arguments = self.with_state(given)
            try:
                results = executable(arguments, [*wiring.written, *(wiring.given[at] for at in donate)])
            except BaseException:
                self.state.replace({wiring.read[at]: None for at in wiring.written if arguments[at].is_spent})
                raise
            self.state.replace(wiring.updates(results))
        return results[: wiring.result_count]

    def _run(self, inputs: Sequence[Any], *, results_last: bool) -> list[Buffer]:
        """A result may share an input's host memory, so one that outlasts the call needs that input copied."""
        given = [self._buffer(index, value, results_last) for index, value in enumerate(inputs)]
        taken = [at for at in self.outline.donated if isinstance(inputs[at], DeviceArray) or is_ttnn_object(inputs[at])]
        try:
            return self.run(given, taken)
        finally:  # a program that fails may already have overwritten them
            for array in (inputs[at] for at in taken if isinstance(inputs[at], DeviceArray)):
                array.delete()

    def _buffer(self, index: int, value: Any, must_copy: bool) -> Buffer:
        outline, label = self.outline, input_label(self.outline, index)
        if isinstance(value, DeviceArray):
            if value.spec != outline.inputs[index]:
                raise InputError(f"{label} must be {outline.inputs[index]}, but is a device array of {value.spec}")
            return value.buffer
        if is_ttnn_object(value):
            buffer = borrowed(value, self.executable.device, outline.main.arguments[index].spec, label)
            return parts.Whole(buffer, outline.input_shardings[index]) if outline.input_shardings else buffer
        return self._from_host(index, value, label, must_copy)

    def _from_host(self, index: int, value: Any, label: str, must_copy: bool) -> Buffer:
        """An array that is not meant to change keeps its buffer, and so its prepared weights, while it does not."""
        array, kept = as_array(value), self._kept.pop(index, None)
        is_frozen = isinstance(value, np.ndarray) and not value.flags.writeable
        if kept and kept.source() is value and (kept.snapshot is None or same_bits(array, kept.snapshot)):
            self._kept[index] = kept
            return kept.buffer
        is_jax = type(value).__module__.startswith("jax")
        if is_frozen or (must_copy and not is_jax):  # a frozen one can be thawed, or written through an older view
            array = array.copy()
        buffer = Buffer.from_host(as_input(array, self.inputs[index], label))
        if is_frozen or is_jax:
            self._kept[index] = _Kept(weakref.ref(value), array if is_frozen else None, buffer)
        return buffer
