"""Softmax and the norms. Each holds a whole row of tiles in L1 if it can, and else streams the row in chunks."""

import functools
import math
from collections.abc import Iterable
from typing import ClassVar

import numpy as np

from ttc.hardware import formats, shapes
from ttc.hardware.costs.cost import Cost
from ttc.hardware.costs.kernel import Machine, in_shards, tile_grid
from ttc.hardware.costs.moves import as_rows
from ttc.hardware.dtypes import NATIVE_FLOATS
from ttc.hardware.footprint import HALF_TILE, WORD_TILE, Scratch, row_tiles, width_of
from ttc.hardware.ops.definition import DeviceOp, Kinship, like
from ttc.hardware.ops.reductions import sweep
from ttc.hardware.ops.settings import DEFAULTS, ComputeConfig
from ttc.hardware.targets import L1_ALIGNMENT, TILE, Chip
from ttc.hardware.tensors import TILE_BYTES, Memory, TensorSpec, ceil_div, has_padding, matrix, pages, round_up
from ttc.hardware.values import formulas
from ttc.hardware.values.arrays import blockwise
from ttc.hardware.values.contents import Contents
from ttc.hardware.values.matrix_unit import LEFT_BITS

DEST_BYTES = 16_384  # the half of the accumulator that a kernel works in; a block of tiles fills it
SOFTMAX_CHUNK_TILES = 80
SOFTMAX_ROW_SHARE = 0.9  # of L1, beyond which the row is streamed
GENERAL_SOFTMAX_ROW_BYTES = 512 * 1024
NORM_CHUNK_TILES = 112  # of bare bfloat16; float32 sums halve it, and so do gains or float32 operands
NORM_ROW_SHARE = 0.95
SHARD_COPIES = 3  # centred, squared and scaled
ROW_STATISTICS = 8  # tiles for each row of tiles: partial and whole means and variances
CONSTANT_TILES = 8


class ByStatistics(DeviceOp):
    input_tensor: TensorSpec

    def _is_wide(self, without_config: bool) -> bool:
        return self.compute_settings.is_wide(without_config and self.compute_settings is DEFAULTS)

    def _operand(self, x: Contents) -> np.ndarray:
        """It is centred and scaled on the matrix unit, which cuts a float32."""
        return formats.truncated(x.numbers, LEFT_BITS) if self.input_tensor.dtype == "float32" else x.numbers

    def _cost(self, machine: Machine, dim: int, statistics: int, per_tile: float) -> Cost:
        source, *parameters = self.sources
        kernel = sweep(machine, source, self.result, dim, per_tile)
        lines, shares = kernel.steps, 1
        if in_shards(source) and source.memory.sharding != "height":
            lines = ceil_div(source.memory.shard[0], TILE)
            shares = ceil_div(source.shape[-1], source.memory.shard[1])
            gathering = shares * machine.constants.issue_cycles * lines  # one tile from each core of a row
            kernel.serial = statistics * (machine.constants.statistic_cycles + gathering)
        kernel.compute += lines * statistics * machine.constants.reduce_row_cycles
        for spec in parameters:  # every core reads the one row of each tile that holds values
            columns = ceil_div(tile_grid(source)[1], shares)
            kernel.reader += machine.read_latency(spec.memory) + columns * machine.constants.issue_cycles
            kernel.count_read(
                spec.memory, max(math.prod(pages(spec)), kernel.cores * pages(as_rows(spec))[1] // shares)
            )
        return kernel.finish(source.size * (2 * statistics + len(parameters) + 1))


class Exponentials(ByStatistics):
    dim: int
    profiled_as = ("Softmax",)

    def infer(self) -> TensorSpec:
        shapes.axis(self, self.dim, len(self.input_tensor.shape))
        return like(self.input_tensor)

    def rule(self, chip: Chip) -> Scratch:
        source = self.require_plain(NATIVE_FLOATS, "tile")
        rank, is_float32 = len(source.shape), source.dtype == "float32"
        self.require(rank, "needs a dimension to normalise")
        is_wide = self._is_wide(is_float32)
        self.require(is_wide or not is_float32, "needs fp32_dest_acc_en for float32")
        dim = self.dim % rank
        if isinstance(self, Softmax) and dim == rank - 1 and rank <= 4:
            return Scratch(_row_softmax_bytes(source, WORD_TILE if is_wide else HALF_TILE, chip))
        tile, partial = TILE_BYTES[source.dtype], WORD_TILE if is_wide or isinstance(self, Softmax) else HALF_TILE
        tiles = ceil_div(source.shape[dim], TILE) if dim >= rank - 2 else 1
        whole = 2 * tiles * (tile + partial)
        return Scratch((whole if whole <= GENERAL_SOFTMAX_ROW_BYTES else 0) + 13 * WORD_TILE)

    def cost(self, machine: Machine) -> Cost:
        statistics = 2 if getattr(self, "numeric_stable", True) else 1
        per_tile = (2 * statistics + 1) * machine.constants.tile_pass_cycles + self.compute_settings.exp_cycles(machine)
        return self._cost(machine, self.dim, statistics, per_tile)

    def compute(self, x: Contents) -> Contents:
        from_end = self.dim % x.array.ndim - x.array.ndim
        along = functools.partial(self._formula, dim=from_end)
        return Contents.computed(blockwise(along, [self._operand(x)], -from_end), self.result)

    def _formula(self, x: np.ndarray, dim: int) -> np.ndarray:
        raise NotImplementedError


class Softmax(Exponentials, name="ttnn.softmax"):
    numeric_stable: bool = True
    compute_kernel_config: ComputeConfig | None = None

    @property
    def padding_needed(self) -> dict[int, float]:
        """Along rows it hides the padding by adding -inf, which does not hide a NaN or +inf."""
        is_along_rows = self.dim in (-1, len(self.result.shape) - 1)
        return {0: 0.0} if is_along_rows and has_padding(self.input_tensor, -1) else {}

    def compute(self, x: Contents) -> Contents:
        is_spoiled = self.padding_needed and not x.padding < math.inf
        return Contents.undefined(self.result) if is_spoiled else super().compute(x)

    def _formula(self, x: np.ndarray, dim: int) -> np.ndarray:
        return formulas.softmax(x, dim, self.numeric_stable)


class LogSoftmax(Exponentials, name="ttnn.moreh_logsoftmax"):
    compute_kernel_config: ComputeConfig | None = None

    def _formula(self, x: np.ndarray, dim: int) -> np.ndarray:
        return formulas.log_softmax(x, dim)


def _row_softmax_bytes(source: TensorSpec, partial: int, chip: Chip) -> int:
    tile, block = TILE_BYTES[source.dtype], DEST_BYTES // partial
    tiles = round_up(row_tiles(source), block)
    fixed = 2 * block * tile + 8 * WORD_TILE
    is_masked = width_of(source) % TILE != 0
    whole = fixed + (2 * block * tile + 2 * tiles * partial if is_masked else tiles * (tile + partial))
    return whole if whole < SOFTMAX_ROW_SHARE * chip.l1_bytes else fixed + SOFTMAX_CHUNK_TILES * (tile + 2 * partial)


class Norm(ByStatistics):
    """Over the last dimension; `weight` and `bias` are [1, width] or [width]."""

    epsilon: float
    weight: TensorSpec | None = None
    bias: TensorSpec | None = None
    compute_kernel_config: ComputeConfig | None = None
    is_centred: ClassVar[bool]
    takes_shards, kinship, profiled_as = True, Kinship.ROWS, ("LayerNorm", "rmsnorm")

    def infer(self) -> TensorSpec:
        row = (1, self.input_tensor.shape[-1])
        self.require(
            all(spec.shape in (row, row[1:]) for spec in self.sources[1:]), f"needs a weight and bias of {row}"
        )
        return like(self.input_tensor)

    def shardings(self, chip: Chip) -> Iterable[Memory]:
        """The widest block and width shards without padding."""
        height, width = matrix(self.result)
        columns, rows = chip.grid

        def dividing(size: int, counts: Iterable[int]) -> list[int]:
            return [count for count in counts if size // TILE % count == 0]

        down, across = dividing(height, range(1, rows + 1))[-1], dividing(width, range(1, columns + 1))[-1]
        rectangles = dividing(width, (*range(1, columns), *range(columns, chip.cores + 1, columns)))
        block = Memory("l1", "block", (across, down), across * down, (height // down, width // across))
        return [
            block,
            *(Memory("l1", "width", chip.grid, cores, (height, width // cores)) for cores in rectangles[-2:]),
        ]

    def rule(self, chip: Chip) -> Scratch:
        if self.input_tensor.memory.is_sharded:
            return self._on_shards()
        source = self.require_plain(NATIVE_FLOATS, "tile")
        self.require(source.shape, "needs a dimension to normalise")
        gains = self.sources[1:]
        self.require_formats(NATIVE_FLOATS, *gains)
        self.require_layout("tile", *gains)
        is_centred, is_wide = self.is_centred, self._is_wide(self.is_centred)
        tile, partial = TILE_BYTES[source.dtype], WORD_TILE if is_wide else HALF_TILE
        block = DEST_BYTES // partial
        fixed = (
            2 * block * tile + 2 * WORD_TILE + (12 if is_centred else 10) * partial + (2 * DEST_BYTES if gains else 0)
        )
        column = tile + partial + sum(TILE_BYTES[gain.dtype] for gain in gains)
        whole = fixed + round_up(row_tiles(source), block) * (column + (partial if is_centred else 0))
        if (needed := _with_headroom(whole, NORM_ROW_SHARE)) <= chip.l1_usable_bytes:
            return Scratch(needed)
        chunk = NORM_CHUNK_TILES // (2 if is_wide else 1) // (2 if gains or source.dtype == "float32" else 1)
        return Scratch(_with_headroom(fixed + partial + chunk * (column + partial), NORM_ROW_SHARE))

    def _on_shards(self) -> Scratch:
        """The cores that hold parts of a row add up their statistics, so all of them work."""
        source, *gains, result = specs = self.specs
        self.require_formats(NATIVE_FLOATS, *specs)
        self.require_layout("tile", *specs)
        self.require_interleaved(*gains)
        self.require(result == source, "leaves its result in its operand's format and shards")
        buffer, sharding, (columns, _), cores, shard = source.memory
        self.require(buffer == "l1" and sharding in ("block", "width"), "needs block or width shards in L1")
        self.require(cores <= columns or cores % columns == 0, "needs its shards on a rectangle of cores")
        across = columns if sharding == "block" else cores
        extent = shard[0] * cores // across, shard[1] * across
        self.require(extent == (matrix(source)[0], source.shape[-1]), "needs shards that hold no padding but rows")
        rows, width = shard[0] // TILE, shard[1] // TILE
        tiles = (SHARD_COPIES * rows + len(gains)) * width + ROW_STATISTICS * rows + 2 * across + CONSTANT_TILES
        return Scratch(tiles * WORD_TILE)

    def cost(self, machine: Machine) -> Cost:
        statistics = 2 if self.is_centred else 1
        passes = 2 * statistics + len(self.sources)
        return self._cost(machine, -1, statistics, passes * machine.constants.tile_pass_cycles)

    def compute(self, x: Contents, weight: Contents | None, bias: Contents | None) -> Contents:
        gains = [None if each is None else each.numbers for each in (weight, bias)]

        def normalise(rows: np.ndarray) -> np.ndarray:
            return formulas.normalised(rows, self.epsilon, gains[0], gains[1], is_centred=self.is_centred)

        return Contents.computed(blockwise(normalise, [self._operand(x)], whole_dims=1), self.result)


class LayerNorm(Norm, name="ttnn.layer_norm"):
    is_centred = True


class RmsNorm(Norm, name="ttnn.rms_norm"):
    is_centred = False


def _with_headroom(size: int, share: float) -> int:
    """The free L1 that a kernel wants, which chooses its buffers to fill no more than `share` of it."""
    return int(size / share) + L1_ALIGNMENT
