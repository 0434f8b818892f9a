"""Views as ops that the compiler knows. A program takes a whole storage, and reads or replaces the view within it."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor


class Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    dtype: torch.dtype

    @classmethod
    def of(cls, tensor: Tensor) -> Self:
        return cls(tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()), tensor.dtype)

    def is_of(self, tensor: Tensor) -> bool:
        return self == (tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def order(self) -> list[int]:
        """The dimensions along which it moves in its storage, the one with the longest steps first."""
        moving = (d for d, size in enumerate(self.shape) if size > 1 and self.strides[d])
        return sorted(moving, key=lambda d: -self.strides[d])

    def reaches_all(self, nbytes: int) -> bool:
        """Whether it holds each element of a storage of this size: once, or repeated along whole dimensions."""
        expected = 1
        for d in reversed(self.order):
            if self.strides[d] != expected:
                return False
            expected *= self.shape[d]
        return not self.offset and self.size > 0 and expected * self.dtype.itemsize == nbytes

    def fills(self, nbytes: int) -> bool:
        return self.size * self.dtype.itemsize == nbytes and self.reaches_all(nbytes)

    def on(self, storage: torch.UntypedStorage) -> Tensor:
        """For a storage of the CPU."""
        return torch.empty(0, dtype=self.dtype).set_(storage, self.offset, self.shape, self.strides)


class _Box(NamedTuple):
    """A view as a block of the storage, if that is given this shape."""

    shape: Sequence[int]
    starts: Sequence[int]
    sizes: Sequence[int]


def _box(view: Layout, total: int) -> _Box | None:
    strides, sizes = [total, *(view.strides[d] for d in view.order), 1], [*(view.shape[d] for d in view.order), 1]
    if any(outer % inner for outer, inner in zip(strides, strides[1:])):
        return None
    shape = [outer // inner for outer, inner in zip(strides, strides[1:])]
    starts = [view.offset // stride % size for stride, size in zip(strides[1:], shape)]
    return _Box(shape, starts, sizes) if all(a + b <= n for a, b, n in zip(starts, sizes, shape)) else None


def _memory_order(layout: Layout) -> list[int]:
    return [*layout.order, *(d for d in range(len(layout.shape)) if d not in layout.order)]


def _unpermuted(x: Tensor, layout: Layout) -> Tensor:
    """`x` has the distinct elements of the layout, in the order of memory."""
    order = _memory_order(layout)
    x = x.reshape([layout.shape[d] if d in layout.order else 1 for d in order])
    return x.permute([order.index(d) for d in range(len(order))])


def _flat(base: Tensor) -> Tensor:
    return base.permute(_memory_order(Layout.of(base))).reshape(-1)


def _positions(view: Layout, total: int) -> Tensor:
    return torch.arange(total, dtype=torch.int32).as_strided(view.shape, view.strides, view.offset).contiguous()


def read_view(base: Tensor, view: Layout) -> Tensor:
    if view == Layout.of(base):
        return base
    if not (box := _box(view, base.numel())):
        return _flat(base)[_positions(view, base.numel())]
    x = _flat(base).reshape(box.shape)
    for dimension, (start, size) in enumerate(zip(box.starts, box.sizes)):
        x = x.narrow(dimension, start, size)
    return _unpermuted(x, view).expand(view.shape)


def write_view(base: Tensor, view: Layout, values: Tensor) -> Tensor:
    """A copy of `base` in which the view holds `values`."""
    values = values.to(base.dtype).expand(view.shape)
    if box := _box(view, base.numel()):
        parts = [_flat(base).reshape(box.shape)]
        for dimension, (start, size) in enumerate(zip(box.starts, box.sizes)):
            parts.append(parts[-1].narrow(dimension, start, size))
        flat = values.permute(_memory_order(view)).reshape(box.sizes)
        for dimension, (start, size) in reversed(list(enumerate(zip(box.starts, box.sizes)))):
            flat = torch.slice_scatter(parts[dimension], flat, dimension, start, start + size)
    else:
        flat = _flat(base).index_put((_positions(view, base.numel()),), values)
    return _unpermuted(flat, Layout.of(base))
