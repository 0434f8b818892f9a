"""Mixtures of experts."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import ndarray as Array

from ttc.dialects.kit import Tensor, TensorOp, from_result
from ttc.hardware.tensors import TensorSpec


class ExpertMatmul(TensorOp, name="ttir.expert_matmul"):
    """`a[i] @ b[experts[i]]`, where `a` may be one matrix for all `i`. There are at most as many `experts` as `b` has.

    `weight_format` is as for a matmul.
    """

    a: Tensor
    b: Tensor
    experts: Tensor
    dtype: str = from_result()
    weight_format: str | None = None

    def infer(self) -> TensorSpec:
        a, b, count = self.a.shape, self.b.shape, self.experts.size
        self.require(len(a) == len(b) == 3 and a[0] in (1, count) and a[2] == b[1], f"cannot multiply {a} by {b}")
        self.require(self.experts.rank == 1 and count <= b[0], f"needs a vector of at most {b[0]} experts")
        return TensorSpec((count, a[1], b[2]), self.dtype)

    @staticmethod
    def reference(a: Array, b: Array, experts: Array, **roundings: Any) -> Array:
        return np.stack([a[i % len(a)] @ b[int(expert)] for i, expert in enumerate(experts)])
