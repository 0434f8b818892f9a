"""The device's copies of the user's tensors, kept from call to call while the tensors do not change."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import torch
from torch.utils.weak import WeakIdKeyDictionary

from ttc.frontends.torch import arrays
from ttc.frontends.torch.storage.memory import Memory, memory_of
from ttc.runtime.buffer import Buffer

_WORD = 8  # bytes


@dataclass(frozen=True)
class _Mirror:
    buffer: Buffer
    snapshot: torch.Tensor  # the values that the buffer was made from, which nobody changes
    version: int | None


# Mirrors are kept by storage, then by view of it; an entry goes when its storage does.
_weights = WeakIdKeyDictionary()  # of parameters and of tensors that programs update, for all graphs


class Mirrors:
    """One graph's. It keeps other inputs until its next call only, so that a data set does not fill the device."""

    def __init__(self, *, compare_values: bool) -> None:
        self._compare_values = compare_values
        self._recent = WeakIdKeyDictionary()

    def buffers(
        self, tensors: Sequence[torch.Tensor], held: Sequence[Memory | None], dtypes: Sequence[torch.dtype]
    ) -> list[Buffer]:
        """The present values of one call's inputs, in these types. `held` is the memory of each that lies on `tt`."""
        earlier, self._recent = self._recent, WeakIdKeyDictionary()
        return [
            own.buffer_as(dtype) if own else self._buffer(x, dtype, earlier)
            for x, own, dtype in zip(tensors, held, dtypes)
        ]

    def _buffer(self, tensor: torch.Tensor, dtype: torch.dtype, earlier: WeakIdKeyDictionary) -> Buffer:
        storage, key = tensor.untyped_storage(), _key(tensor, dtype)
        is_weight = isinstance(tensor, torch.nn.Parameter) or storage in _weights
        mirror = (_weights if is_weight else earlier).get(storage, {}).pop(key, None)
        if not mirror or not self._is_current(mirror, tensor, is_weight):
            snapshot = tensor.detach().clone(memory_format=torch.contiguous_format)
            mirror = _Mirror(Buffer.from_host(arrays.to_numpy(snapshot.to(dtype))), snapshot, _version(tensor))
        (_weights if is_weight else self._recent).setdefault(storage, {})[key] = mirror
        return mirror.buffer

    def update(self, tensor: torch.Tensor, buffer: Buffer) -> None:
        """Write a program's result into the tensor. It stays on the device for the next call."""
        if not tensor.is_cpu:
            (held := memory_of(tensor)).hold(held.layout, buffer)
            return
        values, storage = arrays.from_numpy(buffer.numpy()), tensor.untyped_storage()
        tensor.data.copy_(values)  # PyTorch has counted this change already
        self._recent.pop(storage, None)
        _weights[storage] = {_key(tensor, values.dtype): _Mirror(buffer, values.to(tensor.dtype), _version(tensor))}

    def _is_current(self, mirror: _Mirror, tensor: torch.Tensor, is_weight: bool) -> bool:
        """PyTorch does not count changes through `.data` or NumPy, so only the values can tell for certain."""
        if is_weight and not self._compare_values and mirror.version is not None:
            return mirror.version == _version(tensor)
        now, then = arrays.bits(tensor), arrays.bits(mirror.snapshot)
        if now.is_contiguous() and now.nbytes and all(_is_whole_words(x) for x in (now, then)):
            now, then = (x.view(-1).view(torch.int64) for x in (now, then))
        return torch.equal(now, then)


def _is_whole_words(tensor: torch.Tensor) -> bool:
    return tensor.numel() > 1 and tensor.nbytes % _WORD == tensor.storage_offset() * tensor.itemsize % _WORD == 0


def _key(tensor: torch.Tensor, dtype: torch.dtype) -> Hashable:
    return tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype, dtype


def _version(tensor: torch.Tensor) -> int | None:
    return None if tensor.is_inference() else tensor._version
