"""Which float type each node computes in, where the user asks for another than the model's."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np

from ttc.frontends.onnx.node import Array, Value
from ttc.runtime import dtypes

_CONVERTED = ("float16", "bfloat16", "float32", "float64")


@dataclass
class Precision:
    """Inputs and weights take the requested type, and so does all that they reach.

    What is made of integers and small constants alone, such as the angles of a rotary embedding, stays in float32.
    """

    requested: str | None
    _converted: dict[tuple[int, str], tuple[np.ndarray, Array | np.ndarray]] = field(default_factory=dict)

    def of_input(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        return dtypes.numpy_dtype(self.requested) if self.requested and dtype.name in _CONVERTED else dtype

    def of_node(self, inputs: Sequence[Value]) -> np.dtype[Any] | None:
        if not self.requested:
            return None
        floats = [x for x in inputs if isinstance(x, np.ndarray | jax.Array) and x.dtype.name in _CONVERTED]
        is_reached = any(_is_weight(x) if isinstance(x, np.ndarray) else x.dtype == self.requested for x in floats)
        return dtypes.numpy_dtype(self.requested if is_reached else "float32")

    def type_in(self, floats: np.dtype[Any] | None, dtype: np.dtype[Any]) -> np.dtype[Any]:
        return floats if floats is not None and dtype.name in _CONVERTED else dtype

    def operand(self, floats: np.dtype[Any] | None, value: Value) -> Any:
        if value is None or isinstance(value, list):
            return value
        dtype = self.type_in(floats, value.dtype)
        if not isinstance(value, np.ndarray):
            return value.astype(dtype)
        if value.size > 1 and not any(value.strides):
            return jnp.broadcast_to(self.operand(floats, np.asarray(value.flat[0])), value.shape)
        if (key := (id(value), dtype.name)) not in self._converted:
            self._converted[key] = value, _saturated(value, dtype) if floats is not None else value
        return jnp.asarray(self._converted[key][1])


def _is_weight(x: np.ndarray) -> bool:
    return sum(size > 1 for size in x.shape) > 1 and any(x.strides)


def _saturated(x: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    """Masks multiply by the lowest float32, which would round to minus infinity, and give NaN for 0."""
    if x.dtype.name not in _CONVERTED:
        return x
    if _is_weight(x) and x.dtype == dtype:
        return x
    wide, limit = dtypes.cast(x, np.dtype(np.float32)), np.float32(ml_dtypes.finfo(ml_dtypes.bfloat16).max)
    return dtypes.cast(np.where(np.isinf(x), wide, np.clip(wide, -limit, limit)), dtype)
