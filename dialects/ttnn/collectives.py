"""Calls that work across the chips of a mesh, within each column (`cluster_axis` 0) or row (1) of it.

`group_size` is no argument of ttnn, which reads it from the open mesh; it is here for the rules and the cost model.
"""

from __future__ import annotations

from ttc.dialects import shapes
from ttc.dialects.kit import Tensor, TensorOp
from ttc.dialects.ttnn.result import like
from ttc.runtime.hardware.tensors import Shape, TensorSpec


class InGroups(TensorOp):
    input_tensor: Tensor
    cluster_axis: int
    group_size: int

    def _joined(self, shape: Shape, dim: int) -> Shape:
        return shapes.resized(shape, dim, shape[shapes.axis(self, dim, len(shape))] * self.group_size)

    def _split(self, shape: Shape, dim: int) -> Shape:
        size = shape[shapes.axis(self, dim, len(shape))]
        self.require(self.group_size > 0 and size % self.group_size == 0, f"cannot split {size} in {self.group_size}")
        return shapes.resized(shape, dim, size // self.group_size)


class AllReduce(InGroups, name="ttnn.all_reduce"):
    """The sum."""

    def infer(self) -> TensorSpec:
        return like(self.input_tensor)


class AllGather(InGroups, name="ttnn.all_gather"):
    dim: int

    def infer(self) -> TensorSpec:
        return like(self.input_tensor, self._joined(self.input_tensor.shape, self.dim))


class MeshPartition(InGroups, name="ttnn.mesh_partition"):
    """The n-th chip keeps the n-th part of its own tensor."""

    dim: int

    def infer(self) -> TensorSpec:
        return like(self.input_tensor, self._split(self.input_tensor.shape, self.dim))


class ReduceScatter(MeshPartition, name="ttnn.reduce_scatter"):
    """The n-th chip gets the n-th part of the sum."""

    use_l1_small_for_semaphores: bool = True


class AllToAll(InGroups, name="ttnn.experimental.all_to_all_async_generic"):
    """The n-th chip gets the n-th part along `out_dim` from each chip, and joins them along `in_dim`."""

    in_dim: int
    out_dim: int
    topology: str = "Linear"

    def infer(self) -> TensorSpec:
        return like(self.input_tensor, self._joined(self._split(self.input_tensor.shape, self.out_dim), self.in_dim))


class PointToPoint(TensorOp, name="ttnn.point_to_point"):
    """Writes the sender's `input_tensor` over the receiver's `output_tensor`, and gives that tensor."""

    has_effects = True
    output_tensor: Tensor
    input_tensor: Tensor
    sender_coord: tuple[int, int]
    receiver_coord: tuple[int, int]
    topology: str = "Linear"

    def infer(self) -> TensorSpec:
        self.require(self.input_tensor.shape == self.output_tensor.shape, "needs two tensors of one shape")
        return self.output_tensor.spec
