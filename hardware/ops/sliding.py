"""What convolution and pooling share: slices, the halo step, and the programs around the one that slides."""

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, NamedTuple, Self

from ttc.hardware import shapes
from ttc.hardware.attributes import Choice, Config
from ttc.hardware.costs import windows as programs
from ttc.hardware.costs.cost import Cost, in_sequence
from ttc.hardware.costs.kernel import Machine, in_shards
from ttc.hardware.costs.moves import as_rows, copy, reshape
from ttc.hardware.costs.windows import shard_counts, spread
from ttc.hardware.footprint import INPUT, Scratch, Stage
from ttc.hardware.ops.definition import DeviceOp, Refusal, like
from ttc.hardware.targets import TILE, Chip
from ttc.hardware.tensors import DRAM, Memory, Shape, TensorSpec, bank_bytes, ceil_div, round_up, stored_bytes
from ttc.hardware.windows import (
    BY_HEIGHT,
    BY_WIDTH,
    MAX_HALO_PIXELS,
    WHOLE,
    Image,
    Split,
    busy_cores,
    halo_pixels,
    halo_table_bytes,
)

SMALL_BUFFER_BYTES = 1024  # semaphores, scalars and alignment


class Slicing(Config, path="Op2DSliceConfig"):
    slice_type: Annotated[
        str, Choice.of_enum("a way to slice", "Op2DSliceConfig.SliceTypeEnum", WHOLE, BY_HEIGHT, BY_WIDTH)
    ] = WHOLE
    num_slices: int | None = None

    @property
    def count(self) -> int:
        """How many slices pass through L1 in turn, or 0 if the whole image stays there."""
        return 0 if self.slice_type == WHOLE else self.num_slices or 1


class Pass(NamedTuple):
    """What one image, or one slice, takes of a core on its way through L1."""

    shard: int  # the input, where the call shards it itself
    halo: int
    result: Memory
    halo_buffers: int  # the circular buffers that make the halo
    circular_buffers: int


def pixel_bytes(source: TensorSpec, channels: int) -> int:
    """Row-major pixels are float32 or bfloat16, whatever the format of the tiles."""
    return channels * (4 if source.dtype == "float32" else 2)


class SlidingWindow(DeviceOp):
    """Images are [1, 1, batch * height * width, channels]; the input may also be [batch, height, width, channels].

    `padding` is top, bottom, left, right.
    """

    input_tensor: TensorSpec
    takes_shards = needs_shards = True

    @property
    def moves_halo(self) -> bool:
        """Whether it copies the halo into the room that its shards of the input leave."""
        return False

    @property
    def image(self) -> Image:
        raise NotImplementedError

    @property
    def slicing(self) -> Slicing:
        raise NotImplementedError

    def _ladders(self, chip: Chip, slice_type: str, count: int | None) -> list[list[Self]]:
        raise NotImplementedError

    def _pass(self, image: Image, is_sliced: bool, chip: Chip) -> Pass:
        raise NotImplementedError

    def slide_cost(self, machine: Machine, source: TensorSpec, result: TensorSpec) -> Cost:
        """Of the one program that computes, from haloed shards to shards."""
        raise NotImplementedError

    def _result(self, channels: int, is_flat: bool = True) -> TensorSpec:
        batch, *axes = self.image
        sizes, kernel, stride, dilation, before, after = zip(*axes)
        size = shapes.windows(self, sizes, kernel, stride, (before[0], after[0], before[1], after[1]), dilation)
        shape: Shape = (1, 1, batch * math.prod(size)) if is_flat else (batch, *size)
        return like(self.input_tensor, (*shape, channels), layout="tile")

    def candidates(self, chip: Chip) -> Iterator[Sequence[Sequence[Self]]]:
        """First for the whole image at once, then for more and more slices."""
        if self.result.shape[:2] != (1, 1):  # a sliced pool, which must stay one
            yield [[self]]
            return
        yield self._ladders(chip, WHOLE, None)
        if self.input_tensor.memory != DRAM or self.result.memory != DRAM:
            return
        limits, count = {kind: self.image.most_slices(kind) for kind in (BY_HEIGHT, BY_WIDTH)}, 1
        while count < max(limits.values()):
            previous, count = count, count + 1 + count // 3
            cuts = [(kind, min(count, most)) for kind, most in limits.items() if previous < most]
            yield [ladder for cut in cuts for ladder in self._ladders(chip, *cut)]

    def fits(self, chip: Chip, *, at_once: bool = False) -> bool:
        """Whether it has any config that ttnn accepts and that fits in L1; `at_once`, without slices."""
        groups = itertools.islice(self.candidates(chip), 1 if at_once else None)
        for call in (call for group in groups for ladder in group for call in ladder):
            with contextlib.suppress(Refusal):
                call.scratch(chip)
                return True
        return False

    def shardings(self, chip: Chip) -> Iterable[Memory]:
        found = []
        for *_, leanest in self._ladders(chip, WHOLE, None) if self._has_known_steps else ():
            with contextlib.suppress(Refusal):
                found.append(leanest._pass(self.image, False, chip).result)
        return list(dict.fromkeys(found))

    def arrangements(self, chip: Chip) -> Iterable[Mapping[int, Memory]]:
        """The input on the cores that would compute the result. The call itself shards an interleaved one."""
        source = self.input_tensor
        if source.layout != "tile" or not self._has_known_steps:
            return ()
        tiles, columns = ceil_div(self.image.windows, TILE), ceil_div(source.shape[-1], TILE)
        height = Split("height", busy_cores(tiles, chip.cores))
        block = Split("block", busy_cores(tiles, chip.grid[1]), busy_cores(columns, chip.grid[0]))
        return [{0: split.memory(self.image.pixels, source.shape[-1], chip)} for split in (height, block)]

    def _scratch(self, chip: Chip) -> Scratch:
        image, source, cut = self.image, self.input_tensor, self.slicing
        is_flat = source.shape[:2] == (1, 1) or source.layout != "tile" or image.columns.size % TILE == 0
        self.require(len(source.shape) == 4 and is_flat, "needs a tiled image as [1, 1, pixels, channels]")
        if not cut.count:
            taken = self._pass(image, False, chip)
            is_kept = self.result.memory == taken.result
            self.require(is_kept or not self.result.memory.is_sharded, f"leaves its result in {taken.result}")
            unkept = 0 if is_kept else self._result_bytes(taken, chip)
            buffers = max(taken.halo_buffers, taken.circular_buffers)
            return Scratch(buffers, taken.shard + taken.halo + unkept, stages=self._stages(taken, unkept, chip))
        self.require(source.memory == self.result.memory == DRAM, "slices only from and to interleaved DRAM")
        self.require(1 < cut.count <= image.most_slices(cut.slice_type), "cannot cut so many slices")
        slices = image.slices(cut.slice_type, cut.count)
        self.require(all(part.rows.size > 0 < part.columns.size for part in slices), "has a slice of padding alone")
        is_cut = all((part.rows.size, part.columns.size) != (image.rows.size, image.columns.size) for part in slices)
        self.require(is_cut, "has a slice that reads the whole image")
        passes = [self._pass(part, True, chip) for part in slices]
        # ttnn reshapes both images to [batch, height, width, channels], where every row is padded to whole tiles.
        unfolded = [
            source._replace(shape=(image.batch, image.rows.size, image.columns.size, source.shape[-1])),
            self.result._replace(shape=(image.batch, image.rows.windows, image.columns.windows, self.result.shape[-1])),
        ]
        return Scratch(
            max(max(taken.halo_buffers, taken.circular_buffers) for taken in passes),
            # A slice's input is freed, and its halo moved up, before its result is made.
            max(taken.halo + max(taken.shard, self._result_bytes(taken, chip)) for taken in passes),
            2 * sum(bank_bytes(spec, chip) for spec in unfolded),  # with the reshapes' tables
        )

    def _stages(self, taken: Pass, unkept: int, chip: Chip) -> tuple[Stage, ...]:
        """Shard, make the halo, slide, and unshard. None where ttnn takes other steps too."""
        source = self.input_tensor
        is_sharded = source.memory.is_sharded
        self.require(not self.frees_input or (is_sharded and not taken.shard), "frees only shards that it keeps")
        if self.moves_halo or (is_sharded and taken.shard) or not self._has_known_steps:
            return ()
        stages = [Stage(taken.shard, taken.halo_buffers)] if taken.shard else []
        halo, spent = len(stages), (0,) if stages else (INPUT,) if self.frees_input else ()
        early, late = ((), spent) if stages and self._keeps_its_shards else (spent, ())
        stages.append(Stage(taken.halo, taken.halo_buffers, early))
        if not unkept:
            return *stages, Stage(0, taken.circular_buffers, (*late, halo))
        return *stages, Stage(unkept, taken.circular_buffers), Stage(0, taken.halo_buffers, (*late, halo, halo + 1))

    @property
    def _keeps_its_shards(self) -> bool:
        """Whether the shards that ttnn makes of an interleaved input last until the call returns."""
        return False

    @property
    def _has_known_steps(self) -> bool:
        """Whether ttnn makes a halo and slides over it."""
        return True

    @property
    def _may_free_input(self) -> bool:
        return self.input_tensor.memory.is_sharded and self._has_known_steps

    def _result_bytes(self, taken: Pass, chip: Chip) -> int:
        return bank_bytes(self.result._replace(memory=taken.result), chip)

    def _halo(self, image: Image, split: Split, channels: int, is_sliced: bool, chip: Chip) -> tuple[int, int, int]:
        """The bytes of a core's input shard and of its halo, and of the circular buffers that make them."""
        source, windows = self.input_tensor, split.shard(image.windows, 1)[0]
        pixel, pixels = pixel_bytes(source, channels), halo_pixels(image, windows)
        held = split.shard(image.pixels, 1)[0]
        tiles = TensorSpec((held, channels), source.dtype, "tile")
        shard = stored_bytes(tiles) if source.layout == "tile" and not is_sliced else held * pixel
        self.require(max(pixels, held) < MAX_HALO_PIXELS, "has more pixels on a core than its index tables can count")
        buffers = halo_table_bytes(image, split, windows) + 2 * pixel
        if source.layout == "tile":  # rows of tiles are untilized on the way
            buffers += (8 if is_sliced else 4) * TILE * pixel_bytes(source, round_up(channels, TILE))
        elif not is_sliced:  # rows that are not aligned pass through a buffer
            buffers += 16 * round_up(pixel + 64, 64)
        return (
            round_up(shard, chip.dram_alignment),
            round_up(pixels * pixel, chip.dram_alignment),
            buffers + SMALL_BUFFER_BYTES,
        )

    def _cost(self, machine: Machine, channels: int, layout: str | None, reshards: bool, has_halo: bool) -> Cost:
        source, result, image, slices = self.input_tensor, self.result, self.image, self.slicing.count
        parts, grid = max(slices, 1), machine.chip.grid
        shape = ceil_div(math.prod(result.shape[:-1]), parts), result.shape[-1]
        kinds = "height", "block", "width"
        given = (layout or "").lower().removesuffix("_sharded"), source.memory.sharding, result.memory.sharding
        chosen = next((kind for kind in given if kind in kinds), None)
        sharding = chosen or max(kinds, key=lambda kind: spread(shape, kind, grid).cores)
        if in_shards(source) and source.memory.sharding == sharding and not reshards:
            grid = source.memory.grid if sharding == "block" else (source.memory.cores, 1)
        kept = in_shards(result) and result.memory.sharding == sharding
        output = TensorSpec(shape, result.dtype, "tile", result.memory if kept else spread(shape, sharding, grid))
        down, _ = shard_counts(output.memory)
        overlap = (image.rows.reach - 1) * image.columns.size + image.columns.reach - 1
        pixels = ceil_div(image.pixels, parts) + (overlap if parts > 1 else 0)

        costs, shards = [], source
        moves = reshards and shard_counts(source.memory)[0] != down
        if not in_shards(source) or source.memory.sharding != sharding or moves:
            memory = output.memory._replace(
                shard=(ceil_div(pixels, down), spread((1, channels), sharding, grid).shard[1])
            )
            shards = TensorSpec((pixels, channels), source.dtype, source.layout, memory)
            rows = as_rows(shards)._replace(memory=memory)
            costs.append(programs.move_slice(machine, source, rows) if slices else copy(machine, source, shards))
        haloed = as_rows(shards)._replace(shape=(pixels + down * overlap, channels), memory=output.memory)
        if has_halo:
            costs.append(programs.halo(machine, as_rows(shards) if slices else shards, haloed))
        if has_halo and self.moves_halo and source.memory.buffer == "dram":
            costs.append(copy(machine, haloed, haloed))
        costs.append(self.slide_cost(machine, haloed, output))
        if not kept:
            costs.append(programs.move_slice(machine, output, result) if slices else copy(machine, output, result))
        costs *= parts
        if slices:  # these are cut from images, not from their flat form
            for spec, side in ((source, "size"), (result, "windows")):
                sides = (getattr(axis, side) for axis in (image.rows, image.columns))
                costs.append(reshape(machine, spec, spec._replace(shape=(image.batch, *sides, spec.shape[-1]))))
        return in_sequence(costs)
