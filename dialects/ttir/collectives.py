"""Ops whose result on one chip depends on other chips, or on where the chip is in the mesh."""

from __future__ import annotations

from ttc.dialects.kit import SI32, Tensor, TensorOp, attr
from ttc.hardware import shapes
from ttc.hardware.tensors import Shape, TensorSpec


class Collective(TensorOp):
    input: Tensor

    def infer(self) -> TensorSpec:
        return self.input.spec


class CollectivePermute(Collective, name="ttir.collective_permute"):
    """Pairs of positions in the mesh. A chip that is no target gets zeros."""

    source_target_pairs: tuple[tuple[int, int], ...]


class InGroups(Collective):
    """Within each of `Mesh.groups(cluster_axis)`, in that order."""

    group_size: int
    cluster_axis: int | None = None

    def _split(self, shape: Shape, dimension: int) -> Shape:
        at = shapes.axis(self, dimension, len(shape))
        self.require(shape[at] % self.group_size == 0, f"cannot split {shape[at]} among {self.group_size} chips")
        return (*shape[:at], shape[at] // self.group_size, *shape[at + 1 :])

    def _joined(self, shape: Shape, dimension: int) -> Shape:
        at = shapes.axis(self, dimension, len(shape))
        return (*shape[:at], shape[at] * self.group_size, *shape[at + 1 :])


class AllReduce(InGroups, name="ttir.all_reduce"):
    """The sum."""


class AllGather(InGroups, name="ttir.all_gather"):
    all_gather_dim: int = attr(SI32, default=0)

    def infer(self) -> TensorSpec:
        return TensorSpec(self._joined(self.input.shape, self.all_gather_dim), self.input.dtype)


class ReduceScatter(InGroups, name="ttir.reduce_scatter"):
    """The n-th chip of a group gets the n-th part of the sum."""

    scatter_dim: int = attr(SI32, default=0)

    def infer(self) -> TensorSpec:
        return TensorSpec(self._split(self.input.shape, self.scatter_dim), self.input.dtype)


class MeshPartition(InGroups, name="ttir.mesh_partition"):
    """The n-th chip of a group keeps the n-th part of its own tensor. Nothing crosses a link."""

    dim: int = attr(SI32, default=0)

    def infer(self) -> TensorSpec:
        return TensorSpec(self._split(self.input.shape, self.dim), self.input.dtype)


class AllToAll(InGroups, name="ttir.all_to_all"):
    """The n-th chip of a group gets the n-th part of each chip's tensor, and joins them."""

    split_dim: int = attr(SI32, default=0)
    concat_dim: int = attr(SI32, default=0)

    def infer(self) -> TensorSpec:
        shape = self._joined(self._split(self.input.shape, self.split_dim), self.concat_dim)
        return TensorSpec(shape, self.input.dtype)
