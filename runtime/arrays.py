"""`ttc.DeviceArray`."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ttc.hardware import dtypes
from ttc.hardware.errors import InputError
from ttc.hardware.tensors import DRAM, Shape, TensorSpec
from ttc.runtime import parts
from ttc.runtime.buffer import Buffer, Form
from ttc.runtime.devices.device import Device, on_chips

if TYPE_CHECKING:
    from ttc.runtime.devices.ttnn.card import CardDevice


class DeviceArray:
    """An array that stays on the device between calls, and cannot change. A call that it is donated to deletes it.

    One that is made from host values copies them, and goes to the device when a program first needs it.
    """

    def __init__(self, values: Any) -> None:
        self._hold(Buffer.from_host(np.array(values)), None)

    @classmethod
    def of(cls, buffer: Buffer, device: Device) -> Self:
        self = cls.__new__(cls)
        self._hold(buffer, device)
        return self

    def _hold(self, buffer: Buffer, device: Device | None) -> None:
        self._buffer: Buffer | None = buffer
        self.spec, self._device = buffer.spec, device

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtypes.numpy_dtype(self.spec.dtype)

    @property
    def is_deleted(self) -> bool:
        return self._buffer is None

    @property
    def buffer(self) -> Buffer:
        if self._buffer is None:
            raise InputError(f"this {self.spec} array was donated or deleted", remedy="Use the call's result instead.")
        return self._buffer

    def delete(self) -> None:
        self._buffer = None

    def numpy(self) -> np.ndarray:
        """A copy of the values."""
        return np.array(self.buffer.numpy())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a device array cannot be read without a copy")
        return np.asarray(self.numpy(), dtype)

    def to_ttnn(self) -> Any:
        """The `ttnn.Tensor` that holds a result, with each chip's part on a mesh. Do not write to it."""
        buffer, card = self.buffer, as_card(self._device)
        buffer = buffer.stack if isinstance(buffer, parts.Whole) else buffer
        shape = buffer.shape[1:] if card.mesh.size > 1 else buffer.shape
        if buffer.dtype in dtypes.HOST_ONLY:
            raise InputError(f"ttnn has no tensors of {buffer.dtype}", remedy="Use `numpy()`.")
        with card.lock:
            lying = (form for form in buffer.forms_on(card) if not form.arrangement and form.spec.shape == shape)
            form = next(lying, Form(TensorSpec(shape, dtypes.storage(buffer.dtype), "tile", DRAM)))
            buffer.shares_storage = True
            return buffer.on(card, form).get()

    def __repr__(self) -> str:
        return f"DeviceArray({self.spec}{', deleted' * self.is_deleted})"


def is_ttnn_object(value: Any) -> bool:
    return type(value).__module__.partition(".")[0] == "ttnn"


def as_card(device: Device | None) -> "CardDevice":
    from ttc.runtime.devices.ttnn.card import CardDevice

    if not isinstance(device, CardDevice):
        where = f"this is on the {device.name} device" if device else "this array is no result of a program"
        raise InputError(f"only the device `ttnn` has ttnn's own objects, and {where}")
    return device


def borrowed(tensor: Any, device: Device, part: TensorSpec, label: str) -> Buffer:
    """A caller's `ttnn.Tensor` as one input, where it lies; on a mesh, as a stack."""
    card = as_card(device)
    spec, handle = card.adopt(tensor, label)
    is_alike = spec.dtype == dtypes.storage(part.dtype) or (dtypes.is_float(spec.dtype) and dtypes.is_float(part.dtype))
    if spec.shape != part.shape or not is_alike:
        wanted = part._replace(dtype=dtypes.storage(part.dtype))
        raise InputError(f"{label} must be a tensor of {wanted}{' on each chip' * (card.mesh.size > 1)}, but is {spec}")
    return Buffer.from_device(on_chips(card, part), card, Form(spec), handle)
