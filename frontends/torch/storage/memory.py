"""What a tensor of the device `tt` holds.

PyTorch keeps the shape and the strides, and a storage whose address points nowhere. The values of that storage are one
immutable buffer, which a write replaces. They go to the device when a program first needs them.
"""

import threading
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ttc.frontends.torch import arrays
from ttc.frontends.torch.storage import NAME
from ttc.frontends.torch.storage.layouts import Layout
from ttc.runtime.buffer import Buffer

METADATA = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)  # the CPU's kernels for views touch no values
MOST_READ_FOR_BOUNDS = 1 << 10  # elements; a larger tensor of integers is taken to use all of its type
_ALIGNMENT = 512


class _Addresses:
    """Libraries tell tied weights by their addresses, so each storage gets its own. No process can map these."""

    next, lock = 1 << 62, threading.Lock()

    @classmethod
    def take(cls, nbytes: int) -> int:
        with cls.lock:
            cls.next += (nbytes // _ALIGNMENT + 1) * _ALIGNMENT
            return cls.next - (nbytes // _ALIGNMENT + 1) * _ALIGNMENT


class Memory:
    """`buffer` holds the tensor that has `layout` and fills the storage. int64 may lie there in 32 bits."""

    def __init__(self, nbytes: int, dtype: torch.dtype) -> None:
        self.nbytes = nbytes
        self.fill(Layout((nbytes // dtype.itemsize,), (1,), 0, dtype), np.zeros((), arrays.numpy_dtype(dtype)))

    def fill(self, layout: Layout, values: np.ndarray) -> None:
        whole = values if values.shape == layout.shape else np.broadcast_to(values, layout.shape)
        self.hold(layout, Buffer.from_host(whole), is_from_host=True)

    def hold(self, layout: Layout, buffer: Buffer, *, is_from_host: bool = False) -> None:
        self.layout, self.buffer, self.is_from_host = layout, buffer, is_from_host
        self._magnitude: int | None = None

    def share(self, layout: Layout, other: "Memory") -> None:
        other.buffer.shares_storage = True
        self.hold(layout, other.buffer, is_from_host=other.is_from_host)

    def values(self) -> Tensor:
        """On the CPU, in the storage's own order. They may be the buffer's, so nobody may write to them."""
        values, (shape, strides, _, dtype) = arrays.from_numpy(self.buffer.numpy()), self.layout
        is_laid_out = values.dtype == dtype and self.layout.order == Layout.of(values).order
        return values if is_laid_out else torch.empty_strided(shape, strides, dtype=dtype).copy_(values)

    def buffer_as(self, dtype: torch.dtype) -> Buffer:
        """In the type that a program takes, which holds all of its values."""
        if self.buffer.spec.dtype == arrays.name_of(dtype):
            return self.buffer
        converted = Buffer.from_host(self.buffer.numpy().astype(arrays.numpy_dtype(dtype)))
        if arrays.is_integer(dtype):
            self.buffer = converted
        return converted

    @property
    def magnitude(self) -> int:
        """A bound on the absolute values of integers, or else 0."""
        if not arrays.is_integer(self.layout.dtype) or not self.nbytes:
            return 0
        if not self.is_from_host and self.layout.size > MOST_READ_FOR_BOUNDS and self.buffer.dtype != "int64":
            return int(np.iinfo(self.buffer.dtype).max)
        if self._magnitude is None:
            self._magnitude = _magnitude_of(self.buffer.numpy())
        return self._magnitude

    def copied_storage(self, memo: Any) -> torch.UntypedStorage:
        storage = new_storage(self.nbytes, self.layout.dtype)
        vars(storage)["memory"].share(self.layout, self)
        return storage


def _magnitude_of(values: np.ndarray) -> int:
    return abs(values.item()) if values.size == 1 else max(-int(values.min()), int(values.max()))


def is_on_device(x: object) -> bool:
    return isinstance(x, Tensor) and not x.is_cpu and x.device.type == NAME


def memory_of(tensor: Tensor) -> Memory:
    memory: Memory = tensor.untyped_storage().memory  # type: ignore[attr-defined]
    return memory


def new_storage(nbytes: int, dtype: torch.dtype) -> torch.UntypedStorage:
    storage: Any = torch._C._construct_storage_from_data_pointer(_Addresses.take(nbytes), torch.device(NAME, 0), nbytes)
    memory = Memory(nbytes, dtype)
    vars(storage).update(memory=memory, __deepcopy__=memory.copied_storage)
    return storage  # type: ignore[no-any-return]


def point_at(tensor: Tensor, storage: torch.UntypedStorage, layout: Layout) -> Tensor:
    place = storage, layout.offset, layout.shape, layout.strides
    torch.ops.aten.set_.source_Storage_storage_offset.redispatch(METADATA, tensor, *place)
    return tensor


def tensor_at(storage: torch.UntypedStorage, layout: Layout) -> Tensor:
    return point_at(torch._C._acc.create_empty_tensor((0,), layout.dtype), storage, layout)


def empty_like(meta: Tensor) -> Tensor:
    return tensor_at(new_storage(meta.untyped_storage().nbytes(), meta.dtype), Layout.of(meta))


def holding(buffer: Buffer, like: Tensor, *, is_from_host: bool = False) -> Tensor:
    """A new tensor with the type of `like`, and its order of dimensions."""
    tensor = empty_like(arrays.dense_like(like, "meta"))
    memory_of(tensor).hold(Layout.of(tensor), buffer, is_from_host=is_from_host)
    return tensor


def to_device(values: Tensor) -> Tensor:
    """Takes a tensor of the CPU that nobody else holds."""
    return holding(Buffer.from_host(arrays.to_numpy(values.contiguous())), values, is_from_host=True)


def on_host(tensor: Tensor) -> Tensor:
    """The values of any tensor on the CPU, to be read alone."""
    if not is_on_device(tensor):
        return tensor
    if not tensor.numel():
        return torch.empty(tensor.shape, dtype=tensor.dtype)
    values = Layout.of(tensor).on(memory_of(tensor).values().untyped_storage())
    torch._C._set_conj(values, tensor.is_conj())
    torch._C._set_neg(values, tensor.is_neg())
    return values


def base_of(tensor: Tensor) -> Tensor:
    """The tensor that a program takes for this one, which is a view of it."""
    memory, layout = memory_of(tensor), Layout.of(tensor)
    if layout == memory.layout:
        return tensor
    if layout.dtype != memory.layout.dtype:  # as after `torch.load`, which gives bytes
        flat = Layout((memory.nbytes // layout.dtype.itemsize,), (1,), 0, layout.dtype)
        wanted = layout if layout.fills(memory.nbytes) else flat
        memory.fill(wanted, arrays.to_numpy(wanted.on(memory.values().untyped_storage())))
    return tensor_at(tensor.untyped_storage(), memory.layout)
