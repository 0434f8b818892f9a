"""Convolution: a matrix product of windows by weights."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Self

import numpy as np

from ttc.hardware import formats
from ttc.hardware.attributes import Config
from ttc.hardware.costs.cost import Cost
from ttc.hardware.costs.kernel import Kernel, Machine, tile_grid
from ttc.hardware.costs.products import send_cycles
from ttc.hardware.costs.windows import shard_counts
from ttc.hardware.dtypes import TILE_FLOATS
from ttc.hardware.expressions import Call, Expression
from ttc.hardware.footprint import Scratch
from ttc.hardware.ops.matmul import finish
from ttc.hardware.ops.settings import DEFAULTS, Activation, ComputeConfig, Format, ShardLayout, activation_cycles
from ttc.hardware.ops.sliding import SMALL_BUFFER_BYTES, Pass, Slicing, SlidingWindow, pixel_bytes
from ttc.hardware.program import from_result
from ttc.hardware.targets import TILE, Chip
from ttc.hardware.tensors import DRAM, STAGED, TILE_BYTES, Shape, TensorSpec, ceil_div, round_up
from ttc.hardware.values.contents import Contents
from ttc.hardware.windows import LAYOUTS, Image, Split, busy_cores

ROW_MAJOR_CHANNELS = 8  # a row-major pixel is padded to a multiple of this
BLOCK_LIMITS = (32, 16, 8, 4, 2, 1)  # in tiles: the blocks of windows to try, after all of a core's at once
_PATCH_ELEMENTS = 1 << 22  # the simulator unfolds about this many input values at a time


class ConvConfig(Config, path="Conv2dConfig"):
    config_tensors_in_dram: bool | None = None
    reallocate_halo_output: bool | None = None
    enable_kernel_stride_folding: bool | None = None
    shard_layout: ShardLayout | None = None
    reshard_if_not_optimal: bool | None = None
    enable_act_double_buffer: bool | None = None
    enable_weights_double_buffer: bool | None = None
    act_block_h_override: int | None = None
    weights_dtype: Format | None = None
    deallocate_activation: bool | None = None


class ConvSlicing(Slicing, path="Conv2dSliceConfig"): ...


_UNSET, _UNSLICED = ConvConfig(), ConvSlicing()


class Conv2d(SlidingWindow, name="ttnn.conv2d"):
    """The weight [out, in / groups, height, width] and the bias [1, 1, 1, out] are staged."""

    weight_tensor: TensorSpec
    in_channels: int
    out_channels: int
    batch_size: int
    input_height: int
    input_width: int
    kernel_size: Shape
    stride: Shape
    padding: Shape
    dilation: Shape
    groups: int
    dtype: Format = from_result()
    bias_tensor: TensorSpec | None = None
    activation: Activation | None = None
    conv_config: ConvConfig | None = None
    slice_config: ConvSlicing | None = None
    compute_config: ComputeConfig | None = None
    positional, implied, tuned = (), ("device", "memory_config"), ("conv_config", "slice_config")
    consumed_by = ("conv_config",)
    profiled_as = "Conv2d", "(optimized)?conv(2d)?(new)?"

    def infer(self) -> TensorSpec:
        return self._result(self.out_channels)._replace(dtype=self.dtype)

    @property
    def image(self) -> Image:
        shape = self.batch_size, self.input_height, self.input_width
        return Image.of(shape, self.kernel_size, self.stride, self.padding, self.dilation)

    @property
    def slicing(self) -> Slicing:
        return self.slice_config or _UNSLICED

    @property
    def compute_settings(self) -> ComputeConfig:
        return self.compute_config or DEFAULTS

    @property
    def _config(self) -> ConvConfig:
        return self.conv_config or _UNSET

    @property
    def _weight_format(self) -> str:
        return self._config.weights_dtype or self.weight_tensor.dtype

    @property
    def frees_input(self) -> bool:
        return bool(self._config.deallocate_activation)

    def consuming(self, spent: Collection[int]) -> Self:
        config = replace(self._config, deallocate_activation=True)
        return self.but(conv_config=config) if self._may_free_input else self

    @property
    def staged_forms(self) -> dict[int, TensorSpec]:
        """Tiled matrices. Grouped weights are spread over all input channels."""
        rows = math.prod(self.kernel_size) * round_up(self.in_channels, TILE), 1
        staged = enumerate(rows[: len(self.sources) - 1], 1)
        return {at: TensorSpec((height, self.out_channels), self._weight_format, "tile", DRAM) for at, height in staged}

    def needed_bytes(self, index: int) -> int:
        spec = self.sources[index]
        is_staged = spec.memory == STAGED
        return spec.size * TILE_BYTES[self._weight_format] // TILE**2 if is_staged else super().needed_bytes(index)

    def ttnn_arguments(self) -> dict[str, Expression]:
        given = super().ttnn_arguments()
        if self.activation:
            given["conv_config"] = self._config.expression(activation=given.pop("activation"))
        return given | {"return_weights_and_bias": True}

    def expression(self) -> Call:
        call = super().expression()
        staged = call.keywords["weight_tensor"], call.keywords.get("bias_tensor")
        return replace(call, staged=staged, must_dispatch=self.frees_input)

    def _ladders(self, chip: Chip, slice_type: str, count: int | None) -> list[list[Self]]:
        # Index tables go to DRAM: in the small L1 pool they would stay for good, and a deep network would fill it.
        fixed = ConvConfig(
            config_tensors_in_dram=True,
            reallocate_halo_output=False,
            enable_kernel_stride_folding=False,
            weights_dtype=self._config.weights_dtype,
            deallocate_activation=self._config.deallocate_activation,
        )
        source, cut = self.input_tensor.memory, ConvSlicing(slice_type=slice_type, num_slices=count)
        layouts = [layout for kind, layout in LAYOUTS.items() if kind == source.sharding or not source.is_sharded]
        images, ladders = self.image.slices(slice_type, count) if count else [self.image], []
        for layout in layouts:
            single = replace(fixed, shard_layout=layout)
            double = replace(single, enable_act_double_buffer=True, enable_weights_double_buffer=True)
            splits = ((image, self._split(single, image, TILE, chip)) for image in images)
            height = math.gcd(*(split.shard(image.windows, 1)[0] // TILE for image, split in splits))
            blocks = {next(size for size in range(limit, 0, -1) if height % size == 0) for limit in BLOCK_LIMITS}
            shorter = [size for size in sorted(blocks, reverse=True) if size < height or len(images) > 1]
            doubled = [double, *(replace(double, act_block_h_override=size * TILE) for size in shorter)]
            lean = [replace(single, enable_weights_double_buffer=True)] if height > 1 and len(shorter) < 2 else []
            for rungs in doubled, [*lean, replace(single, act_block_h_override=TILE)]:
                ladders.append([self.but(conv_config=rung, slice_config=cut) for rung in rungs])
        return ladders

    def rule(self, chip: Chip) -> Scratch:
        self.require_formats(TILE_FLOATS, self.input_tensor, self.result)
        if not self._config.shard_layout:
            return Scratch(chip.l1_usable_bytes // 2)  # nominal: ttnn slices the image to the L1 that it finds free
        self.require(self._config.shard_layout in LAYOUTS.values(), "needs height or block shards")
        # ttnn would run it as a matmul with blocks that nobody chose, and could not slice it.
        self.require(not self.image.is_pointwise, "has a window of one pixel, and should be a ttnn.linear")
        return self._scratch(chip)

    def _split(self, config: ConvConfig, image: Image, alignment: int, chip: Chip) -> Split:
        source = self.input_tensor.memory
        if source.is_sharded and not config.reshard_if_not_optimal:
            self.require(LAYOUTS.get(source.sharding) == config.shard_layout, "keeps the sharding of its input")
            return Split.of(source)
        tiles, step = ceil_div(image.windows, TILE), (config.act_block_h_override or TILE) // TILE
        if config.shard_layout == LAYOUTS["height"]:
            return Split("height", busy_cores(tiles, chip.cores, step))
        across = busy_cores(ceil_div(self.in_channels, alignment), chip.grid[0])
        return Split("block", busy_cores(tiles, chip.grid[1], step), across)

    def _pass(self, image: Image, is_sliced: bool, chip: Chip) -> Pass:
        config, source = self._config, self.input_tensor
        alignment = ROW_MAJOR_CHANNELS if is_sliced or source.layout != "tile" else TILE
        split = self._split(config, image, alignment, chip)
        channels = split.shard(1, self.in_channels, alignment)[1]
        shard, halo, halo_buffers = self._halo(image, split, channels, is_sliced, chip)
        if source.memory.is_sharded:
            self.require(source.layout == "tile" and source.memory.buffer == "l1", "takes shards only as tiles in L1")
            shard = 0 if Split.of(source.memory) == split else shard
        across = busy_cores(ceil_div(self.out_channels, TILE), chip.grid[0]) if split.sharding == "block" else 1
        result = split._replace(channels=across).memory(image.windows, self.out_channels, chip)

        height, width = (size // TILE for size in result.shard)
        block = min((config.act_block_h_override or height * TILE) // TILE, height)
        # The reader's table has a word for each block and for each run of windows, in a buffer of 16 words a tile.
        runs = min(ceil_div(height * TILE, image.columns.windows), image.windows // image.columns.windows)
        has_room = runs + 2 * ceil_div(height, block) <= height * TILE // 2
        self.require(has_room or not config.config_tensors_in_dram, "is too narrow for index tables in DRAM")
        self.require(height % block == 0, "needs an act_block_h_override that divides a core's windows")
        depth = ceil_div(channels * image.columns.kernel, TILE)
        read, tilized = pixel_bytes(source, TILE * TILE), TILE_BYTES[self.dtype]
        weights = 2 if config.enable_weights_double_buffer else 1
        if split.sharding == "height" and block < height:
            weights = max(weights, image.rows.kernel)  # all of them stay, to serve each block
        # Block shards pass the tilized windows on, through the reader's buffer if that has their format.
        passed = tilized if split.sharding == "block" and tilized != read else 0
        windows = (read + passed) * (2 if config.enable_act_double_buffer else 1) + tilized
        is_wide = self.compute_settings.is_wide(source.dtype == "float32")
        sums = max(TILE_BYTES["float32" if is_wide else "bfloat16"], tilized)
        buffers = (weights * depth + 1) * width * TILE_BYTES[self._weight_format] + block * depth * windows
        buffers += block * width * sums + 6 * height * TILE + SMALL_BUFFER_BYTES
        return Pass(shard, halo, result, halo_buffers, buffers)

    def cost(self, machine: Machine) -> Cost:
        has_halo = math.prod((*self.kernel_size, *self.stride)) > 1
        reshards = bool(self._config.reshard_if_not_optimal)
        return self._cost(machine, self.in_channels, self._config.shard_layout, reshards, has_halo)

    def slide_cost(self, machine: Machine, source: TensorSpec, result: TensorSpec) -> Cost:
        """The arithmetic waits for whatever is multicast into a single buffer."""
        config, constants, (window_h, window_w) = self._config, machine.constants, self.kernel_size
        weights = TensorSpec((), self._weight_format, "tile", DRAM)
        arithmetic = self.compute_settings.arithmetic("HiFi4")
        (rows, columns), (down, across) = tile_grid(result), shard_counts(result.memory)
        per_m, per_n = max(1, ceil_div(rows, down)), max(1, ceil_div(columns, across))
        # Groups are multiplied out into a dense weight.
        k = window_h * ceil_div(window_w * round_up(source.shape[-1], ROW_MAJOR_CHANNELS), TILE)
        block_h = min(per_m, (config.act_block_h_override or 0) // TILE or per_m)
        blocks, k_steps = ceil_div(per_m, block_h), window_h if across == 1 else across

        kernel = Kernel(machine, 1, result)
        kernel.steps = blocks * k_steps
        product = arithmetic.product_cycles(machine, source.dtype, weights.dtype, arithmetic.subblock(block_h, per_n))
        finishing = constants.tile_pass_cycles + activation_cycles(machine, [self.activation])
        kernel.compute = per_m * (per_n * (k * product + finishing) + k / across * constants.tile_pass_cycles)
        window_bytes = per_m * k * TILE_BYTES[source.dtype]
        gathering = per_m * TILE * window_h * constants.window_read_cycles
        kernel.reader = max(gathering, window_bytes / across / machine.links.noc_bytes_per_cycle)
        sharing = send_cycles(machine, source, per_m * k, kernel.steps, across)
        if config.enable_act_double_buffer:
            kernel.reader += sharing
        else:
            kernel.serial = sharing
        fetches = 1 if across == 1 and k_steps == 1 else blocks
        sending = send_cycles(machine, weights, fetches * k * per_n, fetches * k_steps, down)
        if config.enable_weights_double_buffer:
            kernel.reader = max(kernel.reader, sending)
        else:
            kernel.serial += sending
        bias_tiles = columns if self.bias_tensor else 0
        kernel.count_read(weights.memory, (fetches * k * columns + bias_tiles) * TILE_BYTES[weights.dtype])
        flops = 2 * result.size * window_h * window_w * self.in_channels // self.groups
        return kernel.finish(flops, machine.peak_ns(flops, arithmetic.passes))

    def compute(self, x: Contents, weight: Contents, bias: Contents | None) -> Contents:
        unit, groups, weight_format = (
            self.compute_settings.matrix_unit(self.result.dtype),
            self.groups,
            self._weight_format,
        )
        out_channels, group_channels, height, width = self.weight_tensor.shape

        def as_matrices(weight: np.ndarray) -> np.ndarray:
            """Group, then a window's row, column and channel, then output channel."""
            grouped = weight.reshape(groups, -1, group_channels, height, width).transpose(0, 3, 4, 2, 1)
            matrices = np.ascontiguousarray(grouped).reshape(groups, -1, out_channels // groups)
            return unit.right(formats.stored(matrices, weight_format), weight_format)

        matrices, parts = weight.derived((unit, groups, weight_format), as_matrices), []
        for band in _bands(self.image.over(unit.left(x.numbers, self.input_tensor.dtype), 0)):
            by_group = np.moveaxis(band.reshape(*band.shape[:-1], groups, group_channels), -2, 0)
            patches = by_group.reshape(groups, -1, height * width * group_channels)
            parts.append(unit.multiply(patches, matrices).swapaxes(0, 1).reshape(-1, out_channels))
        return finish(np.concatenate(parts) if len(parts) > 1 else parts[0], bias, self.activation, self.result)


def _bands(windows: np.ndarray) -> Iterator[np.ndarray]:
    """Runs of whole images, or of one image's rows, that are small enough to unfold."""
    batch, height = windows.shape[:2]
    rows = max(1, _PATCH_ELEMENTS // windows[0, 0].size)
    images = max(1, rows // height)
    for image in range(0, batch, images):
        for row in range(0, height, rows):
            yield windows[image : image + images, row : row + rows]
