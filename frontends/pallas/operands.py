"""An array of a `pallas_call` with its `BlockSpec`, as a tensor whose blocks are whole tiles."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from ttc.hardware.kernels.ir import KernelTensor, strides, tile_counts
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import TILE_BYTES, ceil_div
from ttc.passes.kernels.blocks import BlockBuilder, Int, Place, Unsupported
from ttc.passes.kernels.blocks.arrays import FORMATS
from ttc.passes.kernels.blocks.indices import linear, operand


def used_counters(index_map: Any) -> set[int]:
    jaxpr = getattr(index_map, "jaxpr", index_map)
    used = {id(x) for x in (*jaxpr.outvars, *(x for equation in jaxpr.eqns for x in equation.invars))}
    return {d for d, counter in enumerate(jaxpr.invars) if id(counter) in used}


class Operand:
    """Where a block would cut tiles apart, the array is first regrouped so that each block has tiles of its own."""

    def __init__(self, mapping: Any) -> None:
        self.index_map, self.name = mapping.index_map_jaxpr, mapping.origin
        self._shape, self.dtype = tuple(mapping.array_aval.shape), str(mapping.array_aval.dtype)
        kinds = [type(each).__name__ for each in mapping.block_shape]
        for kind in set(kinds) - {"Blocked", "Squeezed"}:
            raise Unsupported(
                f"the block of {self.name} has a dimension of kind pl.{kind}", remedy="Give sizes or None."
            )
        if self.dtype not in FORMATS:
            raise Unsupported(
                f"{self.name} is {self.dtype}, which a kernel does not have", remedy=f"Use {', '.join(FORMATS)}."
            )
        self._sizes = tuple(getattr(each, "block_size", 1) for each in mapping.block_shape)
        self._kept = [d for d, kind in enumerate(kinds) if kind == "Blocked"]
        self.block = tuple(self._sizes[d] for d in self._kept)
        self._counts = tuple(map(ceil_div, self._shape, self._sizes))
        sides = list(range(len(self._shape)))[-2:]
        is_whole = all(self._sizes[d] == self._shape[d] or not self._sizes[d] % TILE for d in sides)
        own = self._kept[-2:]
        self._is_regrouped = not is_whole or own != sides[len(sides) - len(own) :]
        shape = (*self._counts, *(1, 1)[len(self.block) :], *self.block) if self._is_regrouped else self._shape
        self.tensor = KernelTensor(shape, FORMATS[self.dtype])
        self.block_bytes = KernelTensor(self.block, self.dtype).tiles * TILE_BYTES[self.tensor.dtype]

    def packed(self, x: jax.Array) -> jax.Array:
        x = x.astype("int32") if self.dtype == "bool" else jax.lax.bitcast_convert_type(x, self.tensor.dtype)
        if not self._is_regrouped:
            return x
        x = jnp.pad(x, [(0, -whole % size) for whole, size in zip(self._shape, self._sizes)])
        split = x.reshape(*itertools.chain(*zip(self._counts, self._sizes)))
        return split.transpose(*range(0, split.ndim, 2), *range(1, split.ndim, 2)).reshape(self.tensor.shape)

    def unpacked(self, x: jax.Array) -> jax.Array:
        if self._is_regrouped:
            rank = len(self._shape)
            x = x.reshape(*self._counts, *self._sizes).transpose(
                *itertools.chain(*zip(range(rank), range(rank, 2 * rank)))
            )
            x = x.reshape([count * size for count, size in zip(self._counts, self._sizes)])[
                tuple(map(slice, self._shape))
            ]
        return x != 0 if self.dtype == "bool" else jax.lax.bitcast_convert_type(x, self.dtype)

    def place(self, builder: BlockBuilder, tensor: int, indices: Sequence[Int]) -> Place:
        for index, count in zip(indices, self._counts):
            builder.thread.emit("require_within", operand(index), count)
        counts = tile_counts(self.tensor.shape)
        steps = strides(counts)
        if self._is_regrouped:
            return Place(tensor, linear(0, indices, steps), tuple(steps[len(steps) - len(self.block) :]))
        lacking = len(counts) - len(self._shape)
        counts, steps, sizes = counts[lacking:], steps[lacking:], tile_counts(self._sizes)[lacking:]
        starts = [index * size for index, size in zip(indices, sizes)]
        bounds = {own: (0, counts[d] - starts[d]) for own, d in enumerate(self._kept) if counts[d] % sizes[d]}
        return Place(tensor, linear(0, starts, steps), tuple(steps[d] for d in self._kept), bounds)
