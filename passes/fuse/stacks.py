"""Layers that are stacked along a leading dimension, as under `scan`."""

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.runtime.dtypes import NATIVE_FLOATS
from ttc.runtime.hardware.targets import TILE

MIN_LAYER_SIZE = 8 * TILE**2  # elements; below that, the gather's copies are small and it takes fewer calls


def choose_layer(op: ttir.Gather) -> Tensor | None:
    """stack[i] -> where(i == 0, stack[0], where(i == 1, ...)), which a kernel reads where it lies.

    ttnn.gather would make the leading dimension the last, in copies that tiles pad to 32 layers.
    """
    layers = op.input.shape[op.dim]
    is_one_layer = op.index.size == 1 and op.dim < op.rank - 2 and op.size >= MIN_LAYER_SIZE
    if not is_one_layer or layers > TILE or op.dtype not in (*NATIVE_FLOATS, "bool"):
        return None
    chosen = build.slice_along(op.input, op.dim, 0, 1)
    for layer in range(1, layers):
        candidate = build.slice_along(op.input, op.dim, layer, layer + 1)
        chosen = build.where(build.equal(op.index, layer), candidate, chosen)
    return chosen
