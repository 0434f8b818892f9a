"""Calls that make a tensor, free one, or give the same values another layout or memory."""

from collections.abc import Sequence

from ttc.hardware import shapes
from ttc.hardware.costs import moves
from ttc.hardware.costs.constants import PCIE_LATENCY_NS
from ttc.hardware.costs.cost import FREE, Cost
from ttc.hardware.costs.kernel import Machine, tile_grid
from ttc.hardware.dtypes import BLOCK_FLOATS, NATIVE_FLOATS, PLAIN_FORMATS
from ttc.hardware.footprint import BOOKKEEPING_BYTES, Footprint, Scratch, element_bytes, row_bytes, width_of
from ttc.hardware.ops.definition import DeviceOp, like
from ttc.hardware.ops.settings import Format, Layout
from ttc.hardware.program import from_result
from ttc.hardware.targets import L1_ALIGNMENT, Chip
from ttc.hardware.tensors import DRAM, TILE_BYTES, Shape, TensorSpec, bank_bytes, stored_bytes
from ttc.hardware.values.contents import Contents, scalar


class Handover(DeviceOp):
    """Runs no program on the device. The executor does it, through the device's own methods."""

    tensor: TensorSpec

    def rule(self, chip: Chip) -> Scratch:
        return Scratch()


class Deallocate(Handover, name="ttnn.deallocate"):
    """Drops this name of a tensor. Its memory is free once its views are dropped too."""

    has_effects = True

    def infer(self) -> Sequence[TensorSpec]:
        return ()

    def cost(self, machine: Machine) -> Cost:
        return FREE


class Transfer(Handover):
    spec: TensorSpec = from_result()

    def infer(self) -> TensorSpec:
        shapes.reshaped(self, self.tensor.shape, self.spec.shape)
        return self.spec


def _upload(machine: Machine, spec: TensorSpec) -> Cost:
    size = stored_bytes(spec)
    ns = PCIE_LATENCY_NS + size / machine.links.to_device_gb_per_s
    return Cost(ns, dram_written_bytes=0 if spec.memory.buffer == "l1" else size)


class ToDevice(Transfer, name="ttnn.to_device"):
    def cost(self, machine: Machine) -> Cost:
        return _upload(machine, self.result)


class FromDevice(Transfer, name="ttnn.from_device"):
    def cost(self, machine: Machine) -> Cost:
        size = stored_bytes(self.tensor)
        ns = PCIE_LATENCY_NS + size / machine.links.from_device_gb_per_s
        return Cost(ns, dram_read_bytes=0 if self.tensor.memory.buffer == "l1" else size)


class Full(DeviceOp, name="ttnn.full"):
    shape: Shape
    fill_value: float
    dtype: Format = from_result()
    keeps_nan = True
    positional, implied = ("shape", "fill_value"), ("layout", "device", "memory_config")

    def infer(self) -> TensorSpec:
        return TensorSpec(self.shape, self.dtype, "tile", DRAM)

    def rule(self, chip: Chip) -> Scratch:
        self.require_formats(PLAIN_FORMATS, self.result)
        self.require_interleaved(self.result)
        return Scratch()

    def cost(self, machine: Machine) -> Cost:
        """ttnn fills the tensor on the host."""
        return _upload(machine, self.result)

    def compute(self) -> Contents:
        fill = scalar(self.fill_value, self.dtype)
        return Contents.moved(fill.array, self.result, fill)

    def padding_left(self, given: Sequence[float]) -> float:
        return self.fill_value


class FillPadding(DeviceOp, name="ttnn.fill_implicit_tile_padding"):
    """Writes a number to all the tile padding of a tensor, in place."""

    input_tensor: TensorSpec
    fill_value: float
    has_effects = writes_in_place = True
    positional, implied, profiled_as = ("input_tensor", "fill_value"), (), ("FillPad",)

    def infer(self) -> TensorSpec:
        return self.input_tensor

    def rule(self, chip: Chip) -> Scratch:
        source = self.input_tensor
        self.require_formats(NATIVE_FLOATS, source)  # it would fill a copy of a block float
        self.require_layout("tile", source)
        self.require(source == self.result, "works in place")
        self.require(
            not source.memory.is_sharded or max(source.shape[:-2], default=1) == 1, "takes shards of one matrix"
        )
        return Scratch(6 * TILE_BYTES[source.dtype])  # two tiles in, two out, and a mask for each edge

    def cost(self, machine: Machine) -> Cost:
        return moves.fill_padding(machine, self.input_tensor)

    def needed_bytes(self, index: int) -> int:
        return 0

    def compute(self, x: Contents) -> Contents:
        return x

    def padding_left(self, given: Sequence[float]) -> float:
        return self.fill_value


class IdleWhenSame(DeviceOp):
    """Returns its first operand where the result would have that one's type."""

    @property
    def shares_storage(self) -> bool:
        return self.sources[0] == self.result


class Copy(DeviceOp):
    @property
    def keeps_nan(self) -> bool:
        return super().keeps_nan or self.sources[0].layout == self.result.layout

    def cost(self, machine: Machine) -> Cost:
        return FREE if self.shares_storage else moves.copy(machine, self.sources[0], self.result)

    def compute(self, x: Contents) -> Contents:
        """Layout and memory are in the spec, and contents never change: the host has nothing to copy."""
        return x

    def padding_left(self, given: Sequence[float]) -> float:
        return given[0] if self.sources[0].layout == "tile" else 0


class ToLayout(Copy, IdleWhenSame, name="ttnn.to_layout"):
    tensor: TensorSpec
    layout: Layout = from_result()
    positional, profiled_as = ("tensor", "layout"), ("Tilize", "(un)?tilize.*")

    @property
    def profiler_name(self) -> str:
        return "Tilize" if self.layout == "tile" else "Untilize"

    def infer(self) -> TensorSpec:
        return like(self.tensor, layout=self.layout)

    def rule(self, chip: Chip) -> Scratch:
        source, result, call = self.tensor, self.result, Footprint(chip)
        self.require_formats(PLAIN_FORMATS + ("uint16",) * (source.layout != result.layout == "row_major"), source)
        self.require_formats((source.dtype,), result)
        self.require_interleaved(source, result)
        self.require(source.layout != result.layout or source == result, "ignores memory_config where the layout stays")
        (call.tilize if result.layout == "tile" else call.untilize)(source)
        down, across = tile_grid(source)
        if result.memory.buffer == "l1" and source != result and down > (chip.cores // 2) * across:
            # ttnn wants room for the result below the lowest tensor, wherever it then puts it. Else it works in square
            # blocks, and fails on a tensor that is narrower than one.
            call.buffers(call.scratch().circular_buffer_bytes + bank_bytes(result, chip))
        return call.scratch()

    def cost(self, machine: Machine) -> Cost:
        is_kept = self.tensor.layout == self.layout
        return super().cost(machine) if is_kept else moves.change_layout(machine, self.tensor, self.result)


class ToMemoryConfig(Copy, IdleWhenSame, name="ttnn.to_memory_config"):
    """A copy in another memory than the input's."""

    tensor: TensorSpec
    positional, profiled_as = ("tensor", "memory_config"), ("Copy",)

    def rule(self, chip: Chip) -> Scratch:
        source, call = self.tensor, Footprint(chip)
        self.require_formats((source.dtype,), self.result)
        self.require_layout(source.layout, self.result)
        sharded = [spec for spec in self.specs if spec.memory.is_sharded]
        if not sharded or source.layout == "tile":
            call.copy(source)
            return call.scratch()
        for spec in sharded:
            shard_row = spec.memory.shard[1]
            is_whole = width_of(spec) % shard_row == 0 and shard_row * element_bytes(spec) % L1_ALIGNMENT == 0
            self.require(is_whole, f"needs row-major shards that divide a row into multiples of {L1_ALIGNMENT} bytes")
            call.buffers(4 * shard_row * element_bytes(spec) + 2 * BOOKKEEPING_BYTES)
        if len(sharded) == 2:
            call.keep(source._replace(memory=DRAM))
        return call.scratch()


class Clone(Copy, name="ttnn.clone"):
    input: TensorSpec
    has_effects = True  # its purpose is to be a tensor of its own
    profiled_as = "Copy", "clone|move|interleavedtosharded|shardedtointerleaved|tomemoryconfig"

    def rule(self, chip: Chip) -> Scratch:
        source = self.require_plain((*PLAIN_FORMATS, *BLOCK_FLOATS))
        return Scratch(2 * (TILE_BYTES[source.dtype] if source.layout == "tile" else row_bytes(source, chip)))
