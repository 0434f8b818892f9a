"""Ops that make tensors and move their elements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ttc.dialects.kit import I32, I32_LIST, I64_ARRAY, SI32, Literal, Op, Tensor, TensorOp, attr, from_result
from ttc.dialects.kit.module import symbol
from ttc.dialects.ttkernel import KernelDefinition
from ttc.hardware import shapes
from ttc.hardware.arrangement import Arrangement
from ttc.hardware.tensors import Shape, TensorSpec


class Constant(TensorOp, name="ttir.constant"):
    value: Literal

    def infer(self) -> TensorSpec:
        return self.value.spec


class Full(TensorOp, name="ttir.full"):
    fill_value: float
    shape: Shape = from_result()
    dtype: str = from_result()

    def infer(self) -> TensorSpec:
        return TensorSpec(self.shape, self.dtype)


class Arange(TensorOp, name="ttir.arange"):
    """Each element's position along `arange_dimension`, times `step`, plus `start`."""

    arange_dimension: int
    shape: Shape = from_result()
    dtype: str = from_result()
    start: int = 0
    step: int = 1

    def infer(self) -> TensorSpec:
        shapes.axis(self, self.arange_dimension, len(self.shape))
        return TensorSpec(self.shape, self.dtype)


class Movement(TensorOp):
    """Its result holds elements of `input`, chosen without looking at any value."""

    input: Tensor

    def infer(self) -> TensorSpec:
        return TensorSpec(self.result_shape(), self.input.dtype)

    def result_shape(self) -> Shape:
        raise NotImplementedError


class Regroup(TensorOp, name="ttir.regroup"):
    """`input.reshape(split).transpose(order)`, reshaped and cast. `input` is an argument, which is uploaded so."""

    input: Tensor
    split: Shape
    order: Shape
    shape: Shape = from_result()
    dtype: str = from_result()

    def infer(self) -> TensorSpec:
        result = TensorSpec(self.shape, self.dtype)
        fits = result.size == self.input.size
        fits = fits and Arrangement(shape=self.split, order=self.order).suits(result.size, self.shape)
        self.require(fits, f"cannot regroup {self.input.spec} as {result}")
        return result

    @staticmethod
    def reference(input: np.ndarray, split: Shape, order: Shape) -> np.ndarray:
        return input.reshape(split).transpose(order)


class Reshape(Movement, name="ttir.reshape"):
    shape: Shape = attr(I32_LIST)

    def result_shape(self) -> Shape:
        return shapes.reshaped(self, self.input.shape, self.shape)


class Permute(Movement, name="ttir.permute"):
    permutation: tuple[int, ...] = attr(I64_ARRAY)

    def result_shape(self) -> Shape:
        return shapes.permuted(self, self.input.shape, self.permutation)


class Broadcast(Movement, name="ttir.broadcast"):
    """Repeats each dimension of size 1 as often as `broadcast_dimensions` says."""

    broadcast_dimensions: Shape = attr(I64_ARRAY)

    def result_shape(self) -> Shape:
        pairs = list(zip(self.input.shape, self.broadcast_dimensions, strict=True))
        self.require(all(1 in pair for pair in pairs), f"can repeat only dimensions of size 1 of {self.input.shape}")
        return tuple(size * count for size, count in pairs)


class Slice(Movement, name="ttir.slice_static"):
    begins: Shape = attr(I32_LIST)
    ends: Shape = attr(I32_LIST)
    step: Shape = attr(I32_LIST)

    def result_shape(self) -> Shape:
        return shapes.sliced(self, self.input.shape, self.begins, self.ends, self.step)


class Pad(TensorOp, name="ttir.pad"):
    """`padding` is low and high for the first dimension, then for the second, and so on."""

    input: Tensor
    padding: tuple[int, ...]
    value: float

    @property
    def pairs(self) -> tuple[tuple[int, int], ...]:
        return tuple(zip(self.padding[::2], self.padding[1::2]))

    def infer(self) -> TensorSpec:
        return TensorSpec(shapes.padded(self, self.input.shape, self.pairs), self.input.dtype)


class Concat(TensorOp, name="ttir.concat"):
    inputs: tuple[Tensor, ...]
    dim: int = attr(SI32)

    def infer(self) -> TensorSpec:
        self.require(len({part.dtype for part in self.inputs}) == 1, "needs inputs of one element type")
        shape = shapes.concatenated(self, [part.shape for part in self.inputs], self.dim)
        return TensorSpec(shape, self.inputs[0].dtype)


class Embedding(TensorOp, name="ttir.embedding"):
    """The rows of `weight` at the positions in `input`, which must be in range."""

    input: Tensor
    weight: Tensor

    def infer(self) -> TensorSpec:
        self.require(self.weight.rank == 2, f"needs a table of rank 2, not {self.weight.spec}")
        return TensorSpec((*self.input.shape, self.weight.shape[1]), self.weight.dtype)


class Gather(TensorOp, name="ttir.gather"):
    """NumPy's take_along_axis: `index` is in range, and broadcasts along the other dimensions."""

    input: Tensor
    index: Tensor
    dim: int = attr(I32)

    def infer(self) -> TensorSpec:
        shape = shapes.resized(self.input.shape, self.dim, self.index.shape[self.dim])
        self.require(shapes.broadcast(self, shape, self.index.shape) == shape, f"cannot index {self.input.spec}")
        return TensorSpec(shape, self.input.dtype)


class Scatter(TensorOp, name="ttir.scatter"):
    """The inverse of gather, onto a copy of `input`. Of several values for one place one wins, or all are added."""

    input: Tensor
    index: Tensor
    updates: Tensor
    dim: int = attr(I32)
    accumulate: bool = False

    def infer(self) -> TensorSpec:
        shape = shapes.resized(self.input.shape, self.dim, self.index.shape[self.dim])
        fits = self.updates.shape == shape == shapes.broadcast(self, shape, self.index.shape)
        self.require(fits, f"cannot put {self.updates.spec} into {self.input.spec} at {self.index.spec}")
        return self.input.spec


class UpdateSlice(TensorOp, name="ttir.update_slice"):
    """`input` with `patch` written along `dim` from the scalar `start`, which is in range."""

    input: Tensor
    patch: Tensor
    start: Tensor
    dim: int = attr(I32)

    def infer(self) -> TensorSpec:
        fits = shapes.resized(self.patch.shape, self.dim, self.input.shape[self.dim]) == self.input.shape
        self.require(fits and self.start.size == 1, f"cannot write {self.patch.spec} into {self.input.spec}")
        return self.input.spec

    @staticmethod
    def reference(input: np.ndarray, patch: np.ndarray, start: np.ndarray, dim: int) -> np.ndarray:
        result, begin = input.copy(), int(start.item())
        result[(slice(None),) * dim + (slice(begin, begin + patch.shape[dim]),)] = patch
        return result


class KernelCall(Op, name="ttir.kernel_call"):
    """A kernel that the user wrote."""

    inputs: tuple[Tensor, ...]
    kernel: KernelDefinition = attr(symbol)

    def infer(self) -> Sequence[TensorSpec]:
        given = tuple(tensor.spec[:2] for tensor in self.inputs)
        self.require(given == self.kernel.kernel.inputs, "has other inputs than its kernel takes")
        self.require(not self.kernel.kernel.formula, "takes no kernel with a formula, which only the compiler gives")
        return [TensorSpec(*output) for output in self.kernel.kernel.outputs]


class CustomCall(Op, name="ttir.custom_call"):
    """A routine of the host, by its name in the runtime's fixed table."""

    inputs: tuple[Tensor, ...]
    target: str
    config: Mapping[str, Any]
    specs: Sequence[TensorSpec] = from_result()
    has_side_effect: bool = False

    def infer(self) -> Sequence[TensorSpec]:
        self.has_effects = self.has_side_effect  # type: ignore[misc]
        return self.specs
