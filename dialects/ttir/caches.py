"""Writes into arrays at computed positions, and the caches of keys and values that such writes keep."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy import ndarray as Array

from ttc.dialects.kit import Tensor, TensorOp
from ttc.hardware import shapes
from ttc.hardware.arrangement import Arrangement
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import Shape, TensorSpec


class UpdateWindow(TensorOp, name="ttir.update_window"):
    """`input` with `patch` written from `starts`, one for each dimension and in range, wherever `enabled` holds.

    `enabled` and the starts broadcast against the patch. One start may vary, so that each user has its own. If it
    varies along its own dimension, it gives the position of each row.
    """

    input: Tensor
    patch: Tensor
    enabled: Tensor
    starts: tuple[Tensor, ...]

    def infer(self) -> TensorSpec:
        shape, others = self.patch.shape, (self.enabled, *self.starts)
        has_ranks = all(x.rank == len(self.starts) for x in self.operands)
        fits = has_ranks and shapes.broadcast(self, shape, *(x.shape for x in others)) == shape
        self.require(fits, f"cannot write {self.patch.spec} into {self.input.spec}")
        return self.input.spec

    @staticmethod
    def reference(input: Array, patch: Array, enabled: Array, starts: Sequence[Array]) -> Array:
        result, chosen = input.copy(), np.broadcast_to(enabled, patch.shape)
        offsets = np.indices(patch.shape, sparse=True)
        places = (start + offsets[d] * (start.shape[d] == 1) for d, start in enumerate(starts))
        result[tuple(np.broadcast_to(place, patch.shape)[chosen] for place in places)] = patch[chosen]
        return result


class Arranging(TensorOp):
    """Between a program's array and a cache [slots, heads, positions, size].

    The cache is `array.reshape(split).transpose(order)` with its leading dimensions joined, and with zeros after its
    positions and its size. With `kept_as`, it is an argument or a result that stays so, in that format, between calls.
    """

    input: Tensor
    split: Shape
    order: Shape
    shape: Shape
    kept_as: str | None = None

    @property
    def arrangement(self) -> Arrangement:
        return Arrangement(shape=self.split, order=self.order)

    def padded(self, cache: Shape) -> Shape:
        """The shape of the cache before its leading dimensions are joined."""
        return (*self.arrangement.ordered[:-2], *cache[-2:])

    def _between(self, array: Shape, cache: Shape) -> TensorSpec:
        fits = sorted(self.order) == list(range(len(self.split))) and len(cache) == 4
        fits = fits and math.prod(padded := self.padded(cache)) == math.prod(cache)
        self.require(fits and self.arrangement.suits(math.prod(array), padded), f"cannot hold {array} in {cache}")
        return TensorSpec(self.shape, self.input.dtype)


class Arrange(Arranging, name="ttir.arrange"):
    def infer(self) -> TensorSpec:
        return self._between(self.input.shape, self.shape)

    @staticmethod
    def reference(input: Array, split: Shape, order: Shape, shape: Shape, kept_as: str = "") -> Array:
        arrangement = Arrangement(shape=split, order=order)
        return arrangement.apply(input, (*arrangement.ordered[:-2], *shape[2:]))


class Restore(Arranging, name="ttir.restore"):
    def infer(self) -> TensorSpec:
        return self._between(self.shape, self.input.shape)

    @staticmethod
    def reference(input: Array, split: Shape, order: Shape, shape: Shape, kept_as: str = "") -> Array:
        arrangement = Arrangement(shape=split, order=order)
        return arrangement.undo(input.reshape(*arrangement.ordered[:-2], *input.shape[2:]))


class WriteCache(TensorOp):
    cache: Tensor
    input: Tensor


class UpdateCache(WriteCache, name="ttir.update_cache"):
    """`cache` with one row of each user, `input` [users, heads, 1, size], at that user's `update_index`.

    That is one number or one for each user, in range, or -1 to write nothing. `slots` are the users' distinct places
    in the cache, where these are not simply all.
    """

    update_index: Tensor
    slots: Tensor | None = None

    def infer(self) -> TensorSpec:
        slots, heads, _, size = self.cache.shape
        users = self.slots.size if self.slots else slots
        fits = self.input.shape == (users, heads, 1, size) and self.update_index.size in (1, users)
        self.require(fits, f"cannot hold {self.input.spec}")
        return self.cache.spec

    @staticmethod
    def reference(cache: Array, input: Array, update_index: Array, slots: Array | None = None) -> Array:
        result, positions = cache.copy(), np.broadcast_to(update_index.reshape(-1), len(input))
        users = np.flatnonzero(positions >= 0)
        result[users if slots is None else slots.reshape(-1)[users], :, positions[users]] = input[users, :, 0]
        return result


class FillCache(WriteCache, name="ttir.fill_cache"):
    """`cache` with `input`. Both are seen as blocks of 32 rows, and `places` has that of each, or -1."""

    places: Tensor

    def infer(self) -> TensorSpec:
        is_whole = self.cache.shape[2] % TILE == self.input.shape[2] % TILE == 0
        fits = is_whole and self.input.size == self.places.size * TILE * self.cache.shape[3]
        self.require(fits, f"cannot hold {self.input.spec}")
        return self.cache.spec

    @staticmethod
    def reference(cache: Array, input: Array, places: Array) -> Array:
        result, places = cache.reshape(-1, TILE * cache.shape[3]).copy(), places.reshape(-1)
        result[places[places >= 0]] = input.reshape(len(places), -1)[places >= 0]
        return result
