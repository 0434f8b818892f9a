"""Maxima and means of sliding windows."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Self

import numpy as np

from ttc.hardware.costs import moves
from ttc.hardware.costs.cost import Cost, in_sequence
from ttc.hardware.costs.kernel import Kernel, Machine, tile_grid
from ttc.hardware.costs.windows import shard_counts
from ttc.hardware.expressions import Call
from ttc.hardware.footprint import Scratch
from ttc.hardware.ops.reductions import Sum
from ttc.hardware.ops.settings import ComputeConfig, ShardLayout
from ttc.hardware.ops.sliding import Pass, Slicing, SlidingWindow
from ttc.hardware.program import Value
from ttc.hardware.targets import TILE, Chip
from ttc.hardware.tensors import L1, TILE_BYTES, Memory, Shape, TensorSpec, ceil_div, matrix
from ttc.hardware.values.contents import Contents
from ttc.hardware.windows import BY_HEIGHT, LAYOUTS, Image, Split, busy_cores

POOL_BLOCK_TILES = 8  # a pool reduces so many tiles of channels at once


class Pool2d(SlidingWindow):
    batch_size: int
    input_h: int
    input_w: int
    channels: int
    kernel_size: Shape
    stride: Shape
    padding: Shape
    applied_shard_scheme: ShardLayout | None = None
    dram_slice_config: Slicing | None = None
    config_tensor_in_dram: bool | None = None
    reallocate_halo_output: bool | None = None
    deallocate_input: bool | None = None
    implied = "dtype", "output_layout", "memory_config"
    tuned = "applied_shard_scheme", "dram_slice_config", "config_tensor_in_dram", "reallocate_halo_output"
    consumed_by = ("deallocate_input",)
    profiled_as = "Pool2D", "(max|avg)?pool(2d)?(new)?"

    def infer(self) -> TensorSpec:
        return self._result(self.channels, is_flat=not self.slicing.count)  # ttnn leaves a sliced result unfolded

    @property
    def image(self) -> Image:
        shape = self.batch_size, self.input_h, self.input_w
        return Image.of(shape, self.kernel_size, self.stride, self.padding, getattr(self, "dilation", (1, 1)))

    @property
    def slicing(self) -> Slicing:
        return self.dram_slice_config or Slicing()

    @property
    def moves_halo(self) -> bool:
        return self.reallocate_halo_output is not False

    @property
    def frees_input(self) -> bool:
        return bool(self.deallocate_input)

    @property
    def _keeps_its_shards(self) -> bool:
        return self.input_tensor.memory == L1

    def consuming(self, spent: Collection[int]) -> Self:
        return self.but(deallocate_input=True) if self._may_free_input else self

    def expression(self) -> Call:
        """Without dispatch, it fails its own check of the allocator whenever a tensor is in L1."""
        return replace(super().expression(), must_dispatch=True)

    def _ladders(self, chip: Chip, slice_type: str, count: int | None) -> list[list[Self]]:
        fixed = self.but(config_tensor_in_dram=True, dram_slice_config=Slicing(slice_type=slice_type, num_slices=count))
        fixed = fixed.but(reallocate_halo_output=None if count else False)  # a slice needs the room
        layouts = [None] if self.input_tensor.memory.is_sharded else list(LAYOUTS.values())
        return [[fixed.but(applied_shard_scheme=layout)] for layout in layouts]

    def rule(self, chip: Chip) -> Scratch:
        self.require_formats(("bfloat16", "bfloat8_b"), self.input_tensor, self.result)
        image, cut = self.image, self.slicing
        for axis in (image.rows, image.columns):
            self.require(max(axis.before, axis.after) <= axis.kernel // 2, "pads by at most half of its window")
        if cut.count:
            axis = image.rows if cut.slice_type == BY_HEIGHT else image.columns
            travel = (axis.windows // cut.count - 1) * axis.stride
            self.require(travel >= axis.before + axis.after, "needs slices as large as its window, padding aside")
            # ttnn widens a slice to whole tiles as if it had no padding on the left, which adds windows to each row.
            is_widened = cut.slice_type == BY_HEIGHT and image.columns.windows % TILE
            self.require(not is_widened or image.columns.before < image.columns.stride, "would misalign its slices")
        return self._scratch(chip)

    def _pass(self, image: Image, is_sliced: bool, chip: Chip) -> Pass:
        source, tiles, columns = self.input_tensor, ceil_div(image.windows, TILE), image.columns
        if is_sliced and columns.before < columns.stride:
            widened = (columns.windows - 1) * columns.stride + columns.reach - columns.size
            image = image._replace(columns=columns._replace(after=max(columns.after, widened)))
        if source.memory.is_sharded:
            self.require(source.memory.sharding in LAYOUTS and source.layout == "tile", "needs height or block shards")
            self.require(not self.applied_shard_scheme, "takes no sharding scheme for a sharded input")
            split = Split.of(source.memory)
        elif self.applied_shard_scheme == LAYOUTS["block"]:
            self.require(self.channels % TILE == 0, "needs whole tiles of channels for block shards")
            split = Split("block", busy_cores(tiles, chip.grid[1]), busy_cores(self.channels // TILE, chip.grid[0]))
        else:
            split = Split("height", busy_cores(tiles, chip.cores))
        result = split.memory(image.windows, self.channels, chip)
        height, channels = result.shard
        shard, halo, halo_buffers = self._halo(image, split, channels, is_sliced, chip)
        width = channels // TILE
        buffers = (4 * min(width, POOL_BLOCK_TILES) + 2 * width + 6) * TILE_BYTES["bfloat16"] + 8 * height
        return Pass(0 if source.memory.is_sharded else shard, halo, result, halo_buffers, buffers)

    def cost(self, machine: Machine) -> Cost:
        return self._cost(machine, self.channels, self.applied_shard_scheme, reshards=False, has_halo=True)

    def slide_cost(self, machine: Machine, source: TensorSpec, result: TensorSpec) -> Cost:
        (down, across), window = shard_counts(result.memory), math.prod(self.kernel_size)
        kernel = Kernel(machine, 1, result)
        pieces = ceil_div(matrix(result)[0], down) * ceil_div(tile_grid(result)[1], across)
        kernel.compute = pieces * window * machine.constants.window_read_cycles
        return kernel.finish(result.size * window)


class MaxPool2d(Pool2d, name="ttnn.max_pool2d"):
    dilation: Shape = (1, 1)

    def compute(self, x: Contents) -> Contents:
        maxima = self.image.pooled(x.numbers, np.maximum, -np.inf)
        return Contents.computed(maxima.reshape(self.result.shape), self.result)


class AvgPool2d(Pool2d, name="ttnn.avg_pool2d"):
    """The sum of each window over `divisor_override`."""

    divisor_override: int = 1
    compute_kernel_config: ComputeConfig | None = None

    @property
    def _has_known_steps(self) -> bool:
        return tuple(self.kernel_size) != (self.input_h, self.input_w) or any(self.padding)

    def cost(self, machine: Machine) -> Cost:
        """ttnn makes the pool of a whole image a reduction, of rows unless each image is whole tiles."""
        if self._has_known_steps:
            return super().cost(machine)
        source, pixels = self.input_tensor, self.input_h * self.input_w
        images = TensorSpec((self.batch_size, 1, pixels, self.channels), source.dtype, source.layout, L1)
        costs = [moves.copy(machine, source, images)] if source.memory.is_sharded else []
        images = images._replace(memory=Memory(source.memory.buffer))
        if source.layout == "tile" and pixels % TILE:
            tiles, images = images, moves.as_rows(images)
            costs.append(moves.change_layout(machine, tiles, images))
        means = images._replace(shape=(self.batch_size, 1, 1, self.channels))
        costs.append(Sum(images, (2,), results=(Value(0, means),)).cost(machine))
        if self.batch_size > 1:
            finish = moves.reshape if means.layout == "tile" else moves.change_layout
            costs.append(finish(machine, means, self.result))
        return in_sequence(costs)

    def compute(self, x: Contents) -> Contents:
        means = self.image.pooled(x.numbers, np.add, 0) / self.divisor_override
        return Contents.computed(means.reshape(self.result.shape), self.result)
