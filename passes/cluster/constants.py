"""Constant tensors that a kernel works out from each element's position, instead of reading them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ttc.dialects import ttcore, ttir
from ttc.dialects.kit import Tensor
from ttc.hardware.tensors import Shape
from ttc.passes.statics import evaluate


class Ramp(NamedTuple):
    start: int
    steps: Shape
    is_mask: bool = False  # the tensor is 1 where the ramp is negative, and else 0


class Ramps:
    """Finds the constants that grow evenly along each dimension, such as the counters of random bits, and triangles."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, Shape], Ramp | None] = {}

    def find(self, tensor: Tensor, shape: Shape) -> Ramp | None:
        """Of the tensor, seen in `shape`."""
        if not isinstance(tensor, ttcore.LoadCached) or tensor.inputs:
            return None
        if (tensor.key, shape) not in self._known:
            self._known[tensor.key, shape] = _recognise(tensor, shape)
        return self._known[tensor.key, shape]


def _recognise(tensor: ttcore.LoadCached, shape: Shape) -> Ramp | None:
    (block,) = tensor.prepare
    (result,) = block.results
    counts = result.dtype in ("int32", "uint32") and tensor.dtype == "int32"
    may_be_triangle = result.dtype == "bool" and shape[-2] * shape[-1] == result.size
    if not (counts or may_be_triangle) or not any(isinstance(op, ttir.Arange) for op in block):
        return None
    if (values := evaluate(result)) is None:
        return None
    return _ramp(values.astype(np.int32).reshape(shape)) if counts else _triangle(values.reshape(shape))


def _ramp(values: np.ndarray) -> Ramp | None:
    steps = []
    for axis in range(values.ndim):
        differences = np.diff(values, axis=axis)
        steps.append(int(differences.flat[0]) if differences.size else 0)
        if (differences != steps[-1]).any():
            return None
    return Ramp(int(values.flat[0]), tuple(steps))


def _triangle(mask: np.ndarray) -> Ramp | None:
    """A causal mask, or its opposite."""
    (height, width), leading = mask.shape[-2:], (0,) * (mask.ndim - 2)
    if min(height, width) == 1:
        return None
    is_lower = bool(mask[..., -1, 0].item())
    seen = int((mask[..., 0, :] == is_lower).sum())  # by the first row
    if not np.array_equal(mask.reshape(height, width) == is_lower, np.tri(height, width, seen - 1, bool)):
        return None
    return Ramp(-seen, (*leading, -1, 1), True) if is_lower else Ramp(seen - 1, (*leading, 1, -1), True)
