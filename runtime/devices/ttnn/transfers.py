"""Between NumPy and ttnn. `--emit python` copies these functions into its scripts."""

import collections
from typing import Any

import numpy as np
import ttnn


def host_tensor(array: np.ndarray, dtype: Any, layout: Any) -> Any:
    """Converts and tilizes on the host. `array` is float32 for a float format, else of the format's own type."""
    return ttnn.Tensor(np.require(array, requirements=["C", "W", "E"]), dtype, layout=layout)


def mesh_tensor(stack: np.ndarray, dtype: Any, layout: Any, device: Any) -> Any:
    """A host tensor with one part for each chip of the mesh, row by row."""
    parts = [host_tensor(stack[position, ...], dtype, layout) for position in range(len(stack))]
    return ttnn.from_host_shards(parts, device.shape)


def staged(tensor: Any) -> collections.defaultdict[Any, Any]:
    """A weight of conv2d, by the call that uses it: the host tensor until that call has put its own form here."""
    return collections.defaultdict(lambda: tensor)


def to_numpy(tensor: Any) -> np.ndarray:
    """Floats come back as float32."""
    on_host = ttnn.from_device(tensor)
    if on_host.dtype in (ttnn.bfloat16, ttnn.bfloat8_b, ttnn.bfloat4_b):
        on_host = ttnn.to_dtype(on_host, ttnn.float32)
    return np.array(on_host.to_numpy())


def parts_to_numpy(tensor: Any) -> list[np.ndarray]:
    """What each chip of a mesh holds."""
    return [to_numpy(part) for part in ttnn.get_device_tensors(ttnn.from_device(tensor))]
