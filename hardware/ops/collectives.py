"""Calls across chips, on whole tiles of rank 4. ttnn has slower routes for other forms, which ttc builds itself.

A group is a column (`cluster_axis` 0) or a row (1) of the mesh, and a call takes as long as its busiest link.
Its chips form a line, or a ring, in which half of the bytes go each way round.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np

from ttc.hardware import shapes
from ttc.hardware.attributes import Choice, Packed
from ttc.hardware.costs import moves
from ttc.hardware.costs.constants import RING_START_NS, RING_SUM_EFFICIENCY
from ttc.hardware.costs.cost import Cost, in_sequence
from ttc.hardware.costs.kernel import Machine, stream
from ttc.hardware.dtypes import NATIVE_FLOATS, PLAIN_FORMATS
from ttc.hardware.expressions import Call, Expression
from ttc.hardware.footprint import BOOKKEEPING_BYTES, WORD_TILE, Footprint, Scratch
from ttc.hardware.mesh import Mesh
from ttc.hardware.ops.definition import DeviceOp, like
from ttc.hardware.ops.reductions import Sum
from ttc.hardware.program import Operation, Value
from ttc.hardware.targets import BLACKHOLE, TILE, Chip
from ttc.hardware.tensors import DRAM, Shape, TensorSpec, ceil_div, stored_bytes
from ttc.hardware.values.contents import Contents

RANK = 4
PACKET_BYTES = 12 * WORD_TILE  # a few packets on their way to a link
SUMMING_BYTES = 48 * WORD_TILE  # a batch of tiles each: own, received, summed and leaving
SENDING_TEMPORARY = TensorSpec((TILE, TILE * 32), "float32", "tile", DRAM)  # 128 KiB, whatever is sent

NARROW = ("bfloat8_b",)  # sums and gathers take it too

Topology = Annotated[str, Choice.of_enum("a topology", "Topology", "Linear", "Ring")]
Line = Annotated[str, Choice.of_enum("a topology of this call", "Topology", "Linear")]
Coordinate = Annotated[tuple[int, int], Packed("MeshCoordinate")]
OnChips = Sequence[Contents]


def cuts_between_tiles(part: Shape, dim: int) -> bool:
    """Whether parts of this shape lie side by side along `dim` with no padding between them."""
    return dim < len(part) - 2 or part[dim] % TILE == 0


def scatter_dim(shape: Shape, chips: int) -> int | None:
    """Where all_reduce splits its tensor to scatter and gather it; None where it gathers every copy and sums those."""
    in_tiles = (*shape[:-2], *(ceil_div(size, TILE) for size in shape[-2:]))
    dim = next((dim for dim in reversed(range(len(shape))) if in_tiles[dim] % chips == 0), None)
    return dim if dim is not None and cuts_between_tiles(shape, dim) else None


def semaphore_bytes(ops: Iterable[Operation], chip: Chip) -> int:
    """What a program's calls keep at the top of each core's L1. Equal calls share theirs."""
    keeping = (op for op in ops if isinstance(op, DeviceOp) and op.semaphores)
    calls = {(op.name, repr(op.attributes), op.result): op.semaphores for op in keeping}
    return sum(calls.values()) * chip.dram_alignment


class _Transfer(NamedTuple):
    """One device program of a call, in one group of chips."""

    read: TensorSpec  # by each chip, from its own memory
    written: TensorSpec
    hops: int = 0
    busiest_link_bytes: int = 0  # in one direction
    link_bytes: int = 0  # on all links
    adds: bool = False  # each chip adds its own part to what it passes on
    is_ring: bool = False

    def cost(self, machine: Machine) -> Cost:
        chip, constants, local = machine.chip, machine.constants, stream(machine, [self.read], [self.written]).finish()
        if not self.hops:
            return local
        is_blackhole = chip.arch == BLACKHOLE.arch
        in_pair = constants.blackhole_pair_efficiency if is_blackhole else constants.wormhole_pair_efficiency
        efficiency = in_pair if self.hops == 1 else constants.link_efficiency
        if self.is_ring:
            efficiency = 2 * (RING_SUM_EFFICIENCY if self.adds else efficiency)
        on_link_ns = self.busiest_link_bytes / (chip.usable_links * chip.link_gb_per_s * efficiency)
        hop_ns = constants.link_hop_ns + self.adds * constants.link_sum_ns
        latency_ns = constants.link_start_cycles / chip.clock_ghz + self.hops * hop_ns
        latency_ns += RING_START_NS * (self.is_ring and not self.adds)
        bound = "link" if max(on_link_ns, latency_ns) > local.kernel_ns else local.bound
        ns = max(local.kernel_ns, on_link_ns) + latency_ns
        return local._replace(kernel_ns=ns, bound=bound, cores=chip.usable_links)


def _gather(part: TensorSpec, whole: TensorSpec, chips: int) -> _Transfer:
    """Every part crosses every link once. Summing and scattering is the same traffic in reverse."""
    others = (chips - 1) * stored_bytes(part)
    return _Transfer(part, whole, chips - 1, others, chips * others)


def _scatter(whole: TensorSpec, part: TensorSpec, chips: int) -> _Transfer:
    return _gather(part, whole, chips)._replace(read=whole, written=part, adds=True)


def _resized(spec: TensorSpec, dim: int, size: int) -> TensorSpec:
    return like(spec, shapes.resized(spec.shape, dim, size))


def _copies(spec: TensorSpec, count: int) -> TensorSpec:
    return _resized(spec, 0, spec.shape[0] * count)


class Collective(DeviceOp):
    def _source(self, formats: tuple[str, ...]) -> TensorSpec:
        source = self.require_plain(formats, "tile")
        self.require(len(source.shape) == RANK, f"needs a tensor of rank {RANK}")
        in_dram = all(spec.memory == DRAM for spec in self.specs)
        self.require(in_dram or not self.semaphores, "needs DRAM, as its semaphores outlive it in L1")
        return source

    @property
    def _is_ring(self) -> bool:
        return getattr(self, "topology", None) == "Ring"

    def _transfers(self) -> list[_Transfer]:
        raise NotImplementedError

    def cost(self, machine: Machine) -> Cost:
        return in_sequence(each._replace(is_ring=self._is_ring).cost(machine) for each in self._transfers())

    def link_bytes(self, mesh: Mesh) -> int:
        return sum(transfer.link_bytes for transfer in self._transfers())

    def require_mesh(self, mesh: Mesh) -> None:
        raise NotImplementedError

    def across(self, mesh: Mesh, inputs: Sequence[OnChips]) -> OnChips:
        """The result on each chip, from each input on each chip."""
        raise NotImplementedError


class InGroups(Collective):
    """`compute` takes and gives the contents on the chips of one group."""

    input_tensor: TensorSpec
    cluster_axis: int
    group_size: int

    def ttnn_arguments(self) -> dict[str, Expression]:
        given = super().ttnn_arguments()
        del given["group_size"]  # ttnn reads it from the open mesh
        return given

    def _joined(self, shape: Shape, dim: int) -> Shape:
        return shapes.resized(shape, dim, shape[shapes.axis(self, dim, len(shape))] * self.group_size)

    def _split(self, shape: Shape, dim: int) -> Shape:
        size = shape[shapes.axis(self, dim, len(shape))]
        self.require(self.group_size > 0 and size % self.group_size == 0, f"cannot split {size} in {self.group_size}")
        return shapes.resized(shape, dim, size // self.group_size)

    def _source(self, formats: tuple[str, ...]) -> TensorSpec:
        is_group = self.cluster_axis in (0, 1) and self.group_size > 1
        self.require(is_group, "needs several chips along axis 0 or 1 of the mesh")
        return super()._source(formats)

    def _require_whole_tiles(self, part: TensorSpec, dim: int) -> None:
        self.require(0 <= dim < RANK and cuts_between_tiles(part.shape, dim), f"needs parts of whole tiles along {dim}")

    def link_bytes(self, mesh: Mesh) -> int:
        return mesh.size // self.group_size * super().link_bytes(mesh)

    def require_mesh(self, mesh: Mesh) -> None:
        fits = len(mesh.groups(self.cluster_axis)[0]) == self.group_size
        self.require(fits, f"joins {self.group_size} chips, but the mesh is {mesh}")
        self.require(not self._is_ring or self.group_size == mesh.size > 2, f"has no ring in a {mesh} mesh")

    def across(self, mesh: Mesh, inputs: Sequence[OnChips]) -> OnChips:
        results: dict[int, Contents] = {}
        for group in mesh.groups(self.cluster_axis):
            results.update(zip(group, self.compute([inputs[0][position] for position in group])))
        return [results[position] for position in range(mesh.size)]

    def _sums(self, group: OnChips) -> OnChips:
        """A sum travels from chip to chip in its tensor's format, and so rounds at each."""
        total = group[0]
        for contents in group[1:]:
            total = Contents.computed(total.numbers + contents.numbers, self.input_tensor)
        return [total] * len(group)


class AllReduce(InGroups, name="ttnn.all_reduce"):
    """The sum. Round a ring, ttnn would keep the parts of a small one in L1, which no plan counts."""

    topology: Line = "Linear"
    semaphores, profiled_as = 4, ("AllReduceAsync", "allreduce")

    def rule(self, chip: Chip) -> Scratch:
        source, chips, call = self._source((*NATIVE_FLOATS, *NARROW)), self.group_size, Footprint(chip)
        call.buffers(SUMMING_BYTES)
        if scatter_dim(source.shape, chips) is not None:
            call.keep(_copies(source, 3))  # as reduce_scatter, and the scattered sum
            return call.scratch()
        self.require_formats(NATIVE_FLOATS, source)
        call.keep_all([_copies(source, chips)] * 2)  # as they arrive, and joined
        if source.dtype == "float32":  # summed along the rows of tiles, each padded
            batch, channels, height, width = source.shape
            call.keep(_copies(source, chips))
            call.keep_all([source._replace(shape=(batch * channels * height, rows, width)) for rows in (chips, 1)])
        return call.scratch()

    def _transfers(self) -> list[_Transfer]:
        source, chips = self.input_tensor, self.group_size
        if (dim := scatter_dim(source.shape, chips)) is not None:
            part = _resized(source, dim, source.shape[dim] // chips)
            return [_scatter(source, part, chips), _gather(part, self.result, chips)]
        copies = _copies(source, chips)
        return [_gather(source, copies, chips), _Transfer(copies, copies)]

    def cost(self, machine: Machine) -> Cost:
        """Gathered copies are then summed on each chip: float32 by a reduction, along a dimension of their own."""
        source, chips = self.input_tensor, self.group_size
        if scatter_dim(source.shape, chips) is not None:
            return super().cost(machine)
        copies = source._replace(shape=(chips, *source.shape))
        summing = stream(machine, [copies], [self.result]).finish()
        if source.dtype == "float32":
            reduction = Sum(copies, (0,), results=(Value(0, self.result._replace(shape=(1, *source.shape))),))
            summing = in_sequence([moves.copy(machine, copies, copies), reduction.cost(machine)])
        return in_sequence([super().cost(machine), summing])

    def compute(self, group: OnChips) -> OnChips:
        return self._sums(group)


class AllGather(InGroups, name="ttnn.all_gather"):
    dim: int
    topology: Topology = "Linear"
    positional, profiled_as = ("input_tensor", "dim"), ("AllGather", "allgatherasync")

    def ttnn_arguments(self) -> dict[str, Expression]:
        given = super().ttnn_arguments()
        del given["topology"]  # ttnn takes a ring wherever the open mesh has one
        return given

    def infer(self) -> TensorSpec:
        return like(self.input_tensor, self._joined(self.input_tensor.shape, self.dim))

    def rule(self, chip: Chip) -> Scratch:
        self._require_whole_tiles(self._source((*PLAIN_FORMATS, *NARROW)), self.dim)
        return Scratch(PACKET_BYTES)

    def _transfers(self) -> list[_Transfer]:
        return [_gather(self.input_tensor, self.result, self.group_size)]

    def compute(self, group: OnChips) -> OnChips:
        joined = np.concatenate([contents.array for contents in group], self.dim)
        return [Contents.moved(joined, self.result, *group)] * len(group)


class MeshPartition(InGroups, name="ttnn.mesh_partition"):
    """The n-th chip keeps the n-th part of its own tensor."""

    dim: int
    positional = "input_tensor", "dim"

    def infer(self) -> TensorSpec:
        return like(self.input_tensor, self._split(self.input_tensor.shape, self.dim))

    def rule(self, chip: Chip) -> Scratch:
        self._source(PLAIN_FORMATS)
        self._require_whole_tiles(self.result, self.dim)
        return Scratch(2 * WORD_TILE + BOOKKEEPING_BYTES)

    def _transfers(self) -> list[_Transfer]:
        return [_Transfer(self.result._replace(memory=self.input_tensor.memory), self.result)]

    def compute(self, group: OnChips) -> OnChips:
        parts = (np.split(whole.array, len(group), self.dim)[index] for index, whole in enumerate(group))
        return [Contents.moved(part.copy(), self.result, whole) for part, whole in zip(parts, group)]


class ReduceScatter(MeshPartition, name="ttnn.reduce_scatter"):
    """The n-th chip gets the n-th part of the sum."""

    use_l1_small_for_semaphores: bool = True
    topology: Topology = "Linear"
    profiled_as = "ReduceScatter", "reducescatter(minimal)?async"

    def rule(self, chip: Chip) -> Scratch:
        source, call = self._source((*NATIVE_FLOATS, *NARROW)), Footprint(chip)
        self._require_whole_tiles(self.result, self.dim)
        self.require(self.use_l1_small_for_semaphores, "must keep its semaphores out of the tensors' L1")
        call.buffers(SUMMING_BYTES)
        call.keep(_copies(source, 2))  # the sums that travel in each direction
        return call.scratch()

    def _transfers(self) -> list[_Transfer]:
        return [_scatter(self.input_tensor, self.result, self.group_size)]

    def compute(self, group: OnChips) -> OnChips:
        return super().compute(self._sums(group))


class AllToAll(InGroups, name="ttnn.experimental.all_to_all_async_generic"):
    """The n-th chip gets the n-th part along `out_dim` from each chip, and joins them along `in_dim`."""

    in_dim: int
    out_dim: int
    topology: Topology = "Linear"
    profiled_as = "AllToAllAsyncGeneric", "alltoall(async)?"

    def infer(self) -> TensorSpec:
        return like(self.input_tensor, self._joined(self._split(self.input_tensor.shape, self.out_dim), self.in_dim))

    def rule(self, chip: Chip) -> Scratch:
        self._require_whole_tiles(self._source(PLAIN_FORMATS), self.in_dim)
        self._require_whole_tiles(self.result, self.out_dim)
        self.require(self.in_dim != self.out_dim, "needs two different dimensions")
        return Scratch(PACKET_BYTES)

    def _transfers(self) -> list[_Transfer]:
        chips, size = self.group_size, stored_bytes(self.input_tensor)
        crossings = [left * (chips - left) * size // chips for left in range(1, chips)]
        return [_Transfer(self.input_tensor, self.result, chips - 1, max(crossings), 2 * sum(crossings))]

    def compute(self, group: OnChips) -> OnChips:
        sent = [np.split(contents.array, len(group), self.out_dim) for contents in group]
        return [Contents.moved(np.concatenate(parts, self.in_dim), self.result, *group) for parts in zip(*sent)]


class PointToPoint(Collective, name="ttnn.point_to_point"):
    """Writes the sender's `input_tensor` over the receiver's `output_tensor`, and gives that tensor."""

    output_tensor: TensorSpec
    input_tensor: TensorSpec
    sender_coord: Coordinate
    receiver_coord: Coordinate
    topology: Line = "Linear"
    has_effects = writes_in_place = True
    positional, implied, semaphores = ("input_tensor", "sender_coord", "receiver_coord"), (), 1

    def infer(self) -> TensorSpec:
        self.require(self.input_tensor.shape == self.output_tensor.shape, "needs two tensors of one shape")
        return self.output_tensor

    def expression(self) -> Call:
        return replace(super().expression(), wrapper="point_to_point")

    def rule(self, chip: Chip) -> Scratch:
        source, call = self._source(PLAIN_FORMATS), Footprint(chip)
        self.require(self.input_tensor == source, "needs two tensors of one type")
        ends = zip(self.sender_coord, self.receiver_coord)
        self.require(any(one == other for one, other in ends), "needs chips in one row or one column of the mesh")
        call.buffers(PACKET_BYTES)
        call.keep(_copies(source, 2))  # the packets as they arrive, the last one padded
        call.keep(SENDING_TEMPORARY)
        return call.scratch()

    def _transfers(self) -> list[_Transfer]:
        hops = sum(abs(a - b) for a, b in zip(self.sender_coord, self.receiver_coord))
        size = stored_bytes(self.input_tensor)
        return [_Transfer(self.input_tensor, self.result, hops, size if hops else 0, size * hops)]

    def require_mesh(self, mesh: Mesh) -> None:
        ends = self.sender_coord, self.receiver_coord
        is_inside = all(0 <= at < size for end in ends for at, size in zip(end, mesh.shape))
        self.require(is_inside, f"names a chip outside the mesh, which is {mesh}")

    def across(self, mesh: Mesh, inputs: Sequence[OnChips]) -> OnChips:
        sender, receiver = (row * mesh.shape[1] + column for row, column in (self.sender_coord, self.receiver_coord))
        return [inputs[1][sender] if position == receiver else kept for position, kept in enumerate(inputs[0])]
