"""Which float type each node computes in, where the user asks for another than the model's."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np

from ttc.hardware import dtypes

_CONVERTED = ("float16", "bfloat16", "float32", "float64")


@dataclass(frozen=True)
class Floats:
    """The type of all of a node's floats, or None where they are as the model has them."""

    dtype: np.dtype[Any] | None
    converted: dict[tuple[int, str], tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)  # by id and type

    def type_for(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        return self.dtype if self.dtype is not None and dtype.name in _CONVERTED else dtype

    def operand(self, value: Any) -> Any:
        if value is None or isinstance(value, list):
            return value
        dtype = self.type_for(value.dtype)
        if not isinstance(value, np.ndarray):
            return value.astype(dtype)
        if value.size > 1 and not any(value.strides):
            return jnp.broadcast_to(self.operand(np.asarray(value.flat[0])), value.shape)
        if self.dtype is None or value.dtype.name not in _CONVERTED:
            return jnp.asarray(value)
        if (key := (id(value), dtype.name)) not in self.converted:
            self.converted[key] = value, _saturated(value, dtype)
        return jnp.asarray(self.converted[key][1])


class Precision:
    """Inputs and weights take the requested type, and so does all that they reach.

    What is made of integers, vectors and tables of angles alone, as in a rotary embedding, stays in float32.
    """

    def __init__(self, requested: str | None) -> None:
        self.requested = Floats(dtypes.numpy_dtype(requested) if requested else None)
        self.unreached = Floats(np.dtype(np.float32) if requested else None)
        self._derived: dict[int, np.ndarray] = {}  # by id: constants that are no weights

    def note_folded(self, inputs: Sequence[Any], results: Sequence[Any]) -> None:
        given = jax.tree.leaves(inputs)
        if given and not any(map(self._is_weight, given)):
            self.keep_exact(results)

    def keep_exact(self, values: Sequence[Any]) -> None:
        self._derived.update((id(x), x) for x in jax.tree.leaves(values) if isinstance(x, np.ndarray))

    def of_node(self, inputs: Sequence[Any]) -> Floats:
        floats = [x for x in jax.tree.leaves(inputs) if x.dtype.name in _CONVERTED]
        is_reached = any(
            self._is_weight(x) if isinstance(x, np.ndarray) else x.dtype == self.requested.dtype for x in floats
        )
        return self.requested if is_reached else self.unreached

    def _is_weight(self, x: np.ndarray) -> bool:
        return sum(size > 1 for size in x.shape) > 1 and any(x.strides) and id(x) not in self._derived


def _saturated(x: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    """Masks multiply by the lowest float32, which would round to minus infinity, and give NaN for 0."""
    wide, limit = dtypes.cast(x, np.dtype(np.float32)), np.float32(ml_dtypes.finfo(ml_dtypes.bfloat16).max)
    return dtypes.cast(np.where(np.isinf(x), wide, np.clip(wide, -limit, limit)), dtype)
