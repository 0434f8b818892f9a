"""Layers that work row by row compute only the rows that are read, such as a classifier's first token."""

from collections import Counter
from collections.abc import Iterator

from ttc.dialects import ttir
from ttc.dialects.kit import Block, Tensor
from ttc.dialects.ttir import build

LEAST_CUT = 4  # with fewer than so many rows for each that is kept, the further slices would cost what they save


def _rows(x: Tensor) -> int:
    return x.size // max(1, x.shape[-1]) if x.rank else 1


def _row_operands(op: Tensor) -> list[Tensor]:
    """Those whose rows each give one row of `op`, where all its rows share its other operands. Else none."""
    match op:
        case ttir.Matmul(a, b) if b.rank == 2 and not op.transpose_a and a not in op.operands[1:]:
            return [a]
        case ttir.Norm(x):
            return [x]
        case ttir.Reshape(x) if x.shape[-1:] == op.shape[-1:]:
            return [x]
        case ttir.Elementwise() if all(_rows(x) in (1, _rows(op)) for x in op.operands):
            return [x for x in op.operands if _rows(x) > 1]
    return []


def _serving_only(cut: ttir.Slice) -> Iterator[Tensor]:
    """The row-wise ops that lead nowhere but to `cut`, each after all its users."""
    reads: Counter[Tensor] = Counter()
    pending = [cut.input]
    while pending:
        x = pending.pop()
        reads[x] += 1
        if reads[x] == len(x.users) and x.owner is cut.block and (operands := _row_operands(x)):
            yield x
            pending += operands


def _move_up(cut: ttir.Slice) -> bool:
    """Moves it before the first products, if there are any."""
    leading, ends = cut.input.shape[:-1], cut.ends[:-1]
    smaller: dict[Tensor, Tensor] = {}

    def part(x: Tensor) -> Tensor:
        if x in smaller:
            return smaller[x]
        width = x.shape[-1] if x.rank else 1
        if _rows(x) == 1:
            return build.reshape(x, build.along(width, len(leading), cut.rank))
        return build.slice_(build.reshape(x, (*leading, width)), cut.begins, (*ends, width), cut.step)

    for op in reversed(list(_serving_only(cut))):
        assert op.producer
        operands = _row_operands(op)
        if isinstance(op, ttir.Matmul) or any(x in smaller for x in operands):
            with op.producer.before():
                if isinstance(op, ttir.Reshape):
                    smaller[op] = part(op.input)
                elif isinstance(op, ttir.Elementwise):
                    smaller[op] = op.clone(part)
                elif isinstance(op, ttir.Matmul):
                    smaller[op] = op.clone(a=part(op.a))
                elif isinstance(op, ttir.Norm):
                    smaller[op] = op.clone(input=part(op.input))
    if smaller:
        cut.replace(smaller[cut.input])
    return bool(smaller)


def drop_unused_rows(block: Block) -> bool:
    """Leaves the ops that it replaced, for the caller to remove."""
    cuts = [op for op in block.walk() if isinstance(op, ttir.Slice) and op.shape[-1] == op.input.shape[-1]]
    return sum(_move_up(cut) for cut in cuts if 0 < LEAST_CUT * cut.size <= cut.input.size) > 0
