"""Calls that read or write at indices. They work along rows, so another dimension is first made the last."""

import math

import numpy as np

from ttc.hardware.costs import moves
from ttc.hardware.costs.cost import FREE, Cost, in_sequence
from ttc.hardware.costs.kernel import Kernel, Machine, stream, tile_grid
from ttc.hardware.costs.moves import as_rows, change_layout
from ttc.hardware.dtypes import INTEGERS, PLAIN_FORMATS
from ttc.hardware.errors import DeviceError
from ttc.hardware.footprint import (
    BOOKKEEPING_BYTES,
    HALF_TILE,
    WORD_TILE,
    Footprint,
    Scratch,
    element_bytes,
    is_ragged,
    row_bytes,
    row_tiles,
    width_of,
)
from ttc.hardware.ops.definition import DeviceOp, like
from ttc.hardware.targets import FACE, TILE, Chip
from ttc.hardware.tensors import TILE_BYTES, TensorSpec, ceil_div, matrix, pages, round_up
from ttc.hardware.values.arrays import compact, expand
from ttc.hardware.values.contents import Contents

EMBEDDING_CHUNK_TILES = 64  # the most that is double buffered; a row too long for L1 is tilized in such chunks
GATHER_ROW_TILES = 60  # a longer row is streamed
GATHER_ROW_INDICES = GATHER_ROW_TILES * TILE  # with more in a row-major row, the cores share each row
SCATTER_L1_SHARE = 0.9
SCATTER_TILED_INTEGERS = 256  # the longest run of 32-bit integers that it takes in tiles


def checked_indices(op: DeviceOp, indices: Contents, limit: int) -> np.ndarray:
    """The indices, without the dimensions that only repeat them. The chip would use whatever lies at a wrong one."""
    distinct = compact(indices.array).astype(np.intp)
    if (outside := (distinct < 0) | (distinct >= limit)).any():
        raise DeviceError(
            f"{op.name} got index {distinct[outside][0]}, outside 0 to {limit - 1}, which the chip leaves undefined",
            remedy="Clamp or mask the indices before this op.",
        )
    return distinct


class Embedding(DeviceOp, name="ttnn.embedding"):
    """Rows of `weight` [rows, width] at `input_tensor` [batch, count], as [batch, count, width]."""

    input_tensor: TensorSpec
    weight: TensorSpec
    implied, profiled_as = ("layout", "memory_config"), ("Embeddings", "embedding")

    def infer(self) -> TensorSpec:
        self.require(len(self.input_tensor.shape) == len(self.weight.shape) == 2, "needs indices and a table of rank 2")
        return like(self.weight, (*self.input_tensor.shape, self.weight.shape[1]), layout="tile")

    def rule(self, chip: Chip) -> Scratch:
        indices, table, result, call = self.input_tensor, self.weight, self.result, Footprint(chip)
        self.require_formats(("uint32",), indices)  # it takes bfloat16 too, which holds no odd index above 256
        self.require_formats(("bfloat16",), table, result)
        self.require_layout("tile", result)
        self.require_interleaved(indices, table, result)
        if table.layout == "tile":
            call.keep(call.untilize(table))
        if indices.layout != "tile" and width_of(indices) % TILE == width_of(table) % TILE == 0:
            tiles, in_and_out = row_tiles(table), 2 * TILE_BYTES[table.dtype]
            call.buffers(2 * min(tiles, EMBEDDING_CHUNK_TILES) * in_and_out + BOOKKEEPING_BYTES)
            if tiles * in_and_out <= chip.l1_bytes - chip.l1_reserved_bytes:
                call.elastic_buffers(tiles * in_and_out + BOOKKEEPING_BYTES)
        else:
            call.buffers(row_bytes(table, chip) + WORD_TILE + BOOKKEEPING_BYTES)
            call.elastic_buffers(2 * row_bytes(table, chip) + WORD_TILE + BOOKKEEPING_BYTES)
            call.tilize(call.keep(result._replace(layout="row_major")))
        return call.scratch()

    @property
    def misaligning_inputs(self) -> list[int]:
        is_mixed = self.input_tensor.memory.buffer == "l1" and self.weight.memory.buffer == "dram"
        return [0] if is_mixed and width_of(self.weight) % TILE else []

    def _rows(self) -> tuple[int, int]:
        """How many it reads, and the bytes of each."""
        return self.input_tensor.size, pages(as_rows(self.weight))[1]

    def cost(self, machine: Machine) -> Cost:
        """One program gives tiles only where the indices are row-major and nothing needs padding."""
        if self.result.layout == "tile" and (self.input_tensor.layout == "tile" or is_ragged(self.result)):
            rows = as_rows(self.result)
            return in_sequence([self._lookup_cost(machine, rows), change_layout(machine, rows, self.result)])
        return self._lookup_cost(machine, self.result)

    def _lookup_cost(self, machine: Machine, result: TensorSpec) -> Cost:
        table = self.weight
        in_flight = TILE if result.layout == "tile" else 1
        share = FACE if self.input_tensor.layout == "tile" else in_flight
        kernel = Kernel(machine, ceil_div(matrix(result)[0], share), result)
        kernel.read(self.input_tensor)
        kernel.read(table, self._rows(), in_flight)
        if result.layout == "tile":
            kernel.compute = kernel.steps * tile_grid(result)[1] * machine.constants.tile_pass_cycles
        kernel.write(result, in_flight=in_flight)
        if table.layout == "tile":
            return in_sequence([change_layout(machine, table, as_rows(table)), kernel.finish()])
        return kernel.finish()

    def needed_bytes(self, index: int) -> int:
        return math.prod(self._rows()) if index else super().needed_bytes(index)

    def compute(self, indices: Contents, table: Contents) -> Contents:
        rows = table.array[checked_indices(self, indices, self.weight.shape[0])]
        return Contents.moved(np.roll(rows, 1) if self.misaligning_inputs else rows, self.result, table)


def visit_indices(machine: Machine, inputs: list[TensorSpec], result: TensorSpec) -> Cost:
    """A core takes whole rows, and goes through their indices one by one, those in tile padding too."""
    rows = tile_grid(result)[0] if result.layout == "tile" else matrix(result)[0]
    kernel = stream(machine, inputs, [result], rows)
    kernel.reader += math.prod(matrix(inputs[1])) * kernel.share * machine.constants.scalar_cycles
    return kernel.finish()


class AlongDim(DeviceOp):
    input: TensorSpec
    dim: int
    index: TensorSpec

    def _on_last(self, machine: Machine, inputs: list[TensorSpec], result: TensorSpec) -> Cost:
        return visit_indices(machine, inputs, result)

    def _along(self, machine: Machine, inputs: list[TensorSpec], result: TensorSpec) -> Cost:
        turns, (*turned, made) = zip(*(moves.swap(machine, spec, self.dim, -1) for spec in (*inputs, result)))
        return in_sequence([*turns, self._on_last(machine, turned, made)])

    def _reach(self, index: Contents) -> tuple[int, np.ndarray, tuple[slice, ...]]:
        """The indexed dimension, the indices, and the part of the input that they span in the other dimensions."""
        dim = self.dim % len(self.input.shape)
        spanned = tuple(slice(None if axis == dim else size) for axis, size in enumerate(self.index.shape))
        return dim, checked_indices(self, index, self.input.shape[dim]), spanned


class Gather(AlongDim, name="ttnn.gather"):
    """As torch.gather."""

    positional, padding_spoiled = ("input", "dim", "index"), (0, 1)

    @property
    def keeps_nan(self) -> bool:
        return super().keeps_nan or self.dim in (-1, len(self.result.shape) - 1)

    def infer(self) -> TensorSpec:
        self.require(len(self.input.shape) == len(self.index.shape), "needs an index of its input's rank")
        return like(self.input, self.index.shape)

    def rule(self, chip: Chip) -> Scratch:
        source, index, result, call = self.require_plain(PLAIN_FORMATS), self.index, self.result, Footprint(chip)
        self.require_formats(("uint32",), index)
        self.require_layout(source.layout, index)
        rank, tile = len(source.shape), TILE_BYTES[source.dtype]
        self.require(rank > 1 or (rank == 1 and source.layout != "tile"), "needs tiled tensors to have rank 2 or more")
        dim = self.dim % rank
        if dim != rank - 1:
            self.require(
                result.memory == index.memory, "puts its result beside its index, unless along the last dimension"
            )
            call.to_last(result, dim)
        source, index = call.to_last(source, dim), call.to_last(index, dim)
        if source.layout != "tile":
            self.require(width_of(index) <= GATHER_ROW_INDICES, "would have each core read all of its input")
            call.buffers(row_bytes(source, chip) + row_bytes(index, chip) * 2 + BOOKKEEPING_BYTES)
            return call.scratch()
        call.fill_padding(index)
        call.fill_padding(source)
        call.keep(source)  # cut to the index's extent
        if source.dtype == "bfloat16":
            call.elastic_buffers((row_tiles(source) + max(4, row_tiles(index))) * tile + WORD_TILE)
        else:
            call.buffers((row_tiles(source) + 3 if row_tiles(source) <= GATHER_ROW_TILES else 5) * tile)
        return call.scratch()

    def needed_bytes(self, index: int) -> int:
        whole = super().needed_bytes(index)
        return whole if index else min(whole, self.result.size * element_bytes(self.input))

    def cost(self, machine: Machine) -> Cost:
        return self._along(machine, self.sources, self.result)

    def _on_last(self, machine: Machine, inputs: list[TensorSpec], result: TensorSpec) -> Cost:
        """ttnn first slices the input to the indices' rows, padding included, and fills the padding of both."""
        source, index = inputs
        if source.layout != "tile":
            return visit_indices(machine, inputs, result)
        rows = source._replace(shape=(*index.shape[:-2], round_up((1, *index.shape)[-2], TILE), source.shape[-1]))
        is_cut = (1, *source.shape)[-2:] != rows.shape[-2:]
        fills = [moves.fill_padding(machine, spec) for spec in (index, rows)]
        cut = moves.cut(machine, [source], rows) if is_cut else FREE
        is_long = row_tiles(source) > GATHER_ROW_TILES
        return in_sequence([*fills, cut, (self._streamed if is_long else visit_indices)(machine, inputs, result)])

    def _streamed(self, machine: Machine, inputs: list[TensorSpec], result: TensorSpec) -> Cost:
        """The cores share the tiles of one row of indices, and each such tile has the whole row stream past it."""
        source, (rows, columns) = inputs[0], tile_grid(result)
        if source.dtype == "bfloat16" and row_tiles(source) * HALF_TILE < machine.chip.l1_usable_bytes:
            return visit_indices(machine, inputs, result)  # its own kernel keeps the row
        kernel = Kernel(machine, rows * columns, cores=min(columns, machine.cores))
        kernel.read(source, (rows * columns * row_tiles(source), TILE_BYTES[source.dtype]))
        scans = min(row_tiles(source), result.size / max(1, rows * columns))  # of the indices, for each tile they name
        kernel.reader += kernel.steps * scans * TILE**2 * machine.constants.scalar_cycles
        kernel.write(result)
        return kernel.finish()

    def compute(self, x: Contents, index: Contents) -> Contents:
        dim, indices, spanned = self._reach(index)
        if indices.size == indices.shape[dim]:  # whole slices
            return Contents.moved(x.array[spanned][(slice(None),) * dim + (indices.ravel(),)], self.result, x)
        return Contents.moved(np.take_along_axis(x.array[spanned], indices, dim), self.result, x)


class Scatter(AlongDim, name="ttnn.scatter"):
    """As torch.scatter, on a copy. Of several values for one place, one wins."""

    src: TensorSpec
    positional = "input", "dim", "index", "src"

    def infer(self) -> TensorSpec:
        self.require(self.index.shape == self.src.shape, "needs one index for each value")
        return like(self.input)

    def rule(self, chip: Chip) -> Scratch:
        source, index, values = self.require_plain(PLAIN_FORMATS), self.index, self.src
        self.require_formats(INTEGERS, index)
        self.require_formats((source.dtype,), values)
        self.require(source.shape, "needs a dimension to scatter along")
        dim, call = self.dim % len(source.shape), Footprint(chip)
        by_rows = []
        for spec in (source, index, values):
            if spec.layout == "tile":
                self.require(spec.dtype != "float32", "takes float32 in row-major layout only")
                is_short = spec.dtype not in INTEGERS or spec.shape[dim] <= SCATTER_TILED_INTEGERS
                self.require(
                    is_short, f"takes more than {SCATTER_TILED_INTEGERS} integers a row in row-major layout only"
                )
                spec = call.keep(call.untilize(spec))
            by_rows.append(call.to_last(spec, dim))
        if source.layout == "tile":
            call.tilize(call.keep(self.result._replace(layout="row_major")))
        call.to_last(self.result._replace(layout="row_major"), dim)
        chunk = int(SCATTER_L1_SHARE * chip.l1_bytes) // (4 * 4)  # a long row goes in chunks: four buffers of words
        length, count = (round_up(min(width_of(spec), chunk), TILE) for spec in by_rows[:2])
        call.buffers(WORD_TILE)  # with much less free, a chunk is empty
        sums = 4 if isinstance(self, ScatterAdd) and source.dtype == "bfloat16" else 0
        call.elastic_buffers(length * (2 * element_bytes(source) + sums) + count * (4 + element_bytes(source)))
        return call.scratch()

    def cost(self, machine: Machine) -> Cost:
        return moves.on_rows(machine, self.sources, self.result, self._along)

    def compute(self, x: Contents, index: Contents, src: Contents) -> Contents:
        (dim, indices, spanned), target, shape = self._reach(index), np.array(x.array, order="C"), self.index.shape
        if indices.size == indices.shape[dim]:
            target[spanned].swapaxes(0, dim)[expand(indices.ravel(), (shape[dim],))] = src.array.swapaxes(0, dim)
        else:
            np.put_along_axis(target[spanned], expand(indices, shape), src.array, dim)
        return Contents.moved(target, self.result, x, src)


class ScatterAdd(Scatter, name="ttnn.scatter_add"):
    def compute(self, x: Contents, index: Contents, src: Contents) -> Contents:
        (dim, indices, spanned), target, shape = self._reach(index), np.array(x.numbers, order="C"), self.index.shape
        if indices.size == indices.shape[dim]:
            places = expand(indices.ravel(), (shape[dim],))
            _add_slices(target[spanned].swapaxes(0, dim), places, src.numbers.swapaxes(0, dim))
        else:
            coordinates = list(np.indices(shape, sparse=True))
            coordinates[dim] = expand(indices, shape)
            np.add.at(target.ravel(), np.ravel_multi_index(coordinates, target.shape).ravel(), src.numbers.ravel())
        return Contents.computed(target, self.result)


def _add_slices(target: np.ndarray, places: np.ndarray, slices: np.ndarray) -> None:
    """np.add.at along the first dimension, which NumPy itself does quickly for single values only."""
    order = np.argsort(places, kind="stable")
    distinct, starts = np.unique(places[order], return_index=True)
    target[distinct] += np.add.reduceat(slices[order], starts, dtype=target.dtype)
