"""A group norm reshapes its image so that tiles are mostly padding. This does the same work in the image's own rows."""

from collections.abc import Callable
from typing import Any

from ttc.dialects import ttir
from ttc.dialects.kit import Block, Op, Tensor
from ttc.dialects.ttir import build
from ttc.hardware.tensors import Shape, TensorSpec, stored_bytes

MAX_OPS = 32
LEAST_SAVING = 2  # times fewer tiles
_REDUCTIONS = ttir.Sum | ttir.Mean | ttir.Max | ttir.Min


def refold_groups(block: Block) -> None:
    for op in block:
        if isinstance(op, ttir.Reshape) and op.rank > 2 and op.input.rank > 1 and op.size and not _keep_rows(op):
            _keep_channels(op)


def _keep_rows(op: ttir.Reshape) -> bool:
    """Channels first: a group's [channels, pixels] become [rows of all its channels, width]."""
    *leading, height, width = op.shape
    rows, rest = divmod(height * width, op.input.shape[-1])
    last_two = {op.rank - 2, op.rank - 1}
    shape = (*leading, rows, op.input.shape[-1])
    ops = None if rest else _region(op, shape, lambda x: x.shape[-2:] == (1, 1), last_two.issubset)
    if ops:
        _rebuild(op, shape, ops, lambda reduction, x: reduction.clone(input=x))
    return bool(ops)


def _keep_channels(op: ttir.Reshape) -> None:
    """Channels last: each channel is reduced over the pixels first, and only those results are split into groups."""
    *leading, groups, members = op.shape
    shape = (*leading, groups * members)

    def in_two_steps(reduction: Any, x: Tensor) -> Tensor:
        by_channel = type(reduction)(x, tuple(d for d in reduction.dim_arg if d < len(leading)))
        return reduction.clone(input=build.reshape(by_channel, (*by_channel.shape[:-1], groups, members)))

    is_split = op.input.shape[-1] == shape[-1]
    ops = is_split and _region(op, shape, lambda x: x.size == 1, lambda dims: min(dims) < len(leading))
    if ops:
        _rebuild(op, shape, ops, in_two_steps)


def _region(
    start: Tensor, shape: Shape, is_unaffected: Callable[[Tensor], bool], suits: Callable[[Shape], bool]
) -> list[Op] | None:
    """All that uses `start` up to the next reshapes and reductions, in order, if it can and should work in `shape`."""
    before, after = (stored_bytes(TensorSpec(each, "float32", "tile")) for each in (start.shape, shape))
    inside: set[Any] = {start}
    ops: list[Op] = []
    pending = list(start.users)
    while pending and len(ops) < MAX_OPS and before >= LEAST_SAVING * after:
        op = next((op for op in pending if all(x in inside or is_unaffected(x) for x in op.operands)), None)
        if op is None or op.block is not start.owner:
            return None
        pending = [each for each in pending if each is not op]
        if isinstance(op, ttir.Elementwise) and op.shape == start.shape:
            inside.add(op)
            pending += op.users
        elif not (isinstance(op, ttir.Reshape) or (isinstance(op, _REDUCTIONS) and suits(op.dim_arg))):
            return None
        ops.append(op)
    return ops if not pending and any(isinstance(op, _REDUCTIONS) for op in ops) else None


def _rebuild(start: ttir.Reshape, shape: Shape, ops: list[Any], reduce: Callable[[Any, Tensor], Tensor]) -> None:
    with start.before():
        moved: dict[Tensor, Tensor] = {start: build.reshape(start.input, shape)}
    for op in ops:
        with op.before():
            if isinstance(op, ttir.Elementwise):
                moved[op] = op.clone(lambda x: moved.get(x) or build.reshape(x, x.shape[-len(shape) :]))
            else:
                x = moved[op.input]
                op.replace(build.reshape(x, op.shape) if isinstance(op, ttir.Reshape) else reduce(op, x))
    for old in (*reversed(ops), start):
        old.erase()
