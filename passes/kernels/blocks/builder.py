"""The statements of a block kernel: loads, writes, elementwise work, reductions and products."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.kit.draft import Draft
from ttc.dialects.ttir import build
from ttc.dialects.ttkernel import ThreadBuilder
from ttc.hardware import shapes
from ttc.hardware.costs.products import Arithmetic
from ttc.hardware.kernels.ir import DST_REGISTERS, MAX_EACH_DEPTH, CircularBuffer, Kernel, KernelTensor, Work, strides
from ttc.hardware.kernels.ops import EACH, LOOP, PARALLEL, READ_AT, WRITE_AT
from ttc.hardware.kernels.streams import NEGATIVE_ZERO, ROW_REDUCTIONS
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import Shape
from ttc.passes.kernels.blocks.arrays import FORMATS, Array, Place, Side, Sides, Unsupported, counts_of, usual_sides
from ttc.passes.kernels.blocks.indices import Index, Int, is_positive, linear, operand
from ttc.passes.kernels.blocks.values import Ramp, Values
from ttc.passes.kernels.registers import lower_thread

_SPARE_REGISTERS = 2  # for numbers, and the steps within one op
_SPILLED_AT_ONCE = 4  # each holds a register until all are worked out
_subblock = Arithmetic(0, wide=True, packer_adds=True).subblock


@contextlib.contextmanager
def describing(inputs: Sequence[KernelTensor], outputs: Sequence[KernelTensor]) -> Iterator[BlockBuilder]:
    """Within it, `ttir.build` makes the values of blocks."""
    with Draft().new_block((), "").at_end(""):
        yield BlockBuilder(tuple(inputs), tuple(outputs))


class BlockBuilder:
    """A value that reads an array sees it as it is when the value is taken, not when it was made."""

    def __init__(self, inputs: tuple[KernelTensor, ...], outputs: tuple[KernelTensor, ...]) -> None:
        self.inputs, self.outputs, self._buffers = inputs, outputs, list[CircularBuffer]()
        self.thread = ThreadBuilder()
        self.values = Values(self.thread)
        self.rewritten: set[int] = set()  # the scratch that its maker says may change after it was read

    def kernel(self, name: str, location: str = "") -> Kernel:
        """Without threads, which `with_threads` makes for a chip."""
        work = Work(tuple(self._buffers), lower_thread(self.thread))
        return Kernel(name, 1, 1, self.inputs, self.outputs, (), ((), (), ()), location, work=work)

    @contextlib.contextmanager
    def _nest(self, counts: Sequence[int], kind: str) -> Iterator[list[Int]]:
        kept = [d for d, count in enumerate(counts) if count > 1]
        if kind == EACH and len(kept) > MAX_EACH_DEPTH:
            raise Unsupported(f"a block has at most {MAX_EACH_DEPTH} dimensions")
        with contextlib.ExitStack() as stack:
            if not kept and kind != LOOP:
                stack.enter_context(self.thread.loop(0, 1, kind=kind))
            own = {d: Index(self.thread, stack.enter_context(self.thread.loop(0, counts[d], kind=kind))) for d in kept}
            yield [own.get(d, 0) for d in range(len(counts))]

    def grid(self, counts: Sequence[int]) -> contextlib.AbstractContextManager[list[Int]]:
        """The pieces of work that the cores share. Every core does all that comes before."""
        return self._nest(counts, PARALLEL)

    def loops(self, counts: Sequence[int]) -> contextlib.AbstractContextManager[list[Int]]:
        return self._nest(counts, LOOP)

    def each(self, counts: Sequence[int]) -> contextlib.AbstractContextManager[list[Int]]:
        """One statement of tile ops."""
        return self._nest(counts, EACH)

    @contextlib.contextmanager
    def loop(self, start: Int, stop: Int) -> Iterator[Int]:
        with self.thread.loop(operand(start), operand(stop)) as counter:
            yield Index(self.thread, counter)

    def when(self, condition: Int) -> contextlib.AbstractContextManager[Int]:
        return self.loop(0, is_positive(condition))

    def _array(self, shape: Shape, dtype: str, name: str, sides: Sides | None = None) -> Array:
        if dtype not in FORMATS:
            raise Unsupported(f"a kernel has no {dtype}", remedy=f"Use {', '.join(FORMATS)}.")
        sides = usual_sides(len(shape)) if sides is None else sides
        counts = counts_of(shape, sides)
        self._buffers.append(CircularBuffer(FORMATS[dtype], math.prod(counts), name, self.thread.location))
        return Array(len(self._buffers) - 1, shape, dtype, sides, tuple(strides(counts)))

    def scratch(
        self, shape: Shape, dtype: str, name: str = "scratch", sides: Sides | None = None, *, is_rewritten: bool = False
    ) -> Array:
        """It lasts until the end of the loop that it is made in."""
        array = self._array(shape, dtype, name, sides)
        self.rewritten.update([array.buffer] * is_rewritten)
        self.thread.emit("new_scratch", array.buffer)
        return array

    def outgoing(self, shape: Shape, dtype: str, name: str = "out", sides: Sides | None = None) -> Array:
        """One statement fills it, and `write` then sends it."""
        return self._array(shape, dtype, name, sides)

    def load(self, place: Place, shape: Shape, name: str = "", *, by_columns: bool = False) -> Array:
        """A product with its transpose is faster `by_columns`."""
        array = self._array(shape, self.inputs[place.tensor].dtype, name or f"in{place.tensor}")
        if by_columns:
            array = dataclasses.replace(array, steps=(*array.steps[:-2], 1, array.counts[-2]))
        with self.each(array.counts) as indices:
            at = operand(array.tile(indices))
            self.thread.emit(READ_AT, operand(place.tile(indices)), place.tensor, array.buffer, at)
            for side, size in zip(("column", "row"), (*shape[::-1], 1, 1)):
                if size == 1:
                    self.thread.emit(f"spread_first_{side}_at", array.buffer, at)
        return array

    def words(self, tensors: Sequence[int]) -> list[Tensor]:
        """The one element of each of these inputs, which have one type."""
        array = self._array((len(tensors), 1, 1), self.inputs[tensors[0]].dtype, "scalars")
        with self.each(()):
            for at, tensor in enumerate(tensors):
                self.thread.emit(READ_AT, 0, tensor, array.buffer, at)
        return [self.element(array, at, 0, 0) for at in range(len(tensors))]

    def element(self, array: Array, tile: Int, row: Int, column: Int) -> Tensor:
        """Of an array that was loaded."""
        bits = self.thread.emit("read_value_at", array.buffer, *map(operand, (tile, row, column)))
        return self.values.leaf(Ramp(Index(self.thread, bits), ()), (), array.dtype)

    def write(self, array: Array, place: Place) -> None:
        with self.each(array.counts) as indices:
            tiles = operand(place.tile(indices)), operand(array.tile(indices))
            self.thread.emit(WRITE_AT, tiles[0], len(self.inputs) + place.tensor, array.buffer, tiles[1])

    def store(self, x: Tensor, place: Place, dtype: str) -> None:
        """`place` counts the outputs alone. The packer rounds float32 to bfloat16."""
        self.assign({(array := self.outgoing(x.shape, dtype, f"out{place.tensor}")): x})
        self.write(array, place)

    def read(self, array: Array) -> Tensor:
        return self.values.leaf(array, array.shape, array.dtype)

    def ramp(self, first: Int, steps: Shape, shape: Shape, dtype: str = "int32") -> Tensor:
        return self.values.leaf(Ramp(first, steps), shape, dtype)

    def assign(self, values: Mapping[Array, Tensor]) -> None:
        """The arrays have one shape, to which the values broadcast. A value may read the very tile that it replaces."""
        first, roots = next(iter(values)), list(values.values())
        with self._within_registers(roots, first.sides), self.each(first.counts) as indices:
            for array, register in zip(values, self.values.registers(roots, tuple(zip(first.sides, indices)))):
                self.thread.emit("pack_tile_at", register, array.buffer, operand(array.tile(indices)))

    @contextlib.contextmanager
    def _within_registers(self, roots: Sequence[Tensor], sides: Sides, taken: int = 0) -> Iterator[None]:
        """Meanwhile, some steps on the way to the roots lie in scratch."""
        spilled, leaves = list[Tensor](), self.values.leaves
        while (found := self.values.most_alive(roots, sides))[0] > DST_REGISTERS - _SPARE_REGISTERS - taken:
            if not (steps := [x for x in found[1] if x not in roots][:_SPILLED_AT_ONCE]):
                break
            arrays = {self.scratch(x.shape, x.dtype, sides=self.sides_for(x)): x for x in dict.fromkeys(steps)}
            for form in dict.fromkeys((array.shape, array.sides) for array in arrays):
                self.assign({array: x for array, x in arrays.items() if (array.shape, array.sides) == form})
            leaves |= {x: array for array, x in arrays.items()}
            spilled += arrays.values()
        yield
        for x in spilled:
            del leaves[x]

    def sides_for(self, x: Tensor) -> Sides:
        """The usual ones, or those of a column."""
        options = usual_sides(x.rank), usual_sides(x.rank + 1)[:-1]
        return next((sides for sides in options if self.values.fit(x, sides)), options[0])

    def kept(self, x: Tensor, sides: Sides | None = None) -> Array:
        """Works it out now."""
        self.assign({(array := self.scratch(x.shape, x.dtype, sides=sides or self.sides_for(x))): x})
        return array

    def reduce(self, x: Tensor, dimension: int, name: str) -> Array:
        """The float32 "row_sum" or "row_max" along a dimension, which stays with size 1."""
        kind, sides, size = ROW_REDUCTIONS[name], list(self.sides_for(x)), x.shape[dimension]
        if sides[dimension] is Side.ROWS:
            sides = [{Side.ROWS: Side.COLUMNS, Side.COLUMNS: Side.ROWS}.get(side, side) for side in sides]
        is_in_tiles, thread = sides[dimension] is Side.COLUMNS and size > 1, self.thread
        if is_in_tiles and size % TILE:
            x = self.masked(x, dimension, size, -math.inf if name == "row_max" else -0.0)
        result = self.scratch(shapes.resized(x.shape, dimension, 1), "float32", "totals", tuple(sides))
        with self._within_registers([x], tuple(sides), 1), self.each(result.counts) as indices:
            place, count = operand(result.tile(indices)), counts_of(x.shape, tuple(sides))[dimension]
            total = thread.tile("fill_tile", kind.identity) if count > 1 else None
            with self.loops([count]) as (indices[dimension],):
                (value,) = self.values.registers([x], tuple(zip(sides, indices)))
                total = value if total is None else thread.emit(kind.combine, total, value, total).out
            if is_in_tiles:
                thread.emit(kind.finish, total)
                column, total = total, thread.tile("fill_tile", NEGATIVE_ZERO)
                thread.emit("sfpu_add_bcast_col", total, column)
            thread.emit("pack_tile_at", total, result.buffer, place)
        return result

    def accumulate(self, values: Mapping[Array, Tensor]) -> None:
        """Adds each value's sum over its first dimension to its float32 array, which has one plane."""
        first, roots, thread = next(iter(values)), list(values.values()), self.thread
        with self.each(first.counts) as indices:
            places = [operand(array.tile(indices)) for array in values]
            totals = [thread.tile("copy_tile", array.buffer, place) for array, place in zip(values, places)]
            with self.loops([roots[0].shape[0]]) as (indices[0],):
                for total, root in zip(totals, roots):
                    (value,) = self.values.registers([root], tuple(zip(first.sides, indices)))
                    thread.emit("add_binary_tile", total, value, total)
            for total, array, place in zip(totals, values, places):
                thread.emit("pack_tile_at", total, array.buffer, place)

    def masked(self, x: Tensor, dimension: int, count: Int, fill: float) -> Tensor:
        """With `fill` from position `count` on, in the tile padding too."""
        shape = build.along(x.shape[dimension], dimension, x.rank)
        beyond = self.ramp(0 - count, tuple(int(size > 1) for size in shape), shape)
        return build.where(build.less(beyond, 0), x, fill)

    def factor(self, x: Tensor, *, may_be_transposed: bool = False) -> Array:
        """Where the matrix unit can read it."""
        if isinstance(x, ttir.Typecast) and x.input.dtype == "bfloat16" and x.dtype == "float32":
            x = x.input
        array = self.values.leaves.get(x.input if isinstance(x, ttir.Permute) else x)
        if isinstance(array, Array):
            array = array.permuted(x.permutation) if isinstance(x, ttir.Permute) else array
            turned = (*usual_sides(x.rank)[:-2], Side.COLUMNS, Side.ROWS)
            if array.sides == usual_sides(x.rank) or (may_be_transposed and array.sides == turned):
                return array
        return self.kept(x, usual_sides(x.rank))

    def multiply(self, into: Array, left: Array, right: Array, adds: Int = 0) -> None:
        """`into` is [..., m, n]. The factors have its leading dimensions, and then any that are summed over.

        Both hold zeros in their tile padding along the depth. With `adds`, the product is added to `into`.
        """
        outer, counts = len(into.shape) - 2, list(into.counts)
        # For each dimension of the result, and then for each that is summed over.
        lefts = [*left.steps[:outer], left.steps[-2], 0, *left.steps[outer:-2], left.steps[-1]]
        rights = [*right.steps[:outer], 0, right.steps[-1], *right.steps[outer:-2], right.steps[-2]]
        across = counts[-1] if right.steps[-1] == into.steps[-1] == 1 else 1
        options = [d for d in range(outer + 1) if not rights[d]]
        down = max(options, key=lambda d: (math.prod(sizes := _subblock(counts[d], across)), -sum(sizes)))
        height, width = _subblock(counts[down], across)
        counts[down], counts[-1] = counts[down] // height, counts[-1] // width
        with self.each(counts) as indices:
            indices[down], indices[-1] = indices[down] * height, indices[-1] * width
            with self.loops([*left.counts[outer:-2], left.counts[-1]]) as depth:
                tiles = (linear(x.first, [*indices, *depth], steps) for x, steps in ((left, lefts), (right, rights)))
                subblock = height, width, lefts[down] if height > 1 else 1, int(right.sides[-1] is Side.ROWS)
                self.thread.emit(
                    "matmul_block", left.buffer, right.buffer, *map(operand, tiles), attributes=(subblock,)
                )
            place = into.buffer, operand(into.tile(indices)), operand(adds)
            self.thread.emit("pack_block", *place, attributes=((height, width, into.steps[down]),))
