"""A kernel: three threads that run on each core of a grid, and pass tiles through circular buffers in L1."""

from __future__ import annotations

import functools
import hashlib
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ttc.hardware.errors import DeviceError
from ttc.hardware.kernels.ops import COPIES, LANEWISE, PRODUCTS, SHORT, SIGNATURES, THREADS
from ttc.hardware.kernels.streams import Stream
from ttc.hardware.kernels.tile_math import FROM_BITS, TO_BITS
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import TILE_BYTES, Shape, ceil_div

FORMATS = ("float32", "bfloat16", "int32")
DST_REGISTERS = 8  # tiles of 32 bits; with up to half of them, the packer empties one half while the other is filled
MAX_BUFFERS = 32
MAX_SEMAPHORES = 16
MAX_EACH_DEPTH = 5
MAX_CODE_BYTES = 40_000  # by `code_bytes`; the rest of a program's 70,656 is for library functions and data movement

_json = functools.partial(json.dumps, separators=(",", ":"))


class Instruction(NamedTuple):
    name: str
    operands: tuple[Any, ...] = ()  # each is an int, or the name of an earlier result
    result: str = ""
    attributes: tuple[Shape, ...] = ()
    body: tuple[Instruction, ...] = ()
    location: str = ""

    def of_kind(self, kinds: str) -> list[Any]:
        """The operands that have one of these letters in the op's signature."""
        return [self.operands[position] for position in _positions(self.name, kinds)]


@functools.cache
def _positions(name: str, kinds: str) -> list[int]:
    return [position for position, kind in enumerate(SIGNATURES[name].operands) if kind in kinds]


class KernelTensor(NamedTuple):
    shape: Shape
    dtype: str

    @property
    def tiles(self) -> int:
        return math.prod(tile_counts(self.shape))


class CircularBuffer(NamedTuple):
    dtype: str
    tiles: int
    name: str = ""
    location: str = ""

    @property
    def bytes(self) -> int:
        return self.tiles * TILE_BYTES[self.dtype]


class Work(NamedTuple):
    """A kernel as one thread on blocks of tiles, with any number of buffers. docs/kernels.md gives its form."""

    buffers: tuple[CircularBuffer, ...]
    body: tuple[Instruction, ...]


@dataclass(frozen=True, eq=False)
class Kernel:
    """It runs on the first `cores` cores, row by row, of a grid that is `columns` wide."""

    name: str
    columns: int
    cores: int
    inputs: tuple[KernelTensor, ...]
    outputs: tuple[KernelTensor, ...]
    buffers: tuple[CircularBuffer, ...]
    threads: tuple[tuple[Instruction, ...], ...]  # in the order of THREADS
    location: str = ""
    formula: Stream | None = None  # what a generated kernel was made from
    work: Work | None = None  # what a block kernel's threads are made from

    @property
    def tensors(self) -> tuple[KernelTensor, ...]:
        return self.inputs + self.outputs

    @functools.cached_property
    def encoded(self) -> str:
        return f"{self._code[:-1]},{_json(self.formula)}]" if self.formula else self._code

    @property
    def has_threads(self) -> bool:
        return any(self.threads) or not self.work

    @functools.cached_property
    def _code(self) -> str:
        fields = self.name, self.columns, self.cores, self.inputs, self.outputs, self.buffers, self.threads
        return _json((*fields, self.location, *[None, self.work] * bool(self.work)))

    @functools.cached_property
    def symbol(self) -> str:
        """Differs between any two kernels whose code does."""
        return f"{self.name}_{hashlib.sha256(self._code.encode()).hexdigest()[:12]}"

    def thread(self, name: str) -> tuple[Instruction, ...]:
        return self.threads[THREADS.index(name)]

    @functools.cached_property
    def registers(self) -> int:
        return 1 + max((index for each in walk(self.thread("compute")) for index in each.of_kind("do")), default=0)

    @functools.cached_property
    def moves_bits(self) -> bool:
        """Whether its bfloat16 buffers are unpacked and packed as 16-bit integers, which is how a NaN survives."""
        return any(each.name in (FROM_BITS, TO_BITS) for each in walk(self.thread("compute")))

    def buffers_of(self, *op_names: str) -> set[int]:
        """Those that the compute thread gives to these ops."""
        return buffers_of(self.thread("compute"), *op_names)

    @functools.cached_property
    def scratch(self) -> set[int]:
        """The buffers that are no queues: the compute thread writes and reads them anywhere."""
        return set(range(len(self.buffers))).difference(*(buffers_of(body, "cb_push_back") for body in self.threads))

    @functools.cached_property
    def semaphores(self) -> int:
        return 1 + max((n for body in self.threads for each in walk(body) for n in each.of_kind("s")), default=-1)

    @functools.cached_property
    def zero_padded(self) -> set[int]:
        """The inputs whose tile padding it reads."""
        return {each.operands[0] for each in (self.work.body if self.work else ()) if each.name == "needs_zero_padding"}


def buffers_of(body: Sequence[Instruction], *op_names: str) -> set[int]:
    return {index for each in walk(body) if each.name in op_names for index in each.of_kind("b")}


def steering_values(body: Sequence[Instruction]) -> set[str]:
    """The integers from which the bounds of some loop follow."""
    steering: set[str] = set()
    for each in reversed(walk(body)):
        if each.body or each.result in steering:
            steering.update(operand for operand in each.operands if isinstance(operand, str))
    return steering


def walk(instructions: Sequence[Instruction]) -> list[Instruction]:
    """Each op, and after it those of its body."""
    ops = []
    for instruction in instructions:
        ops.append(instruction)
        if instruction.body:
            ops += walk(instruction.body)
    return ops


@functools.lru_cache(maxsize=1024)
def decode(encoded: str) -> Kernel:
    """The inverse of `Kernel.encoded`. What it gives is yet to be verified."""

    def instructions(given: list[Any]) -> tuple[Instruction, ...]:
        return tuple(
            Instruction(str(name), tuple(operands), str(result), tuple(map(_shape, lists)), instructions(body), str(at))
            for name, operands, result, lists, body, at in given
        )

    def buffers_in(given: list[Any]) -> tuple[CircularBuffer, ...]:
        return tuple(CircularBuffer(str(dtype), int(n), str(label), str(at)) for dtype, n, label, at in given)

    try:
        name, columns, cores, inputs, outputs, buffers, threads, location, *rest = json.loads(encoded)
        (formula, work), sides = (*rest, None, None)[:2], (inputs, outputs)
        origins = Stream.read(formula) if formula else None, work and Work(buffers_in(work[0]), instructions(work[1]))
        inputs, outputs = (tuple(KernelTensor(_shape(shape), str(dtype)) for shape, dtype in side) for side in sides)
        buffers, bodies = buffers_in(buffers), tuple(map(instructions, threads))
        return Kernel(str(name), int(columns), int(cores), inputs, outputs, buffers, bodies, str(location), *origins)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise DeviceError(f"the kernel is damaged: {error}", remedy="Compile the program again.") from None


def _shape(sizes: Sequence[Any]) -> Shape:
    return tuple(map(int, sizes))


def code_bytes(op_names: Iterable[str], *, of_blocks: bool = False) -> int:
    """A generous estimate of what these ops take in the compute thread. A block kernel copies by a call."""
    sizes = dict.fromkeys((*COPIES, "pack_tile"), 600) | dict.fromkeys(PRODUCTS, 1200) | {"iota_tile": 300}
    sizes |= dict.fromkeys(("pack_tile_at", "pack_block", "pack_fence", *COPIES * of_blocks), 60)
    return sum(sizes.get(name, 50 if name in SHORT else 300 * (name in LANEWISE)) for name in op_names)


def as_matrices(shape: Shape) -> Shape:
    return (1,) * (2 - len(shape)) + shape


def tile_counts(shape: Shape) -> Shape:
    """Along each dimension, of which there are at least two."""
    *leading, height, width = as_matrices(shape)
    return *leading, ceil_div(height, TILE), ceil_div(width, TILE)


def tiling(shape: Shape) -> tuple[int, int, int]:
    """Equal for shapes whose elements lie at the same places of the same tiles."""
    *_, height, width = as_matrices(shape)
    return math.prod(shape), width, height if height % TILE else 0


def work_bound(core: int, cores: int, count: int) -> int:
    """Where a core's part of `count` pieces begins. The first cores take one more."""
    return core * (count // cores) + min(core, count % cores)


class TileMap(NamedTuple):
    """A linear function of a tile's coordinates: each term is `tile // divisor % count * step`."""

    offset: int
    terms: tuple[tuple[int, int, int], ...]

    def __call__(self, tile: int) -> int:
        return self.offset + sum(tile // divisor % count * step for divisor, count, step in self.terms)


def strides(counts: Shape) -> list[int]:
    return [math.prod(counts[index + 1 :]) for index in range(len(counts))]


def _tile_map(shape: Shape, offset: int, steps: Sequence[int]) -> TileMap:
    counts = tile_counts(shape)
    return TileMap(offset, tuple(term for term in zip(strides(counts), counts, steps) if term[1] > 1 and term[2]))


def is_source(shape: Shape, view: Shape, start: Shape, extent: Shape) -> bool:
    """Whether `source_tile` can have these attributes."""
    fits = len(shape) == len(view) == len(start) == len(extent) >= 2 and start[-1] % TILE == start[-2] % TILE == 0
    sizes = zip(shape, view, start, extent)
    return fits and all(n in (1, whole) and 0 <= at < at + n <= size for whole, size, at, n in sizes)


def is_ramp(shape: Shape, start: Shape, steps: Shape) -> bool:
    """Whether `iota_tile` can have these attributes."""
    return len(shape) == len(steps) >= 2 and len(start) == 1 and min(shape) > 0


def source_map(shape: Shape, view: Shape, start: Shape, extent: Shape) -> TileMap:
    """What `source_tile` computes."""
    steps = strides(tile_counts(view))
    offset = sum(index * step for index, step in zip((*start[:-2], start[-2] // TILE, start[-1] // TILE), steps))
    return _tile_map(shape, offset, [step * (size > 1) for step, size in zip(steps, extent)])


def corner_map(shape: Shape, start: Shape, steps: Shape) -> TileMap:
    """The first value of each tile of `iota_tile`."""
    return _tile_map(shape, start[0], (*steps[:-2], steps[-2] * TILE, steps[-1] * TILE))
