"""Ops that work along dimensions."""

from __future__ import annotations

from typing import Any

import numpy as np

from ttc.dialects.kit import I32_LIST, SI32, Tensor, TensorOp, attr
from ttc.hardware import shapes
from ttc.hardware.tensors import TensorSpec
from ttc.hardware.values import formulas


class Reduction(TensorOp):
    input: Tensor
    dim_arg: tuple[int, ...] = attr(I32_LIST)
    keep_dim: bool = True

    def infer(self) -> TensorSpec:
        return TensorSpec(shapes.reduced(self, self.input.shape, self.dim_arg, self.keep_dim), self.input.dtype)


class Sum(Reduction, name="ttir.sum"): ...


class Mean(Reduction, name="ttir.mean"): ...


class Max(Reduction, name="ttir.max"): ...


class Min(Reduction, name="ttir.min"): ...


class Argmax(Reduction, name="ttir.argmax"):
    """The first position of the largest value, or of a NaN."""

    def infer(self) -> TensorSpec:
        self.require(len(self.dim_arg) == 1, "works along one dimension")
        return super().infer()._replace(dtype="int32")


class AlongDimension(TensorOp):
    input: Tensor
    dimension: int = attr(SI32)

    def infer(self) -> TensorSpec:
        shapes.axis(self, self.dimension, self.input.rank)
        return self.input.spec


class Cumsum(AlongDimension, name="ttir.cumsum"): ...


class Argsort(AlongDimension, name="ttir.argsort"):
    """The positions that sort integer keys upwards; equal keys keep their order."""

    def infer(self) -> TensorSpec:
        return super().infer()._replace(dtype="int32")


class Softmax(AlongDimension, name="ttir.softmax"):
    """exp(x) / sum(exp(x)); `numericStable` subtracts the maximum first."""

    numericStable: bool = False

    @staticmethod
    def reference(input: np.ndarray, dimension: int, numericStable: bool) -> np.ndarray:
        return formulas.softmax(input, dimension)


class LogSoftmax(AlongDimension, name="ttir.log_softmax"):
    @staticmethod
    def reference(input: np.ndarray, dimension: int) -> np.ndarray:
        return formulas.log_softmax(input, dimension)


class Norm(TensorOp):
    """Over the last dimension, then times `weight` and plus `bias`, which are vectors."""

    input: Tensor
    epsilon: float
    weight: Tensor | None = None
    bias: Tensor | None = None

    def infer(self) -> TensorSpec:
        row = self.input.shape[-1:]
        self.require(row and all(part.shape == row for part in self.operands[1:]), f"needs a weight and bias of {row}")
        return self.input.spec

    @classmethod
    def reference(cls, input: np.ndarray, epsilon: float, weight: Any = None, bias: Any = None) -> np.ndarray:
        return formulas.normalised(input, epsilon, weight, bias, is_centred=cls is LayerNorm)


class LayerNorm(Norm, name="ttir.layer_norm"):
    """(x - mean(x)) / sqrt(variance(x) + epsilon)"""


class RmsNorm(Norm, name="ttir.rms_norm"):
    """x / sqrt(mean(x * x) + epsilon)"""
