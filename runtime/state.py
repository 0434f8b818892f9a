"""The state of a program, which its entries keep on the device from call to call."""

import threading
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ttc.hardware.errors import InputError, choices
from ttc.hardware.mesh import Sharding
from ttc.hardware.packing import unpack
from ttc.runtime import parts
from ttc.runtime.arrays import DeviceArray
from ttc.runtime.buffer import Buffer
from ttc.runtime.bundle import StateSpec
from ttc.runtime.conversion import as_input
from ttc.runtime.devices.device import zeros


class NoSuchState(InputError, KeyError):
    """Also what a mapping raises."""


class State(Mapping[str, np.ndarray]):
    """`state[name]` reads a copy of the values, and `state[name] = array` sets them."""

    def __init__(self, described: Mapping[str, StateSpec]) -> None:
        self._described = described
        self._buffers: dict[str, Buffer | None] = {}  # absent before its first use, and None once it is lost
        self.lock = threading.RLock()  # held for the whole of a call

    def __iter__(self) -> Iterator[str]:
        return iter(self._described)

    def __len__(self) -> int:
        return len(self._described)

    def __contains__(self, name: object) -> bool:
        return name in self._described

    def __getitem__(self, name: str) -> np.ndarray:
        with self.lock:
            return np.array(self.buffer(self._known(name)).numpy())

    def __setitem__(self, name: str, values: Any) -> None:
        spec = self._described[self._known(name)].spec
        if isinstance(values, DeviceArray) and values.spec == spec:
            buffer = values.buffer
            buffer.shares_storage = True
        else:
            buffer = Buffer.from_host(as_input(np.array(values), spec, f"the state '{name}'"))
        self.replace({name: buffer})

    def reset(self, *names: str) -> None:
        """Gives these their first values again; without names, all."""
        with self.lock:
            for name in list(map(self._known, names or self)):
                self._buffers.pop(name, None)

    def buffer(self, name: str, sharding: Sharding | None = None) -> Buffer:
        """`sharding` is how the caller will split it, so that zeros can be split at no cost."""
        if name not in self._buffers:
            self._buffers[name] = _first(self._described[name], sharding)
        if (buffer := self._buffers[name]) is None:
            raise InputError(f"the state '{name}' was lost in a call that failed", remedy="Reset it, or set it.")
        return buffer

    def replace(self, buffers: Mapping[str, Buffer | None]) -> None:
        with self.lock:
            self._buffers.update(buffers)

    def _known(self, name: str) -> str:
        if name not in self._described:
            remedy = choices(str(name), self._described) if self._described else ""
            raise NoSuchState(f"the program has no state '{name}'", remedy=remedy)
        return name


def _first(described: StateSpec, sharding: Sharding | None) -> Buffer:
    spec, initial = described
    if initial:
        return Buffer.from_host(unpack(initial.read(0), spec))
    if not sharding:
        return Buffer.from_host(zeros(spec))
    stack = spec._replace(shape=(len(sharding.blocks), *sharding.part_shape(spec.shape)))
    return parts.Whole(Buffer.from_host(zeros(stack)), sharding)
