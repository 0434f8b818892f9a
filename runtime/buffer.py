"""An immutable array that callers hold between programs, with the forms it has taken on a device."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ttc.hardware import dtypes
from ttc.hardware.arrangement import Arrangement
from ttc.hardware.program import Weight
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import TILE_BYTES, Shape, TensorSpec, ceil_div
from ttc.runtime.counting import note
from ttc.runtime.devices.device import Device, Handle, on_chips, unpacked, zeros


class Form(NamedTuple):
    """How an array lies on a device; on a mesh, each chip's part."""

    spec: TensorSpec
    arrangement: Arrangement | None = None


def _moved_bytes(device: Device, spec: TensorSpec) -> int:
    return ceil_div(spec.size * device.mesh.size * TILE_BYTES[spec.dtype], TILE**2)


def _each_part(device: Device, change: Callable[[np.ndarray], np.ndarray], array: np.ndarray) -> np.ndarray:
    """Equal parts stay one."""
    if device.mesh.size == 1:
        return change(array)
    if array.strides[0]:
        return np.stack([change(array[position, ...]) for position in range(len(array))])
    part = change(array[0, ...])
    return np.broadcast_to(part, (len(array), *part.shape))


def upload(device: Device, array: np.ndarray, form: Form) -> Handle:
    """Host values of any element type to a device tensor."""
    (spec, arrangement), carrier = form, dtypes.carrier(form.spec.dtype)
    note("bytes_to_device", _moved_bytes(device, spec))
    if not device.has_values:
        return device.upload(zeros(on_chips(device, TensorSpec(spec.shape, carrier.name))), spec)

    def formed(part: np.ndarray) -> np.ndarray:
        part = dtypes.cast(part, carrier)
        return arrangement.apply(part, spec.shape) if arrangement else part.reshape(spec.shape)

    return device.upload(_each_part(device, formed, array), spec)


def upload_weight(device: Device, weight: Weight, spec: TensorSpec) -> Handle:
    if not device.has_values:
        return upload(device, zeros(spec), Form(spec))
    note("bytes_to_device", _moved_bytes(device, spec))
    return device.upload_packed(weight, spec)


def download(device: Device, handle: Handle, form: Form, spec: TensorSpec) -> np.ndarray:
    """A device tensor as host values of `spec`."""
    note("bytes_from_device", _moved_bytes(device, form.spec))
    array = device.download(handle)
    if form.arrangement:
        array = _each_part(device, form.arrangement.undo, array)
    return dtypes.cast(array, dtypes.numpy_dtype(spec.dtype)).reshape(spec.shape)


@dataclass(eq=False)
class _Prepared:
    """Held by every buffer that it was made from. The first of them to go empties it, and so does its last user."""

    handle: Handle | None
    users: int = 0


class Buffer:
    def __init__(self, spec: TensorSpec) -> None:
        self.spec = spec
        self.shares_storage = False  # with another buffer or a cached weight: a program must not overwrite it
        self._host: np.ndarray | None = None
        self._forms: dict[tuple[Device, Form], Handle] = {}
        self._prepared: dict[Hashable, _Prepared] = {}
        self._identity = object()

    @classmethod
    def from_host(cls, array: np.ndarray) -> Buffer:
        """Keeps `array` without a copy, so nobody may change it. It goes to a device when a program needs it."""
        self = cls(TensorSpec(array.shape, array.dtype.name))
        self._host = array
        return self

    @classmethod
    def from_device(cls, spec: TensorSpec, device: Device, form: Form, handle: Handle) -> Buffer:
        self = cls(spec)
        self._forms[device, form] = handle
        return self

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def dtype(self) -> str:
        return self.spec.dtype

    @property
    def is_spent(self) -> bool:
        """Whether a program has taken over its only copy."""
        return self._host is None and not self._forms

    def forms_on(self, device: Device) -> list[Form]:
        return [form for holder, form in self._forms if holder is device]

    def numpy(self) -> np.ndarray:
        """The values, read back once. Do not write to them."""
        if self._host is None:
            self._host = self._read()
        return self._host

    def _read(self) -> np.ndarray:
        (device, form), handle = next(iter(self._forms.items()))
        with device.lock:
            return download(device, handle, form, self.spec)

    def on(self, device: Device, form: Form) -> Handle:
        """The buffer as a device tensor, which it keeps for later calls."""
        if (handle := self._forms.get((device, form))) is None:
            handle = self._forms[device, form] = upload(device, self.numpy(), form)
        return handle

    def take(self, device: Device, form: Form) -> Handle | None:
        """Gives up its device tensor, if it has one in this form and nobody else holds that."""
        return None if self.shares_storage else self._forms.pop((device, form), None)

    def twin(self) -> Buffer:
        """To donate in its place, so that it keeps its values if the call fails before the device has started."""
        other = Buffer(self.spec)
        other.shares_storage, other._host, other._forms = self.shares_storage, self._host, dict(self._forms)
        return other

    def __del__(self) -> None:
        for entry in self._prepared.values():
            entry.handle = None


class HostWeight(Buffer):
    """A weight of a binary as a host array. Unless it `is_kept`, it stays in its file, and takes no memory."""

    def __init__(self, device: Device, weight: Weight, spec: TensorSpec) -> None:
        super().__init__(on_chips(device, spec))
        self._device, self._weight, self._part, self.is_kept = device, weight, spec, False

    def numpy(self) -> np.ndarray:
        return super().numpy() if self.is_kept else self._read()

    def _read(self) -> np.ndarray:
        return unpacked(self._weight, self._part) if self._device.has_values else zeros(self.spec)


def _prepared(key: Hashable, sources: Sequence[Buffer], make: Callable[[], Handle]) -> _Prepared:
    full_key = (key, *(source._identity for source in sources))
    entry = sources[0]._prepared.get(full_key)
    if entry is None or entry.handle is None:
        entry = _Prepared(make())
        for source in sources:
            source._prepared = {k: kept for k, kept in source._prepared.items() if kept.handle is not None}
            source._prepared[full_key] = entry
    return entry


def kept_with(source: Buffer, key: Hashable, make: Callable[[], Handle]) -> Handle:
    """What `make` gives, which is kept for as long as `source` is."""
    return _prepared(key, [source], make).handle


class Preparation:
    """One program's claim on what is made from weights. Programs with the same key share it, until the last goes."""

    def __init__(self, key: Hashable) -> None:
        self._key, self._used = key, weakref.WeakSet[_Prepared]()
        self._last: tuple[list[object], Callable[[], _Prepared | None]] = [], lambda: None

    def of(self, sources: Sequence[Buffer], make: Callable[[], Handle]) -> Handle:
        identities = [source._identity for source in sources]
        entry = self._last[1]() if identities == self._last[0] else None  # which spares hashing the key in each call
        handle = entry and entry.handle
        while handle is None:  # the garbage collector may take the last other user at any moment
            entry = _prepared(self._key, sources, make)
            if entry not in self._used:
                entry.users += 1
                self._used.add(entry)
            handle, self._last = entry.handle, (identities, weakref.ref(entry))
        return handle

    def __del__(self) -> None:
        for entry in self._used:
            entry.users -= 1
            if not entry.users:
                entry.handle = None
