"""Writes of one window into an array. Those that may turn out to keep a cache stay one op until that is known."""

from collections.abc import Mapping
from typing import NamedTuple

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware import shapes
from ttc.hardware.tensors import Shape


def _window(x: Tensor, dimension: int, starts: Mapping[int, Tensor], size: int) -> Tensor:
    if dimension not in starts:
        return build.slice_along(x, dimension, 0, size)
    return build.take(x, dimension, build.add(build.iota(size, 0, 1), starts[dimension]))


def slice_at(x: Tensor, starts: Mapping[int, Tensor], shape: Shape) -> Tensor:
    """`starts` holds a scalar in range for some dimensions; the others start at 0."""
    for dimension, size in enumerate(shape):
        x = _window(x, dimension, starts, size)
    return x


def _update_at(whole: Tensor, starts: Mapping[int, Tensor], patch: Tensor) -> Tensor:
    """One dimension at a time: cut out the band that the patch touches, update that, and write it back."""
    dimension = next((d for d in range(whole.rank) if patch.shape[d] != whole.shape[d]), None)
    if dimension is None:
        return patch
    band = _update_at(_window(whole, dimension, starts, patch.shape[dimension]), starts, patch)
    return ttir.UpdateSlice(whole, band, starts[dimension], dimension)


def may_be_cache(x: Tensor) -> bool:
    return x.dtype == "bfloat16" and x.rank > 2


class Write(NamedTuple):
    """The operands of a `ttir.UpdateWindow`."""

    input: Tensor
    patch: Tensor
    enabled: Tensor
    starts: tuple[Tensor, ...]

    @staticmethod
    def at(whole: Tensor, patch: Tensor, starts: Mapping[int, Tensor], enabled: Tensor | None = None) -> "Write":
        """Dimensions without a start begin at 0."""
        every = (starts.get(d) or build.full(0, (), "int32") for d in range(whole.rank))
        enabled, *every_start = (
            build.with_rank(build.compact(x), whole.rank) for x in (enabled or build.full(True, (), "bool"), *every)
        )
        return Write(whole, patch, enabled, tuple(every_start))

    @staticmethod
    def of(op: ttir.UpdateWindow) -> "Write":
        return Write.at(op.input, op.patch, dict(enumerate(op.starts)), op.enabled)

    @property
    def varying(self) -> int | None:
        """The dimension whose start is not the same for the whole patch."""
        return next((d for d, start in enumerate(self.starts) if start.size > 1), None)

    def positions(self, dimension: int) -> Tensor:
        """Of the patch's elements."""
        start = self.starts[dimension]
        offsets = build.iota(self.patch.shape[dimension] // start.shape[dimension], dimension, start.rank)
        return build.add(offsets, start)

    def build(self) -> Tensor:
        source = self.input
        while isinstance(source, ttir.Movement | ttir.Gather):
            source = source.input
        is_state = source.producer is None or isinstance(source, ttir.UpdateWindow)
        is_computed = not all(isinstance(start, ttir.Full) for start in self.starts)
        return ttir.UpdateWindow(*self) if may_be_cache(self.input) and (is_state or is_computed) else self.spell_out()

    def spell_out(self) -> Tensor:
        whole, patch, own = self.input, self.patch, self.varying
        partial = (d for d in range(whole.rank) if d != own and patch.shape[d] != whole.shape[d])
        starts = {d: build.reshape(self.starts[d], ()) for d in partial}
        if own is None:
            if not build.scalar_of(self.enabled):
                patch = build.where(self.enabled, patch, slice_at(whole, starts, patch.shape))
            return _update_at(whole, starts, patch)
        length = whole.shape[own]
        band = slice_at(whole, starts, shapes.resized(patch.shape, own, length))
        positions = build.compact(build.where(self.enabled, self.positions(own), length))
        if patch.shape[own] == 1:
            band = build.where(build.equal(build.iota(length, own, whole.rank), positions), patch, band)
        else:  # what is dropped goes to a spare row
            spare = build.pad(band, 0, [(0, int(d == own)) for d in range(whole.rank)])
            band = build.slice_along(ttir.Scatter(spare, positions, patch, own), own, 0, length)
        return _update_at(whole, starts, band)


def spell_out_write(op: ttir.UpdateWindow) -> Tensor:
    return Write.of(op).spell_out()
