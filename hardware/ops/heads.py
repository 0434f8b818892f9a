"""The calls around attention: splitting and joining heads, and the cache.

Heads are [batch, heads, positions, size]. The calls for decoding one position take [1, batch, heads, size] instead,
sharded by height with one user's heads on each core.
"""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from ttc.hardware import formats, shapes
from ttc.hardware.costs.cost import Cost
from ttc.hardware.costs.kernel import AT_ONCE, Kernel, Machine, in_shards, stream, tile_grid
from ttc.hardware.costs.moves import untilize_cycles
from ttc.hardware.dtypes import NATIVE_FLOATS, TILE_FLOATS
from ttc.hardware.expressions import Call
from ttc.hardware.footprint import WORD_TILE, Scratch, row_tiles, width_of
from ttc.hardware.ops.definition import DeviceOp, like
from ttc.hardware.ops.indexing import checked_indices
from ttc.hardware.targets import TILE, Chip
from ttc.hardware.tensors import DRAM, TILE_BYTES, Memory, TensorSpec, ceil_div, pages, round_up
from ttc.hardware.values.contents import Contents

HEAD_FORMATS = (*NATIVE_FLOATS, "bfloat8_b")
MOST_DECODE_USERS = 32
USER_COLUMNS = 8  # of cores, which every chip has


class OnHeads(DeviceOp):
    def _require_whole_tiles(self, heads: TensorSpec) -> None:
        self.require(width_of(heads) % TILE == 0, f"needs a head size that is a multiple of {TILE}")

    def _require_by_user(self, chip: Chip, *specs: TensorSpec) -> None:
        """[1, users, heads, size], with one user on each of the chip's first cores."""
        for spec in specs:
            self.require(len(spec.shape) == 4 and spec.shape[0] == 1, f"needs {spec} to be [1, users, heads, size]")
            _, users, heads, size = spec.shape
            wanted = Memory("l1", "height", chip.grid, users, (round_up(heads, TILE), round_up(size, TILE)))
            columns = spec.memory.grid[0]
            same_cores = columns == chip.grid[0] or users <= columns
            is_by_user = same_cores and spec.memory._replace(grid=chip.grid) == wanted
            self.require(is_by_user, f"needs {spec} sharded by height in L1, one user on each core")

    def _regroup(self, machine: Machine, flat: TensorSpec, size: int) -> Cost:
        """Whole tiles change places; a piece of work is one head at 32 positions."""
        head_tiles = max(1, ceil_div(size, TILE))
        kernel = stream(machine, self.sources, self.specs[1:], math.prod(tile_grid(flat)) // head_tiles)
        kernel.steps *= head_tiles
        return kernel.finish()


class Split(OnHeads):
    """The width holds the query heads, then the key heads, then the value heads."""

    input_tensor: TensorSpec
    num_heads: int
    num_kv_heads: int

    def _head_shapes(self) -> list[tuple[int, int]]:
        size = shapes.heads(self, self.input_tensor.shape[-1], self.num_heads, self.num_kv_heads)
        return [(count, size) for count in (self.num_heads, self.num_kv_heads, self.num_kv_heads)]

    def _parts(self, x: Contents) -> list[np.ndarray]:
        heads = x.array.reshape(*x.array.shape[:-1], self.num_heads + 2 * self.num_kv_heads, -1)
        return np.split(heads, [self.num_heads, self.num_heads + self.num_kv_heads], -2)


class SplitHeads(Split, name="ttnn.transformer.split_query_key_value_and_split_heads"):
    """Takes [batch, positions, width]."""

    transpose_key: bool = False
    profiled_as = "NlpCreateHeads", "(nlp)?create(qkv)?heads?.*|splitfusedqkv.*"

    def infer(self) -> Sequence[TensorSpec]:
        batch, positions, _ = self.input_tensor.shape
        return [like(self.input_tensor, (batch, count, positions, size)) for count, size in self._head_shapes()]

    def rule(self, chip: Chip) -> Scratch:
        source = self.require_plain(HEAD_FORMATS, "tile")
        self._require_whole_tiles(self.result)
        self.require(all(value.spec[1:] == self.result[1:] for value in self.results), "puts its results in one memory")
        return Scratch(max(4, 2 * row_tiles(self.result)) * TILE_BYTES[source.dtype])

    def cost(self, machine: Machine) -> Cost:
        return self._regroup(machine, self.input_tensor, width_of(self.result))

    def padding_left(self, given: Sequence[float]) -> float:
        return given[0]

    def compute(self, x: Contents) -> tuple[Contents, ...]:
        query, key, value = (part.swapaxes(1, 2) for part in self._parts(x))
        parts = query, key.mT if self.transpose_key else key, value
        return tuple(Contents.moved(part, result.spec, x) for part, result in zip(parts, self.results))


class SplitHeadsDecode(Split, name="ttnn.experimental.nlp_create_qkv_heads_decode"):
    """Takes [1, 1, batch, width]."""

    profiled_as = "NLPCreateQKVHeadsDecode", "(nlp)?create(qkv)?heads?decode"

    def infer(self) -> Sequence[TensorSpec]:
        return [like(self.input_tensor, (1, self.input_tensor.shape[-2], *heads)) for heads in self._head_shapes()]

    def rule(self, chip: Chip) -> Scratch:
        source, *results = specs = self.specs
        self.require_formats(NATIVE_FLOATS, source)
        self.require_formats((source.dtype,), *results)
        self.require_layout("tile", *specs)
        self.require_interleaved(source)
        self._require_whole_tiles(self.result)
        self._require_by_user(chip, *results)
        self.require(self.result.shape[1] <= MOST_DECODE_USERS, f"takes at most {MOST_DECODE_USERS} users")
        return Scratch(2 * (row_tiles(self.result) + 1) * chip.dram_alignment)

    def cost(self, machine: Machine) -> Cost:
        """Each user's core picks that user's row out of every tile, half a row at a time, and waits for each head."""
        source = self.input_tensor
        users = (1, *source.shape)[-2]
        kernel = Kernel(machine, users, cores=min(users, machine.cores))
        count, size = pages(source)
        kernel.reader = kernel.steps * tile_grid(source)[1] * machine.constants.issue_cycles  # on two NoCs
        waits = 1 if in_shards(source) else ceil_div(width_of(source), width_of(self.result))
        kernel.serial = waits * machine.read_latency(source.memory)
        kernel.count_read(source.memory, count * size)
        return kernel.finish()

    def compute(self, x: Contents) -> tuple[Contents, ...]:
        return tuple(Contents.moved(part[0], result.spec, x) for part, result in zip(self._parts(x), self.results))


class ConcatenateHeads(OnHeads, name="ttnn.transformer.concatenate_heads"):
    input_tensor: TensorSpec
    profiled_as = "NLPConcatHeads", "(nlp)?concat(enate)?heads(?!decode).*"

    def infer(self) -> TensorSpec:
        batch, heads, positions, size = self.input_tensor.shape
        return like(self.input_tensor, (batch, positions, heads * size))

    def rule(self, chip: Chip) -> Scratch:
        source = self.require_plain(HEAD_FORMATS, "tile")
        self._require_whole_tiles(source)
        return Scratch(2 * row_tiles(self.result) * TILE_BYTES[source.dtype])

    def cost(self, machine: Machine) -> Cost:
        return self._regroup(machine, self.result, width_of(self.input_tensor))

    def compute(self, x: Contents) -> Contents:
        return Contents.moved(x.array.swapaxes(1, 2).reshape(self.result.shape), self.result, x)


class ConcatenateHeadsDecode(OnHeads, name="ttnn.experimental.nlp_concat_heads_decode"):
    """[1, 32 users, heads, size] to one row of tiles, with a head on each core. ttnn would pad fewer users to 32."""

    input_tensor: TensorSpec
    num_heads: int
    keeps_nan, profiled_as = True, ("NLPConcatHeadsDecode",)

    def infer(self) -> TensorSpec:
        shape = self.input_tensor.shape
        self.require(shape[:-1] == (1, TILE, self.num_heads), f"needs [1, {TILE}, {self.num_heads}, size]")
        return like(self.input_tensor, (1, 1, TILE, self.num_heads * shape[-1]))

    @staticmethod
    def memories(heads: int, size: int, chip: Chip) -> tuple[Memory, Memory]:
        """Of its operand, whose cores must fill a rectangle, and of its result."""
        users = Memory("l1", "height", (USER_COLUMNS, TILE // USER_COLUMNS), TILE, (TILE, size))
        return users, Memory("l1", "width", chip.grid, heads, (TILE, size))

    def expression(self) -> Call:
        return super().expression().through("on_planned_cores")

    def rule(self, chip: Chip) -> Scratch:
        source, result = self.specs
        self.require_formats(NATIVE_FLOATS, source)
        self.require_formats((source.dtype,), result)
        self.require_layout("tile", source, result)
        self._require_whole_tiles(source)
        self.require(self.num_heads <= TILE, f"takes at most {TILE} heads")
        wanted, columns = self.memories(self.num_heads, width_of(source), chip), result.memory.grid[0]
        same_cores = columns == chip.grid[0] or self.num_heads <= columns
        is_placed = same_cores and (source.memory, result.memory._replace(grid=chip.grid)) == wanted
        self.require(is_placed, "needs a user on each core of a rectangle, and leaves a head on each core")
        return Scratch()

    def cost(self, machine: Machine) -> Cost:
        """The split in reverse: each head's core picks its row out of every user's tiles, and waits once."""
        source, kernel = self.input_tensor, Kernel(machine, self.num_heads, self.result)
        kernel.reader = pages(source)[0] * machine.constants.issue_cycles  # two half rows a tile, on two NoCs
        kernel.serial = machine.read_latency(source.memory)
        kernel.count_read(source.memory, math.prod(pages(self.result)), burst=True)
        return kernel.finish()

    def compute(self, x: Contents) -> Contents:
        return Contents.moved(x.array.reshape(self.result.shape), self.result, x)


class UpdateCache(OnHeads):
    """Writes into a cache [slots, heads, positions, size], in place."""

    cache_tensor: TensorSpec
    input_tensor: TensorSpec
    has_effects = writes_in_place = True
    positional: ClassVar[tuple[str, ...]] = "cache_tensor", "input_tensor"
    implied = ()

    def _check(self) -> None:
        cache, update, *indices = self.sources
        self.require_formats(TILE_FLOATS, cache)
        self.require_layout("tile", cache, update)
        self.require_interleaved(cache)
        require_positions(self, *indices)
        self.require(self.result == cache, "writes in place, so its result has the type of its cache")


class PagedUpdateCache(UpdateCache, name="ttnn.experimental.paged_update_cache"):
    """Writes one position of each user, `update_idxs_tensor` [users], or nothing for -1.

    `page_table` [users, 1] has the slot of each, where the cache holds more than these users.
    """

    update_idxs_tensor: TensorSpec
    page_table: TensorSpec | None = None
    profiled_as = "PagedUpdateCache", "(paged)?(update|fill)(kv)?cache"

    def rule(self, chip: Chip) -> Scratch:
        cache, update, table = self.cache_tensor, self.input_tensor, self.page_table
        self._check()
        self.require_formats(NATIVE_FLOATS, update)
        self._require_by_user(chip, update)
        users, heads = update.shape[1:3]
        self.require(heads <= TILE, f"takes at most {TILE} heads")
        self.require(table.shape == (users, 1) if table else users == cache.shape[0], "needs one slot for each user")
        tile = max(TILE_BYTES[cache.dtype], TILE_BYTES[update.dtype])
        return Scratch((6 + users) * row_tiles(cache) * tile + WORD_TILE * (len(self.sources) - 2))

    def _touched(self) -> tuple[int, int]:
        """One row of tiles for each user and head: how many tiles, and the bytes of each."""
        slots, heads, _, size = (1, 1, 1, *self.cache_tensor.shape)[-4:]
        users = self.page_table.shape[0] if self.page_table else slots
        return users * heads * ceil_div(size, TILE), TILE_BYTES[self.cache_tensor.dtype]

    def cost(self, machine: Machine) -> Cost:
        """Each user's core untilizes the row of tiles that holds the position, patches it and writes it back."""
        cache, update = self.cache_tensor, self.input_tensor
        extent, columns = self._touched(), max(1, tile_grid(cache)[1])
        kernel = Kernel(machine, extent[0] // columns, update)
        for spec in self.sources[1:]:
            kernel.read(spec, in_flight=AT_ONCE)
        kernel.read(cache, extent, columns)
        patch = untilize_cycles(machine, 1, columns) + columns * machine.constants.tile_pass_cycles
        kernel.serial = kernel.steps * patch  # the three steps take turns on one buffer
        kernel.write(cache, extent, columns)
        return kernel.finish()

    def needed_bytes(self, index: int) -> int:
        return super().needed_bytes(index) if index else math.prod(self._touched())

    def compute(self, cache: Contents, update: Contents, positions: Contents, table: Contents | None) -> Contents:
        count, heads, length, _ = self.result.shape
        users, places = _unskipped(self, positions, length)
        slots = _unskipped(self, table, count)[1][users] if table else users
        updated = np.array(cache.array, order="C")
        updated[slots, :, places] = formats.stored(update.array[0, users, :heads], self.result.dtype)
        return Contents(updated, is_flushed=cache.is_flushed and update.is_flushed)


class PagedFillCache(UpdateCache, name="ttnn.experimental.paged_fill_cache"):
    """Copies [1, heads, positions, size]. Each slot takes the next positions, in the order of `page_table` [1, count].

    An entry of -1 drops its positions.
    """

    page_table: TensorSpec
    keeps_nan, positional = True, ("cache_tensor", "input_tensor", "page_table")

    def rule(self, chip: Chip) -> Scratch:
        cache, update, table = self.sources
        self._check()
        self.require_formats((cache.dtype,), update)
        self.require_interleaved(update)
        _, heads, length, size = cache.shape
        self.require(length % TILE == size % TILE == 0, "needs slots of whole tiles")
        fits = table.shape[:-1] == (1,) and update.shape == (1, heads, table.size * length, size)
        self.require(fits, "needs as many positions as fill the slots of its table")
        return Scratch(2 * row_tiles(cache) * TILE_BYTES[cache.dtype] + round_up(4 * table.size, WORD_TILE))

    def cost(self, machine: Machine) -> Cost:
        """The cores share out the rows of tiles, and each of them reads the whole table."""
        update, (rows, columns) = self.input_tensor, tile_grid(self.input_tensor)
        kernel = Kernel(machine, rows)
        kernel.read(self.page_table, (min(rows, machine.cores), pages(self.page_table)[1]))
        kernel.read(update, in_flight=columns)
        kernel.write(self.cache_tensor, pages(update), columns)
        return kernel.finish()

    def needed_bytes(self, index: int) -> int:
        return super().needed_bytes(index) if index else 0

    def compute(self, cache: Contents, update: Contents, table: Contents) -> Contents:
        count, heads, length, size = self.result.shape
        (taken, slots), updated = _unskipped(self, table, count), np.array(cache.array, order="C")
        updated[slots] = update.array.reshape(heads, -1, length, size).swapaxes(0, 1)[taken]
        return Contents(updated, is_flushed=cache.is_flushed and update.is_flushed)


def require_positions(op: DeviceOp, *specs: TensorSpec) -> None:
    for spec in specs:
        op.require(spec[1:] == ("int32", "row_major", DRAM), "needs its positions as row-major int32 in DRAM")


def _unskipped(op: DeviceOp, indices: Contents, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Which of the indices are not -1, and what those are."""
    given = indices.array.reshape(-1)
    used = np.flatnonzero(given != -1)
    return used, checked_indices(op, Contents(given[used]), limit)
