"""A kernel's tensors and circular buffers, and the moves between them."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from ttc.dialects.ttkernel import Operand
from ttc.frontends.kernels.integers import Integer, operand
from ttc.frontends.kernels.tiles import Buffered, Tile, register_of
from ttc.frontends.kernels.tracing import current_thread, current_trace, refusal, users_line
from ttc.hardware.kernels.ir import FORMATS, CircularBuffer, KernelTensor, tile_counts


class _Stored(NamedTuple):
    """A tile that is still in its tensor."""

    tile: Operand
    tensor: int


class Tensor:
    """`x[t]` is a tile by its number, and `x[row, column]` by its place. Leading dimensions count among the rows."""

    def __init__(self, number: int, described: KernelTensor) -> None:
        self._number, (self.shape, self.dtype) = number, described
        self.tiles, self.tile_columns = described.tiles, tile_counts(self.shape)[-1]
        self.tile_rows = self.tiles // self.tile_columns

    def __getitem__(self, index: Any) -> _Stored:
        thread = current_thread("a tensor's tile", "reader", "writer")
        if not isinstance(index, tuple):
            return _Stored(operand(index), self._number)
        if len(index) != 2:
            raise refusal(f"a tile has a row and a column, but got {len(index)} indices")
        return _Stored(thread.emit("tile_id", self._number, *map(operand, index)), self._number)

    def __setitem__(self, index: Any, tile: Any) -> None:
        target, thread = self[index], current_thread("a write")
        if not isinstance(tile, Buffered) or tile.index != 0:
            raise refusal("only a buffer's front tile can be written to a tensor", "Write `out[t] = tiles.pop()`.")
        thread.emit("noc_async_write_tile", *target, tile.buffer)
        thread.emit("noc_async_write_barrier")

    __iter__ = None  # or Python would count up through __getitem__ for ever


class Buffer:
    """A queue of tiles in each core's L1, from one thread to another or to itself."""

    def __init__(self, number: int, dtype: str) -> None:
        self.number, self.dtype = number, dtype

    def push(self, tile: Any) -> None:
        """Waits for room. The reader pushes a tensor's tile, and the compute thread a result."""
        thread = current_thread("push")
        if isinstance(tile, _Stored):
            thread.emit("cb_reserve_back", self.number, 1)
            self._fetch(tile)
            thread.emit("cb_push_back", self.number, 1)
            return
        register = register_of(tile, self.dtype == "int32")
        if self.dtype == "bfloat16":
            register = thread.tile("round_bf16_tile", register)
        thread.release_popped()
        thread.pack([(register, self.number)])
        thread.emit("tile_regs_acquire")
        thread.pushes += 1

    def _fetch(self, tile: _Stored) -> None:
        thread = current_thread("push")
        thread.emit("noc_async_read_tile", *tile, self.number)
        thread.emit("noc_async_read_barrier")

    def multicast(self, tile: Any, first: Any, last: Any) -> None:
        """Pushes a tensor's tile on a rectangle of cores, all of which call this. Only the first one reads it."""
        thread = current_thread("multicast", "reader")
        if not isinstance(tile, _Stored):
            raise refusal("only a tensor's tile can be multicast", "Write `tiles.multicast(x[t], first, last)`.")
        columns, start, end = thread.trace.columns, Integer(operand(first)), Integer(operand(last))
        count = (end // columns - start // columns + 1) * (end % columns - start % columns + 1)
        cores, semaphore = (start.value, end.value, count.value), thread.trace.new_semaphores(2)
        thread.emit("cb_reserve_back", self.number, 1)
        thread.multicast(self.number, 1, cores, semaphore, lambda: self._fetch(tile))
        thread.emit("cb_push_back", self.number, 1)

    def pop(self) -> Tile:
        """Waits for a tile, and takes it."""
        thread = current_thread("pop")
        if self.number in thread.popped:
            raise refusal("a statement can pop a buffer only once", "Give the first tile a name, on a line of its own.")
        self.wait(1)
        thread.popped.append(self.number)
        return self[0]

    def wait(self, count: Any) -> None:
        """Until the buffer holds so many tiles, which `buffer[i]` then reads and leaves in place."""
        current_thread("wait").emit("cb_wait_front", self.number, operand(count))

    def drop(self, count: Any) -> None:
        """Frees tiles that were waited for."""
        current_thread("drop").emit("cb_pop_front", self.number, operand(count))

    def __getitem__(self, index: Any) -> Tile:
        return Buffered(self.number, operand(index), self.dtype == "int32")

    __iter__ = None


def buffer(like: Any, tiles: int = 2) -> Buffer:
    """With room for `tiles` tiles of a tensor's type, or of the type `like`."""
    trace = current_trace("buffer()")
    try:
        dtype, count = like.dtype if isinstance(like, Tensor) else np.dtype(like).name, operator.index(tiles)
    except TypeError:
        raise refusal("buffer() takes a tensor or a type, and a whole number of tiles") from None
    if dtype not in FORMATS:
        raise refusal(f"a buffer holds {' or '.join(FORMATS)}, not {dtype}")
    trace.buffers.append(CircularBuffer(dtype, count, f"buffer {len(trace.buffers)}", users_line()))
    return Buffer(len(trace.buffers) - 1, dtype)


class Semaphore:
    """A counter on each core, from 0, by which readers and writers wait for other cores."""

    def __init__(self) -> None:
        self._number = current_trace("semaphore()").new_semaphores(1)

    def signal(self, core: Any) -> None:
        """Adds 1 on that core."""
        current_thread("signal", "reader", "writer").emit("semaphore_increment", self._number, operand(core))

    def wait(self, count: Any) -> None:
        """Until this core's has reached the count."""
        current_thread("wait", "reader", "writer").emit("semaphore_wait", self._number, operand(count))
