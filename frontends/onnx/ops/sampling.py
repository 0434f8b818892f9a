"""Resizing and sampling images. Each is a weighted sum of a few neighbours."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from ttc.frontends.onnx.node import Array, Node, along, axis_of, is_float, translates, widened

_ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_RADII = {"nearest": 0, "linear": 1, "bilinear": 1, "cubic": 2, "bicubic": 2}
_GRID_CUBIC_COEFFICIENT = -0.75


def _weight(distance: Any, radius: int, a: float, xp: Any) -> Any:
    """Of a neighbour: the triangle, or Keys' cubic with the coefficient `a`. `xp` is NumPy or JAX's."""
    d = abs(distance)
    if radius == 1:
        return xp.maximum(1 - d, 0)
    return xp.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, xp.where(d < 2, a * (((d - 5) * d + 8) * d - 4), 0))


def _sources(node: Node, old: int, new: int, scale: float, crop: tuple[float, float]) -> np.ndarray:
    """Where in the input each position of the output lies."""
    x, exact = np.arange(new, dtype=np.float64), old * scale
    # A scale that the file gives is a float32, so a third is a little more. Dividing in float32 undoes that.
    quotient = np.float32 if float(np.float32(scale)) == scale else np.float64
    starts, centres = (((x + offset) / scale).astype(quotient).astype(np.float64) - offset for offset in (0, 0.5))
    steps = x / max(new - 1, 1)
    transforms = {
        "half_pixel": centres,
        "half_pixel_symmetric": centres + old / 2 * (1 - new / exact),
        "pytorch_half_pixel": centres * (new > 1),
        "tf_half_pixel_for_nn": centres + 0.5,
        "align_corners": steps * (old - 1),
        "asymmetric": starts,
        "tf_crop_and_resize": (crop[0] + (steps if new > 1 else x + 0.5) * (crop[1] - crop[0])) * (old - 1),
    }
    # Rounded, so that a position halfway between two is found to be so.
    return node.choice("coordinate_transformation_mode", transforms, "asymmetric").round(9)


def _take(x: Array, positions: np.ndarray, axis: int) -> Array:
    positions, size = positions.clip(0, x.shape[axis] - 1).astype(np.int32), x.shape[axis]
    if np.array_equal(positions, np.arange(size).repeat(positions.size // size)):
        return jnp.repeat(x, positions.size // size, axis)
    return jnp.take(x, positions, axis, mode="clip")


def _resample(node: Node, x: Array, axis: int, sources: np.ndarray, scale: float) -> Array:
    radius, size = node.choice("mode", _RADII), x.shape[axis]
    if radius == 0:
        return _take(x, node.choice("nearest_mode", _ROUNDINGS, "floor" if scale >= 1 else "ceil")(sources), axis)
    squeeze = min(scale, 1) if node.get("antialias") else 1
    reach = math.ceil(radius / squeeze)
    positions = np.floor(sources) + np.arange(1 - reach, reach + 1)[:, None]
    weights = _weight((positions - sources) * squeeze, radius, node.get("cubic_coeff_a", 0), np)
    if node.get("exclude_outside"):
        weights = weights * ((positions >= 0) & (positions < size))
    totals = weights.sum(0)
    weights = (weights / np.where(totals == 0, 1, totals)).astype(x.dtype)
    terms = [_take(x, at, axis) * along(jnp.asarray(w), axis, x.ndim) for at, w in zip(positions, weights) if w.any()]
    return functools.reduce(jnp.add, terms)


def _extents(node: Node, old: list[int]) -> tuple[list[int], list[float]]:
    """The new size and the scale along each axis."""
    policy = node.choice(
        "keep_aspect_ratio_policy", {"stretch": None, "not_larger": min, "not_smaller": max}, "stretch"
    )
    scales = node.known(1 if node.opset < 11 else 2, "scales")
    if sizes := node.known(3):
        scales = [new / size for new, size in zip(sizes, old, strict=True)]
        if not policy:
            return sizes, scales
        return [int(size * policy(scales) + 0.5) for size in old], [policy(scales)] * len(old)
    return [int(np.float32(size) * np.float32(scale)) for size, scale in zip(old, scales, strict=True)], scales


@translates("Resize", "Upsample")
def resize(node: Node, x: Array) -> Array:
    node.ignore("nearest_mode", "cubic_coeff_a", "exclude_outside", "antialias", "mode", 1)
    axes = [axis_of(axis, x.ndim) for axis in node.get("axes", range(x.ndim))]
    sizes, scales = _extents(node, [x.shape[axis] for axis in axes])
    crops, outside = node.get("coordinate_transformation_mode") == "tf_crop_and_resize", node.get("extrapolation_value")
    region = node.known(1) if crops else [0] * len(axes) + [1] * len(axes)
    is_blended = node.choice("mode", _RADII) > 0
    result = x.astype(np.float32) if is_blended and not is_float(x) else x
    inside: Any = np.ones([1] * x.ndim, bool)
    for axis, size, scale, *crop in zip(axes, sizes, scales, region, region[len(axes) :]):
        if (size, scale, crop) != (x.shape[axis], 1, [0, 1]):
            sources = _sources(node, x.shape[axis], size, scale, (crop[0], crop[1]))
            result = _resample(node, result, axis, sources, scale)
            inside = inside & along((sources >= 0) & (sources <= x.shape[axis] - 1), axis, x.ndim)  # type: ignore[arg-type]
    if is_blended and not is_float(x):
        result = jnp.clip(jnp.rint(result), jnp.iinfo(x.dtype).min, jnp.iinfo(x.dtype).max)
    return (jnp.where(inside, result, outside) if crops else result).astype(x.dtype)


def _reflected(x: Array, low: float, high: float) -> Array:
    return high - abs(abs(x - low) % (2 * (high - low)) - (high - low)) if high > low else jnp.zeros_like(x)


@translates("GridSample")
def grid_sample(node: Node, x: Array, grid: Array) -> Array:
    radius, margin = node.choice("mode", _RADII), 0 if node["align_corners"] else 0.5
    padding = node.choice("padding_mode", {name: name for name in ("zeros", "border", "reflection")})
    (batch, channels, *image), neighbours = x.shape, []
    for d, size in enumerate(image):
        low, high = -margin, size - 1 + margin
        source = low + (widened(grid[..., -1 - d]).reshape(batch, 1, -1) + 1) / 2 * (high - low)
        if radius < 2 and padding != "zeros":
            source = jnp.clip(_reflected(source, low, high) if padding == "reflection" else source, 0, size - 1)
        taps = []
        for at in [jnp.floor(source) + offset for offset in range(1 - radius, radius + 1)] or [jnp.rint(source)]:
            weight = _weight(at - source, radius, _GRID_CUBIC_COEFFICIENT, jnp) if radius else jnp.ones_like(at)
            weight = weight * ((at >= 0) & (at < size)) if padding == "zeros" else weight
            at = _reflected(at, low, high) if padding == "reflection" else at
            taps.append((jnp.clip(at, 0, size - 1).astype(np.int32) * math.prod(image[d + 1 :]), weight))
        neighbours.append(taps)
    flat, terms = x.reshape(batch, channels, -1), []
    for corner in itertools.product(*neighbours):
        offsets, weights = zip(*corner)
        terms.append(jnp.take_along_axis(flat, sum(offsets), 2, mode="clip") * math.prod(weights))
    return functools.reduce(jnp.add, terms).astype(x.dtype).reshape(batch, channels, *grid.shape[1:-1])
