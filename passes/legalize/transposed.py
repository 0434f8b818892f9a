"""A transposed convolution puts zeros between its image's pixels. This computes each phase of the result without them.

Along a dimension with spacing s, results s apart meet the same taps of the kernel: every s-th one.
"""

import itertools
from collections.abc import Callable, Sequence

from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import Shape, ceil_div

Padding = Sequence[tuple[int, int]]
Convolve = Callable[[Tensor, Tensor, Padding], Tensor]  # with strides of 1


def has_phases(image: Tensor, kernel: Tensor, spacing: Shape, padding: Padding) -> bool:
    """Whether there is a result, every phase of it meets a tap, and the padding cuts nothing off."""
    sides = zip(image.shape[1:], kernel.shape[2:], spacing, padding)
    return all(
        step <= taps and min(edges) >= 0 and (size - 1) * step + sum(edges) >= taps - 1
        for size, taps, step, edges in sides
    )


def by_phases(
    image: Tensor, kernel: Tensor, spacing: Shape, padding: Padding, convolve: Convolve, axis: int = 0
) -> Tensor:
    """`image` is [batch, ..., in] and `kernel` [out, in, ...]. The dimensions before `axis` are dealt with."""
    if axis == len(spacing):
        if min(map(min, padding)) < 0:
            image, padding = build.pad(image, 0, [(0, 0), *padding, (0, 0)]), [(0, 0)] * axis
        return convolve(image, kernel, padding)
    size, taps, step, (low, high) = image.shape[axis + 1], kernel.shape[axis + 2], spacing[axis], padding[axis]
    length = (size - 1) * step + low + high - taps + 2
    count, is_last = ceil_div(length, step), axis == len(spacing) - 1

    def edges(phase: int) -> tuple[int, int]:
        first = (low - phase) % step
        before = (low - phase - first) // step
        return before, count + len(range(first, taps, step)) - 1 - size - before

    parts = []
    # Along the last dimension, phases with equal padding are the output channels of one convolution.
    for _, run in itertools.groupby(range(step), edges if is_last else None):
        phases = list(run)
        kernels = [build.slice_along(kernel, axis + 2, (low - phase) % step, taps, step) for phase in phases]
        own = [*padding[:axis], edges(phases[0]), *padding[axis + 1 :]]
        part = by_phases(image, build.concat(kernels, 0), spacing, own, convolve, axis + 1)
        parts.append(part if is_last else build.reshape(part, (*part.shape[: axis + 2], 1, *part.shape[axis + 2 :])))
    joined = build.concat(parts, axis + 2)
    rest = (kernel.shape[0],) if is_last else joined.shape[axis + 3 :]
    return build.slice_along(
        build.reshape(joined, (*joined.shape[: axis + 1], count * step, *rest)), axis + 1, 0, length
    )


def by_shuffle(image: Tensor, kernel: Tensor, spacing: Shape, padding: Padding, convolve: Convolve) -> Tensor:
    """One convolution with all phases as channels, and a pixel shuffle. It gives a few pixels more on each side.

    For channels that fill no tile, whose phases would be joined in mostly padding, and for groups.
    """
    rank, (out, given, *taps) = len(spacing), kernel.shape
    whole = build.pad(kernel, 0, [(0, 0), (0, 0), *((-count % step, 0) for count, step in zip(taps, spacing))])
    counts = [ceil_div(count, step) for count, step in zip(taps, spacing)]
    split = build.reshape(whole, (out, given, *itertools.chain(*zip(counts, spacing))))
    phases = build.permute(split, (0, *range(3, split.rank, 2), 1, *range(2, split.rank, 2)))
    phases = build.reshape(build.reverse(phases, range(1, rank + 1)), (-1, given, *counts))
    edges = []
    for size, count, own, step, (low, high) in zip(image.shape[1:], counts, taps, spacing, padding):
        edges.append((count - 1 - (own - 1 - low) // step, max(ceil_div((size - 1) * step + high + 1, step) - size, 0)))
    (low, high), width = edges[-1], image.shape[-2] + sum(edges[-1]) - counts[-1] + 1
    if -width % TILE < width // 2:  # rows of whole tiles are shuffled faster
        edges[-1] = low, high + -width % TILE
    planes = convolve(image, phases, edges)
    pixels = build.reshape(planes, (*planes.shape[:-1], out, *spacing))
    order = itertools.chain(*zip(range(1, rank + 1), range(rank + 2, pixels.rank)))
    sides = (size * step for size, step in zip(planes.shape[1:], spacing))
    return build.reshape(build.permute(pixels, (0, *order, rank + 1)), (image.shape[0], *sides, out))


def first_pixels(kernel: Tensor, spacing: Shape, padding: Padding) -> list[int]:
    """Where the result begins in what `by_shuffle` gives."""
    return [(taps - 1 - low) % step for taps, step, (low, _) in zip(kernel.shape[2:], spacing, padding)]
