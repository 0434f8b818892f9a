"""Layers that are stacked along a leading dimension, as under `scan`."""

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware.dtypes import NATIVE_FLOATS
from ttc.hardware.targets import TILE

MIN_LAYER_SIZE = 8 * TILE**2  # elements; below that, the gather's copies are small and it takes fewer calls


def choose_layer(op: ttir.Gather) -> Tensor | None:
    """stack[i] -> a tree of `where` over stack[0], stack[1], ..., which a kernel reads where it lies.

    ttnn.gather would make the leading dimension the last, in copies that tiles pad to 32 layers.
    """
    layers = op.input.shape[op.dim]
    is_one_layer = op.index.size == 1 and op.dim < op.rank - 2 and op.size >= MIN_LAYER_SIZE
    is_cache = isinstance(op.input, ttir.UpdateWindow | ttir.Restore) or any(
        isinstance(user, ttir.UpdateWindow) for user in op.input.users
    )
    if not is_one_layer or is_cache or layers > TILE or op.dtype not in (*NATIVE_FLOATS, "bool"):
        return None

    def among(first: int, count: int) -> Tensor:
        """`count` is a power of two, so one bit of the position chooses a half."""
        if count == 1:
            return build.slice_along(op.input, op.dim, first, first + 1)
        half = count // 2
        if first + half >= layers:
            return among(first, half)
        lower, upper = among(first, half), among(first + half, half)
        return build.where(build.not_equal(build.and_(op.index, half), 0), upper, lower)

    return among(0, TILE)
