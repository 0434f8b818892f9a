"""Gives the arrays of a block kernel, of which there may be any number, places in a core's few circular buffers."""

from collections.abc import Sequence
from dataclasses import dataclass

from ttc.hardware.kernels.ir import CircularBuffer, Instruction, Work, buffers_of, walk
from ttc.hardware.kernels.ops import COPIES, EACH, PACKS, PRODUCTS, READ_AT, SIGNATURES, WRITE_AT


def _retargeted(op: Instruction, others: dict[int, int]) -> Instruction:
    kinds = zip(SIGNATURES[op.name].operands, op.operands)
    operands = tuple(others.get(operand, operand) if kind == "b" else operand for kind, operand in kinds)
    return op._replace(operands=operands, body=tuple(_retargeted(each, others) for each in op.body))


def separate_factors(work: Work) -> Work:
    """A float32 buffer is unpacked for products or for elementwise work. One that has both uses gets a twin."""
    both = buffers_of(work.body, *PRODUCTS) & buffers_of(work.body, *COPIES)
    doubled = sorted(index for index in both if work.buffers[index].dtype == "float32")
    twins = {index: len(work.buffers) + number for number, index in enumerate(doubled)}

    def rewritten(body: Sequence[Instruction]) -> tuple[Instruction, ...]:
        result = []
        for op in body:
            if op.name == EACH:
                fills = buffers_of(op.body, READ_AT)
            else:
                fills = set(op.of_kind("b")) if op.name in (*PACKS, "new_scratch") else set()
            if not fills.isdisjoint(twins):
                result += [op, _retargeted(op, twins)]
            else:
                result.append(_retargeted(op, twins) if op.name in PRODUCTS else op._replace(body=rewritten(op.body)))
        return tuple(result)

    return Work(work.buffers + tuple(work.buffers[index] for index in doubled), rewritten(work.body))


@dataclass(frozen=True)
class Buffers:
    """A loaded or outgoing array has a queue. Scratch shares one buffer for each format and use."""

    real: tuple[CircularBuffer, ...]
    places: dict[int, tuple[int, int]]  # for each array, its buffer and its first tile
    fence: int


def place_arrays(work: Work, depth: int) -> Buffers:
    """A queue that is filled more than once holds `depth` blocks."""
    real: list[CircularBuffer] = []
    places, factors = {}, buffers_of(work.body, *PRODUCTS)

    def give_queues(body: Sequence[Instruction], busy: set[int], blocks: int) -> None:
        """An array keeps its queue to the end of the loop's body. Then another of its kind may have it."""
        for op in body:
            if op.name != EACH:
                give_queues(op.body, set(busy), depth)
            for index in sorted(buffers_of(op.body, READ_AT, WRITE_AT)) if op.name == EACH else ():
                array = work.buffers[index]
                kind = array.dtype, array.tiles, blocks, index in factors, index in outgoing
                number = next((n for n, other in enumerate(kinds) if other == kind and n not in busy), len(kinds))
                if number == len(kinds):
                    kinds.append(kind)
                    real.append(array._replace(tiles=array.tiles * blocks))
                places[index] = number, 0
                busy.add(number)

    kinds, outgoing = list[object](), buffers_of(work.body, WRITE_AT)
    give_queues(work.body, set(), 1)
    pools: dict[tuple[str, bool], list[tuple[int, int, int]]] = {}  # the first tile, the end, and the last use
    numbers: dict[tuple[str, bool], int] = {}
    for index, (start, end) in _lifetimes(work.body).items():
        array, first = work.buffers[index], 0
        pool = array.dtype, array.dtype == "float32" and index in factors
        for taken, after, _ in sorted(each for each in pools.setdefault(pool, []) if each[2] >= start):
            first = max(first, after) if taken < first + array.tiles else first
        pools[pool].append((first, first + array.tiles, end))
        places[index] = numbers.setdefault(pool, len(real) + len(numbers)), first
    real += [CircularBuffer(pool[0], max(end for _, end, _ in pools[pool]), "scratch") for pool in numbers]
    return Buffers((*real, CircularBuffer("bfloat16", 1, "fence")), places, len(real))


def _lifetimes(body: Sequence[Instruction]) -> dict[int, tuple[int, int]]:
    """Scratch lives until its last use, or to the end of the outermost loop that uses it but did not make it."""
    ops, spans = walk(body), dict[int, tuple[int, int]]()
    for position, op in enumerate(ops):
        if op.name == "new_scratch":
            spans[op.operands[0]] = position, position
        inside = walk([op])
        for index in {index for each in inside for index in each.of_kind("b")}.intersection(spans):
            spans[index] = spans[index][0], max(spans[index][1], position + len(inside) - 1)
    return spans
