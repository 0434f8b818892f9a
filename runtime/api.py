"""A compiled program for Python callers."""

import os
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, BinaryIO

import numpy as np

from ttc.hardware.errors import InputError
from ttc.hardware.program import Program
from ttc.runtime import binary
from ttc.runtime.arrays import as_card, is_ttnn_object
from ttc.runtime.bundle import Bundle
from ttc.runtime.devices import use_ttnn_device
from ttc.runtime.entry import Entry
from ttc.runtime.files import write_atomically
from ttc.runtime.report import binary_report
from ttc.runtime.state import State
from ttc.runtime.storing import with_stored_weights


class CompiledProgram:
    """Named `entries` that share weights and `state`, and attached `files`. A call goes to the entry for its shapes."""

    def __init__(self, program: Program | Bundle, device: str | None = None) -> None:
        self._bundle = bundle = Bundle.of(program)
        self.state, self.files = State(bundle.state), MappingProxyType(bundle.files)
        self.entries = MappingProxyType({name: self._entry(name, device) for name in bundle.entries})

    def _entry(self, name: str, device: str | None) -> Entry:
        return Entry(self._bundle, name, self.state, device)

    @property
    def _program(self) -> Program:
        return self._bundle.entries[self._bundle.chosen(None)]

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        return self._entry_for(inputs, named)(*inputs, **named)

    def on_device(self, /, *inputs: Any, **named: Any) -> Any:
        """Gives `DeviceArray`s, and reads nothing back."""
        return self._entry_for(inputs, named).on_device(*inputs, **named)

    def entry(self, name: str | None = None) -> Entry:
        """Only a program with one entry needs no name."""
        return self.entries[self._bundle.chosen(name)]

    def save(self, path: str | os.PathLike[str]) -> None:
        """With the first values of the state, whatever it holds now."""
        with write_atomically(path) as stream:
            self.write(stream)

    def write(self, stream: BinaryIO) -> None:
        binary.write(with_stored_weights(self._bundle, {}), stream)

    def report(self, entry: str | None = None) -> dict[str, Any]:
        """What `ttc inspect --json` prints."""
        return binary_report(self._bundle) if entry is None else self.entry(entry).report()

    def ttnn_device(self) -> Any:
        """The `ttnn.MeshDevice` that the program runs on, for the caller's own tensors."""
        return as_card(next(iter(self.entries.values())).executable.device).mesh_device()

    def _entry_for(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> Entry:
        if len(self.entries) == 1:
            return self.entry()
        fits = {entry: fit for entry in self.entries.values() if (fit := _fit(entry, inputs, named)) is not None}
        best = [entry for entry, fit in fits.items() if fit == max(fits.values())]
        if len(best) == 1:
            return best[0]
        listed = "".join(f"\n    {x.name}({', '.join(map(str, x.inputs))})" for x in best or self.entries.values())
        if best:
            raise InputError(f"several entries take these inputs:{listed}", remedy="Call `program.entries[name]`.")
        raise InputError(f"no entry takes inputs of these shapes. There are:{listed}")


def _fit(entry: Entry, inputs: Sequence[Any], named: Mapping[str, Any]) -> int | None:
    """How many of the inputs have the entry's own types, if all have its shapes."""
    try:
        given = entry.flattened(inputs, named)
    except InputError:
        return None
    for value, whole, (_, part) in zip(given, entry.inputs, entry.outline.main.arguments):
        if tuple(np.shape(value)) != (part if is_ttnn_object(value) else whole).shape:
            return None
    return sum(str(getattr(value, "dtype", "")) == spec.dtype for value, spec in zip(given, entry.inputs))


def load(path: str | os.PathLike[str], device: Any = None) -> CompiledProgram:
    """Open a .ttnn file. `device` is "sim", "mock" or "ttnn"; by default TTC_DEVICE, else a card, else "sim".

    It may also be a `ttnn.MeshDevice` that the caller has opened.
    """
    bundle = binary.load_bundle(path)
    if is_ttnn_object(device):
        use_ttnn_device(device, next(iter(bundle.entries.values())))
        device = "ttnn"
    return CompiledProgram(bundle, device)
