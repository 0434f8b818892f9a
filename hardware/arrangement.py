"""A layout and a length of the compiler's own, in which a caller's array stays on the device between calls."""

import math

import numpy as np

from ttc.hardware.attributes import Config
from ttc.hardware.tensors import Shape


class Arrangement(Config):
    """The device holds `array.reshape(shape).transpose(order)`, with padding at the end of any dimension.

    The padding is zeros when the array comes from the host, and is never read back. Without padding, the device may
    hold those elements in any shape.
    """

    shape: Shape
    order: Shape

    @property
    def ordered(self) -> Shape:
        return tuple(self.shape[axis] for axis in self.order)

    def suits(self, size: int, padded: Shape) -> bool:
        """Whether it turns an array of `size` elements into one of the shape `padded`."""
        if sorted(self.order) != list(range(len(self.shape))) or math.prod(self.shape) != size:
            return False
        padded = self._unjoined(padded)
        return len(padded) == len(self.shape) and all(own <= room for own, room in zip(self.ordered, padded))

    def _unjoined(self, padded: Shape) -> Shape:
        return self.ordered if math.prod(padded) == math.prod(self.shape) else padded

    def padding(self, padded: Shape) -> list[tuple[int, int]]:
        return [(0, room - own) for own, room in zip(self.ordered, self._unjoined(padded))]

    def apply(self, array: np.ndarray, padded: Shape) -> np.ndarray:
        return np.pad(array.reshape(self.shape).transpose(self.order), self.padding(padded)).reshape(padded)

    def undo(self, array: np.ndarray) -> np.ndarray:
        """In `shape`."""
        array = array.reshape(self._unjoined(array.shape))
        return array[tuple(map(slice, self.ordered))].transpose(np.argsort(self.order))
