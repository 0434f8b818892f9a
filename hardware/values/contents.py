"""What kernels take and give: the values of a tensor, apart from the memory that they occupy."""

from __future__ import annotations

from collections.abc import Callable, Hashable

import numpy as np

from ttc.hardware import dtypes, formats
from ttc.hardware.tensors import UNDEFINED, Shape, TensorSpec
from ttc.hardware.values import quirks
from ttc.hardware.values.arrays import compact, expand


class Contents:
    """Immutable, so `array` may share host memory with a caller's array or with other tensors."""

    __slots__ = ("_derived", "_numbers", "_views", "array", "padding")

    def __init__(self, array: np.ndarray, *, is_flushed: bool = False, padding: float = UNDEFINED) -> None:
        self.array, self.padding = array.view(), padding  # all of the tile padding holds this one value
        self.array.setflags(write=False)
        self._numbers = self.array if is_flushed or array.dtype.kind != "f" else None
        self._derived: dict[Hashable, np.ndarray] = {}
        self._views: dict[Hashable, Contents] = {}

    @classmethod
    def stored(cls, array: np.ndarray, spec: TensorSpec) -> Contents:
        """Values from outside, in the spec's format. The host pads tiles with zeros."""
        return cls(expand(formats.stored(compact(array), spec.dtype), spec.shape), padding=0)

    @classmethod
    def computed(cls, fresh: np.ndarray, spec: TensorSpec) -> Contents:
        """A result of arithmetic, which broadcasts to the spec's shape. It is rounded in place."""
        fresh = np.asarray(fresh, dtypes.carrier(spec.dtype))
        return cls(expand(formats.computed(fresh, spec.dtype), spec.shape), is_flushed=True)

    @classmethod
    def undefined(cls, spec: TensorSpec) -> Contents:
        """Poison, for floats that the chip would make of leftovers."""
        return cls.computed(np.array(UNDEFINED), spec)

    @classmethod
    def moved(cls, array: np.ndarray, spec: TensorSpec, *sources: Contents) -> Contents:
        """The values of `sources` in new places, bit for bit; but block floats get new neighbours, and round again."""
        if spec.dtype in dtypes.BLOCK_FLOATS:
            return cls.stored(array, spec)
        return cls(expand(array, spec.shape), is_flushed=all(source.is_flushed for source in sources))

    @property
    def is_flushed(self) -> bool:
        """Whether the values are known to hold no denormal and no signalling NaN."""
        return self._numbers is self.array

    @property
    def numbers(self) -> np.ndarray:
        """The values as arithmetic reads them."""
        if self._numbers is None:
            distinct = compact(self.array)
            flushed = formats.flushed(distinct)
            self._numbers = self.array if flushed is distinct else expand(flushed, self.array.shape)
        return self._numbers

    def reshaped(self, shape: Shape) -> Contents:
        """The same object for the same shape, so that what is derived from a view is kept too."""
        if shape == self.array.shape:
            return self
        if shape not in self._views:
            self._views[shape] = Contents(self.array.reshape(shape), is_flushed=self.is_flushed, padding=self.padding)
        return self._views[shape]

    def padded_with(self, value: float) -> Contents:
        """The same object for the same value, so that chips that hold equal contents go on sharing them."""
        if value is self.padding or value == self.padding:
            return self
        if value not in self._views:
            twin = self._views[value] = Contents(self.array, is_flushed=self.is_flushed, padding=value)
            twin._derived = self._derived
        return self._views[value]

    def packed(self) -> Contents:
        """As bfloat16 leaves the compute engine."""
        distinct = compact(self.array)
        if (values := quirks.packed(distinct)) is distinct:
            return self
        return Contents(expand(values, self.array.shape), is_flushed=self.is_flushed, padding=self.padding)

    def derived(self, key: Hashable, make: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`make(numbers)`, kept for as long as the values are, so that a weight is rearranged once."""
        if key not in self._derived:
            self._derived[key] = make(self.numbers)
        return self._derived[key]


def scalar(value: float, device_format: str) -> Contents:
    """A number among a call's arguments, in the format of the call's tensors. Integers wrap."""
    if not dtypes.is_float(device_format):
        return Contents(np.array(int(value) % (1 << 32), np.uint32).astype(device_format))
    single = dtypes.cast(np.array(value, np.float64), np.dtype(np.float32))
    number = formats.stored(single, "float32" if device_format == "float32" else "bfloat16")
    return Contents(number, is_flushed=formats.flushed(number) is number)
