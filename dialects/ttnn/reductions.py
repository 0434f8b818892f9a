"""Calls that work along a dimension."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ttc.dialects import shapes
from ttc.dialects.kit import Op, Tensor, TensorOp
from ttc.dialects.ttnn.result import like
from ttc.runtime.hardware.tensors import TensorSpec

# The keyword arguments of one of ttnn's config classes. A compute config has math_fidelity ("LoFi" to "HiFi4"),
# math_approx_mode, fp32_dest_acc_en and packer_l1_acc.
Config = Mapping[str, Any]


class Reduction(TensorOp):
    input_tensor: Tensor
    dim: tuple[int, ...]
    keepdim: bool = True
    compute_kernel_config: Config | None = None

    def infer(self) -> TensorSpec:
        return like(self.input_tensor, shapes.reduced(self, self.input_tensor.shape, self.dim, self.keepdim))


class Sum(Reduction, name="ttnn.sum"): ...


class Mean(Reduction, name="ttnn.mean"): ...


class Max(Reduction, name="ttnn.max"): ...


class Min(Reduction, name="ttnn.min"): ...


class Argmax(TensorOp, name="ttnn.argmax"):
    input_tensor: Tensor
    dim: int
    keepdim: bool = True

    def infer(self) -> TensorSpec:
        shape = shapes.reduced(self, self.input_tensor.shape, [self.dim], self.keepdim)
        return like(self.input_tensor, shape, "uint32", "row_major")


class Cumsum(TensorOp, name="ttnn.cumsum"):
    input: Tensor
    dim: int

    def infer(self) -> TensorSpec:
        shapes.axis(self, self.dim, self.input.rank)
        return like(self.input)


class Sort(Op, name="ttnn.sort"):
    """Gives the values and their old positions."""

    input_tensor: Tensor
    dim: int
    descending: bool = False
    stable: bool = True

    def infer(self) -> Sequence[TensorSpec]:
        self.require(self.input_tensor.dtype == "float32", "is used on float32 only, whose positions are 32 bits wide")
        return like(self.input_tensor), like(self.input_tensor, dtype="uint32")


class Softmax(TensorOp, name="ttnn.softmax"):
    input_tensor: Tensor
    dim: int
    numeric_stable: bool = True
    compute_kernel_config: Config | None = None

    def infer(self) -> TensorSpec:
        shapes.axis(self, self.dim, self.input_tensor.rank)
        return like(self.input_tensor)


class LogSoftmax(TensorOp, name="ttnn.moreh_logsoftmax"):
    input_tensor: Tensor
    dim: int
    compute_kernel_config: Config | None = None

    def infer(self) -> TensorSpec:
        shapes.axis(self, self.dim, self.input_tensor.rank)
        return like(self.input_tensor)


class Norm(TensorOp):
    """Over the last dimension; `weight` and `bias` are [1, width] or [width]."""

    input_tensor: Tensor
    epsilon: float
    weight: Tensor | None = None
    bias: Tensor | None = None
    compute_kernel_config: Config | None = None

    def infer(self) -> TensorSpec:
        row = (1, self.input_tensor.shape[-1])
        self.require(
            all(operand.shape in (row, row[1:]) for operand in self.operands[1:]), f"needs a weight and bias of {row}"
        )
        return like(self.input_tensor)


class LayerNorm(Norm, name="ttnn.layer_norm"): ...


class RmsNorm(Norm, name="ttnn.rms_norm"): ...
