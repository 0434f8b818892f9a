"""Layers that move or normalise an image, in either channel order, as functions of JAX."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

FIRST, LAST = (2, 3), (1, 2)  # the dimensions of an image's pixels, by where its channels are


def resized(scale, method, sides):
    def resize(x):
        shape = [int(size * scale) if d in sides else size for d, size in enumerate(x.shape)]
        return jax.image.resize(x, shape, method)

    return resize


def interpolated(scale, sides):
    """As PyTorch spells it: four gathers of a widened image, and three steps between them."""

    def interpolate(x):
        def neighbours(d):
            places = np.maximum((np.arange(int(x.shape[d] * scale)) + 0.5) / scale - 0.5, 0)
            low, shape = places.astype("int32"), [-1 if each == d else 1 for each in range(x.ndim)]
            return (low, np.minimum(low + 1, x.shape[d] - 1)), (places - low).astype("float32").reshape(shape)

        (rows, down), (columns, across) = map(neighbours, sides)
        wide = x.astype("float32")
        corners = [
            [jnp.take(jnp.take(wide, i, sides[0], mode="clip"), j, sides[1], mode="clip") for j in columns]
            for i in rows
        ]
        top, bottom = (left + (right - left) * across for left, right in corners)
        return (top + (bottom - top) * down).astype(x.dtype)

    return interpolate


def padded(mode, sides, edge=3):
    return lambda x: jnp.pad(x, [(edge, edge) if d in sides else (0, 0) for d in range(x.ndim)], mode)


def shuffled(factor, sides):
    def shuffle(x):
        if sides == FIRST:
            n, _, h, w = x.shape
            return (
                x.reshape(n, -1, factor, factor, h, w)
                .transpose(0, 1, 4, 2, 5, 3)
                .reshape(n, -1, h * factor, w * factor)
            )
        n, h, w, _ = x.shape
        return x.reshape(n, h, w, -1, factor, factor).transpose(0, 1, 4, 2, 5, 3).reshape(n, h * factor, w * factor, -1)

    return shuffle


def unshuffled(factor, sides):
    def unshuffle(x):
        h, w = (x.shape[d] // factor for d in sides)
        if sides == FIRST:
            return x.reshape(len(x), -1, h, factor, w, factor).transpose(0, 1, 3, 5, 2, 4).reshape(len(x), -1, h, w)
        return x.reshape(len(x), h, factor, w, factor, -1).transpose(0, 1, 3, 5, 2, 4).reshape(len(x), h, w, -1)

    return unshuffle


def windows(x, side=7):
    n, h, w, channels = x.shape
    split = x.reshape(n, h // side, side, w // side, side, channels)
    return split.transpose(0, 1, 3, 2, 4, 5).reshape(-1, side * side, channels)


def shifted_windows(x):
    return windows(jnp.roll(x, (-3, -3), LAST))


def merged_patches(x):
    return jnp.concatenate([lax.slice(x, (0, i, j, 0), x.shape, (1, 2, 2, 1)) for j in (0, 1) for i in (0, 1)], -1)


def normalised(groups, sides):
    """Instance norm where `groups` is None."""

    def norm(x):
        wide = x.astype("float32")
        count = groups or x.shape[1 if sides == FIRST else 3]
        if sides == FIRST:
            split, dims = wide.reshape(len(x), count, -1), 2
        else:
            split, dims = wide.reshape(*x.shape[:3], count, -1), (1, 2, 4)
        centred = split - split.mean(dims, keepdims=True)
        result = centred * lax.rsqrt(jnp.square(centred).mean(dims, keepdims=True) + 1e-5)
        return result.reshape(x.shape).astype(x.dtype)

    return norm


def in_both_orders(make, *arguments):
    return {"first": make(*arguments, FIRST), "last": make(*arguments, LAST)}


# These give the CPU's very values.
MOVES = {
    "nearest x2": in_both_orders(resized, 2, "nearest"),
    "nearest x1.5": in_both_orders(resized, 1.5, "nearest"),
    "nearest x0.7": in_both_orders(resized, 0.7, "nearest"),
    "reflected": in_both_orders(padded, "reflect"),
    "replicated": in_both_orders(padded, "edge"),
    "wrapped": in_both_orders(padded, "wrap"),
    "zeros around": in_both_orders(padded, "constant"),
    "rolled": in_both_orders(lambda sides: lambda x: jnp.roll(x, (3, -5), sides)),
    "mirrored": in_both_orders(lambda sides: lambda x: jnp.flip(x, sides)),
    "shuffled": in_both_orders(shuffled, 2),
    "unshuffled": in_both_orders(unshuffled, 2),
    "windows": {"last": shifted_windows},
    "merged patches": {"last": merged_patches},
}
SUMS = {
    "bilinear x2": in_both_orders(resized, 2, "bilinear"),
    "gathered bilinear x1.7": in_both_orders(interpolated, 1.7),
    "group norm": in_both_orders(normalised, 8),
    "instance norm": in_both_orders(normalised, None),
}


def image_shape(order, batch, channels, height, width):
    return (batch, channels, height, width) if order == "first" else (batch, height, width, channels)
