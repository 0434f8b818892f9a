"""Calls across chips. Each kernel takes one operand's contents on all chips, and gives the result's."""

from collections.abc import Callable, Sequence

import numpy as np

from ttc.runtime.devices.sim.contents import Contents
from ttc.runtime.errors import DeviceError
from ttc.runtime.hardware.mesh import Mesh
from ttc.runtime.hardware.rules.collectives import ALL_TO_ALL, POINT_TO_POINT
from ttc.runtime.program import Operation

OnChips = Sequence[Contents]
InGroup = Callable[[Operation, OnChips], OnChips]
AcrossMesh = Callable[..., OnChips]


def _sum(op: Operation, group: OnChips) -> Contents:
    """A sum travels from chip to chip in its tensor's format, and so rounds at each."""
    total, spec = group[0], op.operand("input_tensor")
    for contents in group[1:]:
        total = Contents.computed(total.numbers + contents.numbers, spec)
    return total


def _part(op: Operation, whole: Contents, index: int) -> Contents:
    part = np.split(whole.array, op.attributes["group_size"], op.attributes["dim"])[index]
    return Contents.moved(part.copy(), op.result, whole)


def _all_reduce(op: Operation, group: OnChips) -> OnChips:
    return [_sum(op, group)] * len(group)


def _all_gather(op: Operation, group: OnChips) -> OnChips:
    joined = np.concatenate([contents.array for contents in group], op.attributes["dim"])
    return [Contents.moved(joined, op.result, *group)] * len(group)


def _mesh_partition(op: Operation, group: OnChips) -> OnChips:
    return [_part(op, contents, index) for index, contents in enumerate(group)]


def _reduce_scatter(op: Operation, group: OnChips) -> OnChips:
    return _mesh_partition(op, _all_reduce(op, group))


def _all_to_all(op: Operation, group: OnChips) -> OnChips:
    sent = [np.split(contents.array, len(group), op.attributes["out_dim"]) for contents in group]
    return [Contents.moved(np.concatenate(parts, op.attributes["in_dim"]), op.result, *group) for parts in zip(*sent)]


def _in_groups(kernel: InGroup) -> Callable[[Operation, Mesh], AcrossMesh]:
    def build(op: Operation, mesh: Mesh) -> AcrossMesh:
        groups = mesh.groups(op.attributes["cluster_axis"])
        if len(groups[0]) != op.attributes["group_size"]:
            raise DeviceError(f"{op.name} joins {op.attributes['group_size']} chips, but the mesh is {mesh}")

        def compute(input_tensor: OnChips) -> OnChips:
            results: dict[int, Contents] = {}
            for group in groups:
                results.update(zip(group, kernel(op, [input_tensor[position] for position in group])))
            return [results[position] for position in range(mesh.size)]

        return compute

    return build


def _point_to_point(op: Operation, mesh: Mesh) -> AcrossMesh:
    ends = [op.attributes[name] for name in ("sender_coord", "receiver_coord")]
    if not all(0 <= at < size for end in ends for at, size in zip(end, mesh.shape)):
        raise DeviceError(f"{op.name} names a chip outside the mesh, which is {mesh}")
    sender, receiver = (row * mesh.shape[1] + column for row, column in ends)
    return lambda output_tensor, input_tensor: [
        input_tensor[sender] if position == receiver else kept for position, kept in enumerate(output_tensor)
    ]


KERNELS: dict[str, Callable[[Operation, Mesh], AcrossMesh]] = {
    "ttnn.all_reduce": _in_groups(_all_reduce),
    "ttnn.all_gather": _in_groups(_all_gather),
    "ttnn.reduce_scatter": _in_groups(_reduce_scatter),
    "ttnn.mesh_partition": _in_groups(_mesh_partition),
    ALL_TO_ALL: _in_groups(_all_to_all),
    POINT_TO_POINT: _point_to_point,
}
