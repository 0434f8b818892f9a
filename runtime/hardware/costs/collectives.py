"""Calls across chips. A group is a line of chips, and a call takes as long as its busiest link."""

from typing import NamedTuple

from ttc.runtime.hardware.costs.cost import Cost, in_sequence
from ttc.runtime.hardware.costs.kernel import Machine, Model, stream
from ttc.runtime.hardware.mesh import Mesh
from ttc.runtime.hardware.rules.collectives import ALL_TO_ALL, POINT_TO_POINT, scatter_dim
from ttc.runtime.hardware.tensors import DRAM, TensorSpec, stored_bytes
from ttc.runtime.program import Operation


class _Transfer(NamedTuple):
    """One device program of a call, in one group of chips."""

    read: TensorSpec  # by each chip, from its own memory
    written: TensorSpec
    hops: int = 0
    busiest_link_bytes: int = 0  # in one direction
    link_bytes: int = 0  # on all links


def _gather(part: TensorSpec, whole: TensorSpec, chips: int) -> _Transfer:
    """Every part crosses every link once. Summing and scattering is the same traffic in reverse."""
    others = (chips - 1) * stored_bytes(part)
    return _Transfer(part, whole, chips - 1, others, chips * others)


def _scatter(whole: TensorSpec, part: TensorSpec, chips: int) -> _Transfer:
    return _gather(part, whole, chips)._replace(read=whole, written=part)


def _resized(spec: TensorSpec, dim: int, size: int) -> TensorSpec:
    return spec._replace(shape=(*spec.shape[:dim], size, *spec.shape[dim + 1 :]), memory=DRAM)


def _transfers(op: Operation) -> list[_Transfer]:
    source, result = op.operand("input_tensor"), op.result
    size = stored_bytes(source)
    if op.name == POINT_TO_POINT:
        hops = sum(abs(a - b) for a, b in zip(op.attributes["sender_coord"], op.attributes["receiver_coord"]))
        return [_Transfer(source, result, hops, size if hops else 0, size * hops)]
    chips = op.attributes["group_size"]
    if op.name == "ttnn.mesh_partition":
        return [_Transfer(result._replace(memory=source.memory), result)]
    if op.name == "ttnn.all_gather":
        return [_gather(source, result, chips)]
    if op.name == "ttnn.reduce_scatter":
        return [_scatter(source, result, chips)]
    if op.name == ALL_TO_ALL:
        crossings = [left * (chips - left) * size // chips for left in range(1, chips)]
        return [_Transfer(source, result, chips - 1, max(crossings), 2 * sum(crossings))]
    if (dim := scatter_dim(source.shape, chips)) is not None:
        part = _resized(source, dim, source.shape[dim] // chips)
        return [_scatter(source, part, chips), _gather(part, result, chips)]
    copies = _resized(source, 0, source.shape[0] * chips)
    return [_gather(source, copies, chips), _Transfer(copies, copies), _Transfer(copies, result)]


def _cost(transfer: _Transfer, machine: Machine) -> Cost:
    chip, local = machine.chip, stream(machine, [transfer.read], [transfer.written]).finish()
    on_link_ns = transfer.busiest_link_bytes / (chip.usable_links * chip.link_gb_per_s * chip.link_efficiency)
    latency_ns = transfer.hops * chip.link_hop_ns
    ns = max(local.kernel_ns, on_link_ns) + latency_ns
    return local._replace(kernel_ns=ns, bound="link" if max(on_link_ns, latency_ns) > local.kernel_ns else local.bound)


def _collective(op: Operation, machine: Machine) -> Cost:
    return in_sequence(_cost(transfer, machine) for transfer in _transfers(op))


MODELS: dict[str, Model] = dict.fromkeys(
    ("ttnn.all_reduce", "ttnn.all_gather", "ttnn.reduce_scatter", "ttnn.mesh_partition", ALL_TO_ALL, POINT_TO_POINT),
    _collective,
)


def link_bytes(op: Operation, mesh: Mesh) -> int:
    """What any op sends over all the links of the mesh. A byte counts once for each link that it crosses."""
    if op.name not in MODELS:
        return 0
    groups = mesh.size // op.attributes.get("group_size", mesh.size)
    return groups * sum(transfer.link_bytes for transfer in _transfers(op))
