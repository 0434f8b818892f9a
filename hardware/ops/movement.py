"""Calls that rearrange elements, and keep every bit. Where a cut or a seam is not on a tile's edge, they go by rows."""

import math

import numpy as np

from ttc.hardware import shapes
from ttc.hardware.costs import moves
from ttc.hardware.costs.cost import FREE, Cost, in_sequence
from ttc.hardware.costs.kernel import Kernel, Machine, stream, tile_grid
from ttc.hardware.dtypes import BLOCK_FLOATS, NATIVE_FLOATS, PLAIN_FORMATS
from ttc.hardware.expressions import Expression
from ttc.hardware.footprint import (
    BOOKKEEPING_BYTES,
    Footprint,
    Scratch,
    element_bytes,
    is_ragged,
    row_bytes,
    row_tiles,
    width_of,
)
from ttc.hardware.ops.definition import DeviceOp, like
from ttc.hardware.ops.layouts import IdleWhenSame
from ttc.hardware.shapes import resized, swapped
from ttc.hardware.targets import L1_ALIGNMENT, TILE, WORMHOLE, Chip
from ttc.hardware.tensors import TILE_BYTES, Shape, TensorSpec, ceil_div, has_padding, is_view, pages, stored_bytes
from ttc.hardware.values.arrays import compact, once_each
from ttc.hardware.values.contents import Contents, scalar

SLICE_BATCH_BYTES = 16384  # short rows are read several at a time
PAD_BATCHES, PAD_BATCH_BYTES = 16, 2048
REPEAT_BATCH_PAGES = 8
CONCAT_RAGGED_TENSORS = 32
CONCAT_MOST_TENSORS = 47  # more are joined in batches


class Reshape(DeviceOp, name="ttnn.reshape"):
    """A view in its input's memory where `tensors.is_view` says so, else a copy."""

    input_tensor: TensorSpec
    shape: Shape
    keeps_nan = True
    positional, profiled_as = ("input_tensor", "shape"), ("Reshape", "reshapeview")

    def infer(self) -> TensorSpec:
        return like(self.input_tensor, shapes.reshaped(self, self.input_tensor.shape, self.shape))

    @property
    def shares_storage(self) -> bool:
        return is_view(self.input_tensor, self.shape)

    def ttnn_arguments(self) -> dict[str, Expression]:
        given = super().ttnn_arguments()
        if self.shares_storage:  # a view stays where its input is
            del given["memory_config"]
        return given

    def rule(self, chip: Chip) -> Scratch:
        source, result = self.specs
        if self.shares_storage:
            self.require(
                source[1:] == result[1:], "is a view, so its result has its operand's format, layout and memory"
            )
            is_padded = (
                source.memory.is_sharded and source.layout != "tile" and width_of(source) % source.memory.shard[1]
            )
            self.require(not is_padded, "cannot view row-major shards that reach past the end of a row")
            return Scratch()
        call = Footprint(chip)
        call.reshape(self.require_plain(PLAIN_FORMATS), result.shape)
        return call.scratch()

    def cost(self, machine: Machine) -> Cost:
        return moves.reshape(machine, self.input_tensor, self.result)

    def compute(self, x: Contents) -> Contents:
        return Contents.moved(x.array.reshape(self.shape), self.result, x)


class Permute(DeviceOp, name="ttnn.permute"):
    input_tensor: TensorSpec
    dims: tuple[int, ...]
    positional, profiled_as = ("input_tensor", "dims"), ("Permute", "transpose")

    def infer(self) -> TensorSpec:
        return like(self.input_tensor, shapes.permuted(self, self.input_tensor.shape, self.dims))

    @property
    def shares_storage(self) -> bool:
        return self.input_tensor == self.result and self._moves_nothing()

    @property
    def keeps_nan(self) -> bool:
        return super().keeps_nan or self.dims[-1] == len(self.dims) - 1

    def _moves_nothing(self) -> bool:
        """Whether ttnn sees that it moves only dimensions of size 1, and none that lie within a page."""
        source, rank = self.input_tensor, len(self.dims)
        moved = [dim for position, dim in enumerate(self.dims) if dim != position]
        first_in_page = rank - (2 if source.layout == "tile" else len(moved) > 2 or rank > 4)
        return all(source.shape[dim] == 1 and dim < first_in_page for dim in moved)

    def rule(self, chip: Chip) -> Scratch:
        source, dims, call = self.require_plain(PLAIN_FORMATS), self.dims, Footprint(chip)
        if self._moves_nothing():
            call.copy(source)
        else:
            call.permute(source, self.result.shape, keeps_rows=dims[-1] == len(dims) - 1)
        return call.scratch()

    def cost(self, machine: Machine) -> Cost:
        return FREE if self.shares_storage else moves.permute(machine, self.input_tensor, self.result, self.dims)

    def compute(self, x: Contents) -> Contents:
        return Contents.moved(x.array.transpose(self.dims), self.result, x)


class Slice(DeviceOp, name="ttnn.slice"):
    input_tensor: TensorSpec
    slice_start: Shape
    slice_end: Shape
    slice_step: Shape
    positional, profiled_as = ("input_tensor", "slice_start", "slice_end", "slice_step"), ("Slice", "unpad")

    def infer(self) -> TensorSpec:
        bounds = self.slice_start, self.slice_end, self.slice_step
        return like(self.input_tensor, shapes.sliced(self, self.input_tensor.shape, *bounds))

    @property
    def _is_strided(self) -> bool:
        return any(step != 1 for step in self.slice_step)

    @property
    def _cuts_between_tiles(self) -> bool:
        starts = self.slice_start
        return len(starts) > 1 and not self._is_strided and starts[-1] % TILE == starts[-2] % TILE == 0

    @property
    def keeps_nan(self) -> bool:
        return super().keeps_nan or self.input_tensor.layout != "tile" or self._cuts_between_tiles

    @property
    def shares_storage(self) -> bool:
        return self.input_tensor == self.result and not self._is_strided

    def rule(self, chip: Chip) -> Scratch:
        is_whole_tiles = self._cuts_between_tiles and not has_padding(self.result)
        source = self.require_plain((*PLAIN_FORMATS, *BLOCK_FLOATS) if is_whole_tiles else PLAIN_FORMATS)
        result, call = self.result, Footprint(chip)
        starts, is_strided = self.slice_start, self._is_strided
        if source.shape == result.shape and not is_strided:
            call.copy(source)
            return call.scratch()
        if source.layout == "tile":
            if self._cuts_between_tiles:
                return Scratch(2 * TILE_BYTES[source.dtype] + BOOKKEEPING_BYTES)
            call.keep(call.untilize(source), result)
            call.tilize(call.keep(result._replace(layout="row_major")))
        if is_strided:
            call.buffers(2 * row_bytes(source, chip) + BOOKKEEPING_BYTES)
        else:
            # A long row is read in chunks, but only from an aligned start.
            is_aligned = starts[-1] * element_bytes(source) % chip.dram_alignment == 0
            take = call.elastic_buffers if is_aligned else call.buffers
            take(2 * row_bytes(result, chip) + SLICE_BATCH_BYTES + BOOKKEEPING_BYTES)
        return call.scratch()

    def cost(self, machine: Machine) -> Cost:
        source = self.input_tensor
        if source.shape == self.result.shape and not self._is_strided:
            return FREE if self.shares_storage else moves.copy(machine, source, self.result)
        if source.layout == "tile" and not self._cuts_between_tiles:
            return moves.on_rows(machine, self.sources, self.result, moves.cut)
        return moves.cut(machine, self.sources, self.result)

    def needed_bytes(self, index: int) -> int:
        return min(stored_bytes(self.input_tensor), self.result.size * TILE_BYTES[self.result.dtype] // TILE**2)

    def compute(self, x: Contents) -> Contents:
        part = x.array[tuple(map(slice, self.slice_start, self.slice_end, self.slice_step))]
        # A copy, so that a small slice does not keep a large tensor's host memory.
        return Contents.moved(once_each(np.array, part), self.result, x)


class Concat(IdleWhenSame, name="ttnn.concat"):
    tensors: tuple[TensorSpec, ...]
    dim: int

    def infer(self) -> TensorSpec:
        return like(self.tensors[0], shapes.concatenated(self, [spec.shape for spec in self.tensors], self.dim))

    @property
    def _joins_whole_tiles(self) -> bool:
        rank, dim = len(self.result.shape), self.dim % len(self.result.shape)
        is_aligned = dim < rank - 2 or all(part.shape[dim] % TILE == 0 for part in self.tensors)
        return self.result.layout == "tile" and rank > 1 and is_aligned

    @property
    def keeps_nan(self) -> bool:
        return super().keeps_nan or self._joins_whole_tiles

    def _shifting_bytes(self, chip: Chip) -> int:
        """The buffers of the one program that shifts whole rows of tiles; 0 where ttnn does not use it."""
        result, parts, rank = self.result, self.tensors, len(self.result.shape)
        size = 3 * (sum(map(row_tiles, parts)) + row_tiles(result)) * TILE_BYTES[result.dtype]
        is_wanted = result.layout == "tile" and self.dim % rank == rank - 1 > 0 and result.dtype in NATIVE_FLOATS
        return size if is_wanted and len(parts) <= CONCAT_RAGGED_TENSORS and size <= chip.l1_usable_bytes else 0

    @property
    def misaligning_inputs(self) -> list[int]:
        if self._joins_whole_tiles or self._shifting_bytes(WORMHOLE):  # the chip with less L1
            return []
        buffers = [part.memory.buffer for part in self.tensors]
        last = max((index for index, buffer in enumerate(buffers) if buffer == "dram"), default=0)
        return [index for index in range(last) if buffers[index] == "l1"]

    def rule(self, chip: Chip) -> Scratch:
        is_whole_tiles = self._joins_whole_tiles and not has_padding(self.result)
        first = self.require_plain((*PLAIN_FORMATS, *BLOCK_FLOATS) if is_whole_tiles else PLAIN_FORMATS)
        result, call = self.result, Footprint(chip)
        parts, rank = self.sources, len(first.shape)
        self.require_formats((first.dtype,), *parts)
        self.require_layout(first.layout, *parts)
        dim, tile = self.dim % rank, TILE_BYTES[first.dtype]
        is_tiled = first.layout == "tile"
        if self._joins_whole_tiles:
            call.buffers(2 * tile)
            if len(parts) > CONCAT_MOST_TENSORS:
                call.keep_all([result, result])
            return call.scratch()
        if is_tiled:
            if whole_rows := self._shifting_bytes(chip):
                # Where L1 is partly full, ttnn joins rows instead, and a result in L1 then lies below those.
                in_rows = [spec._replace(layout="row_major") for spec in (*parts, result)]
                call.keep_all(in_rows if result.memory.buffer == "l1" else [], result)
                return Scratch(whole_rows, call.scratch().l1_bytes)
            parts = [call.keep(call.untilize(part)) for part in parts]
            result = call.keep(result._replace(layout="row_major"))
            call.tilize(result)
        if dim == rank - 1 and not all(_has_aligned_rows(part, chip) for part in parts):
            # Rows can be joined only at aligned addresses, so these are transposed and joined as columns.
            *parts, result = (
                call.keep(call.permute(spec, swapped((1, *spec.shape), -1, -2))) for spec in (*parts, result)
            )
            if row_bytes(result, chip) > chip.l1_bytes - chip.l1_reserved_bytes:  # then in bands that fill L1
                call.keep_all([*self.sources, self.result], self.result)
                call.buffers(chip.l1_usable_bytes)
                return call.scratch()
        if len(parts) > CONCAT_MOST_TENSORS:
            call.keep_all([result, result])
        call.buffers(row_bytes(result, chip))
        call.elastic_buffers(2 * row_bytes(result, chip))
        return call.scratch()

    def cost(self, machine: Machine) -> Cost:
        parts, result = self.sources, self.result
        if len(parts) == 1:
            return FREE if self.shares_storage else moves.copy(machine, parts[0], result)
        if self._joins_whole_tiles:
            return _join(machine, parts, result)
        if self._shifting_bytes(machine.chip):
            rows, columns = tile_grid(result)
            kernel = stream(machine, parts, [result], rows)
            kernel.compute = 2 * moves.untilize_cycles(machine, kernel.steps, columns)
            return kernel.finish()
        return moves.on_rows(machine, parts, result, self._join_rows)

    def _join_rows(self, machine: Machine, parts: list[TensorSpec], result: TensorSpec) -> Cost:
        rank = len(result.shape)
        if self.dim % rank < rank - 1 or all(_has_aligned_rows(part, machine.chip) for part in parts):
            return _join(machine, parts, result)
        matrices = (spec._replace(shape=(1, *spec.shape)) for spec in (*parts, result))
        turns, (*columns, joined) = zip(*(moves.swap(machine, spec, -1, -2) for spec in matrices))
        return in_sequence([*turns, _join(machine, columns, joined)])

    def compute(self, parts: list[Contents]) -> Contents:
        joined = np.concatenate([part.array for part in parts], self.dim)
        return Contents.moved(np.roll(joined, 1) if self.misaligning_inputs else joined, self.result, *parts)


class Pad(IdleWhenSame, name="ttnn.pad"):
    input_tensor: TensorSpec
    padding: tuple[tuple[int, int], ...]
    value: float
    positional, padding_spoiled, profiled_as = ("input_tensor", "padding"), (0,), ("Pad", "repeat")

    def infer(self) -> TensorSpec:
        return like(self.input_tensor, shapes.padded(self, self.input_tensor.shape, self.padding))

    def rule(self, chip: Chip) -> Scratch:
        source, result, call = self.require_plain(PLAIN_FORMATS), self.result, Footprint(chip)
        if source.shape == result.shape:
            self.require(self.shares_storage, "ignores memory_config where it adds nothing")
            return Scratch()
        padding = self.padding
        self.require(min(map(min, padding)) >= 0, "cannot pad by a negative amount")
        self.require_exact(self.value, as_float=True)
        if source.layout == "tile":
            self.require(not any(front for front, _ in padding), "pads only the far ends of a tiled tensor")
            # Else it writes into the operand's tile padding and returns a view, which the next reduction overwrites.
            grows = len(padding) > 1 and _tile_counts(source) != _tile_counts(result)
            self.require(grows, "needs row-major layout to pad one row, or within the tiles that there are")
            call.buffers(6 * TILE_BYTES[source.dtype])
        else:
            # The kernel for rows fills each 32-bit word with the value as two bfloat16s.
            self.require(source.dtype != "float32" or self.value == 0, "pads row-major float32 with zeros only")
            row = row_bytes(result, chip)
            budget = chip.l1_bytes // 2 - chip.l1_reserved_bytes
            self.require(row <= budget, f"takes rows of at most {budget:,} bytes")
            call.buffers(
                min(budget // row * row, PAD_BATCHES * (row + PAD_BATCH_BYTES * (row <= PAD_BATCH_BYTES))) + 2 * row
            )
        if len(padding) > 4:  # one leading dimension at a time
            self.require(
                source.layout != "tile" or result.memory == source.memory, "may ignore memory_config above rank 4"
            )
            call.keep_all([result] * (len(padding) - 3), source)
        return call.scratch()

    def cost(self, machine: Machine) -> Cost:
        source, result = self.specs
        if self.shares_storage:
            return FREE
        rank = len(self.padding)
        steps = 1 + (sum(map(any, self.padding[: rank - 3])) if rank > 4 else 0)
        return in_sequence([moves.fill_padding(machine, source), *[moves.extend(machine, [source], result)] * steps])

    def compute(self, x: Contents) -> Contents:
        fill = scalar(self.value, self.result.dtype)
        padded = np.full(self.result.shape, fill.array)
        padded[tuple(slice(low, low + size) for (low, _), size in zip(self.padding, x.array.shape))] = x.array
        return Contents.moved(padded, self.result, x, fill)


class Repeat(IdleWhenSame, name="ttnn.repeat"):
    input_tensor: TensorSpec
    repeat_dims: Shape
    positional = "input_tensor", "repeat_dims"

    def infer(self) -> TensorSpec:
        self.require(len(self.repeat_dims) == len(self.input_tensor.shape), "needs a count for each dimension")
        return like(self.input_tensor, tuple(n * k for n, k in zip(self.input_tensor.shape, self.repeat_dims)))

    def rule(self, chip: Chip) -> Scratch:
        source, result, call = self.require_plain(PLAIN_FORMATS), self.result, Footprint(chip)
        counts = self.repeat_dims
        if math.prod(counts) == 1:
            call.copy(source)
            return call.scratch()
        step = source
        if source.layout == "tile":
            call.buffers(REPEAT_BATCH_PAGES * TILE_BYTES[source.dtype])
            step = call.keep(call.untilize(source, unpads=False))
            call.tilize(call.keep(result._replace(layout="row_major"), source))
        # One dimension at a time, from the last.
        for dim in [dim for dim, count in enumerate(counts) if count > 1][:0:-1]:
            step = call.keep(step._replace(shape=resized(step.shape, dim, result.shape[dim])), result)
        call.elastic_buffers(REPEAT_BATCH_PAGES * row_bytes(result, chip) + BOOKKEEPING_BYTES)
        if math.prod(counts[:-1]) > 1:
            call.buffers(2 * row_bytes(result, chip) + BOOKKEEPING_BYTES)
        if counts[-1] > 1:
            row = width_of(source) * element_bytes(source)
            copies = L1_ALIGNMENT // math.gcd(row, L1_ALIGNMENT)  # of a row, to reach an aligned length
            call.buffers(2 * copies * row + BOOKKEEPING_BYTES)
            call.elastic_buffers(4 * copies * row + BOOKKEEPING_BYTES)
        return call.scratch()

    def cost(self, machine: Machine) -> Cost:
        source, result = self.specs
        if source.shape == result.shape:
            return FREE if self.shares_storage else moves.copy(machine, source, result)
        keeps_tiles = len(source.shape) <= 4 and math.prod(self.repeat_dims[-2:]) == 1
        if source.layout == "tile" and is_ragged(source) and not keeps_tiles:
            return moves.on_rows(machine, [source], result, self._by_dimension)
        return self._by_dimension(machine, [source], result)

    def _by_dimension(self, machine: Machine, inputs: list[TensorSpec], result: TensorSpec) -> Cost:
        (step,), costs, last = inputs, list[Cost](), len(result.shape) - 1
        outer = last - (2 if result.layout == "tile" else 1)  # before it, a dimension of size 1 goes with the next
        for dim in reversed([dim for dim, count in enumerate(self.repeat_dims) if count > 1]):
            grown = result._replace(shape=resized(step.shape, dim, result.shape[dim]))
            if last < 4 and dim < outer and step.shape[dim] == 1 and self.repeat_dims[dim + 1] > 1:
                costs.pop()
            costs.append(moves.extend(machine, [step], grown))
            step = grown
        return in_sequence(costs)

    def compute(self, x: Contents) -> Contents:
        distinct = compact(x.array)
        copies = [count if size > 1 else 1 for size, count in zip(distinct.shape, self.repeat_dims)]
        return Contents.moved(np.tile(distinct, copies) if max(copies, default=1) > 1 else distinct, self.result, x)


class Upsample(DeviceOp, name="ttnn.upsample"):
    """Repeats each pixel of a row-major image [batch, height, width, channels], down and across."""

    input_tensor: TensorSpec
    scale_factor: tuple[int, int]
    positional = "input_tensor", "scale_factor"

    def infer(self) -> TensorSpec:
        self.require(len(self.input_tensor.shape) == 4 and min(self.scale_factor) > 0, "needs an image to enlarge")
        (batch, height, width, channels), (down, across) = self.input_tensor.shape, self.scale_factor
        return like(self.input_tensor, (batch, height * down, width * across, channels))

    def rule(self, chip: Chip) -> Scratch:
        return Scratch(2 * row_bytes(self.require_plain(PLAIN_FORMATS, "row_major"), chip))

    def cost(self, machine: Machine) -> Cost:
        """A core reads each of its pixels once, and writes all its copies before it waits."""
        kernel = Kernel(machine, pages(self.input_tensor)[0])
        kernel.read(self.input_tensor)
        kernel.write(self.result, in_flight=math.prod(self.scale_factor))
        return kernel.finish()

    def compute(self, x: Contents) -> Contents:
        return Contents.moved(x.array.repeat(self.scale_factor[0], 1).repeat(self.scale_factor[1], 2), self.result, x)


def _has_aligned_rows(spec: TensorSpec, chip: Chip) -> bool:
    alignment = L1_ALIGNMENT if spec.memory.buffer == "l1" else chip.dram_alignment
    return width_of(spec) * element_bytes(spec) % alignment == 0


def _tile_counts(spec: TensorSpec) -> tuple[int, ...]:
    return (*spec.shape[:-2], *(ceil_div(size, TILE) for size in spec.shape[-2:]))


def _join(machine: Machine, inputs: list[TensorSpec], result: TensorSpec) -> Cost:
    joining = moves.join(machine, inputs, result)
    if len(inputs) <= CONCAT_MOST_TENSORS:
        return joining
    batches = joining._replace(programs=ceil_div(len(inputs), CONCAT_MOST_TENSORS))
    return in_sequence([batches, moves.copy(machine, result, result)])
