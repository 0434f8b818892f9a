"""Takes a batch of images through a network's first layers in parts, where only a part fits in L1."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ttc.dialects import ttcore, ttnn
from ttc.dialects.kit import Function, Op, Tensor
from ttc.dialects.kit.graph import located
from ttc.dialects.kit.rewrite import erase_with_operands
from ttc.hardware.targets import TILE, Chip
from ttc.hardware.tensors import DRAM, TensorSpec, stored_bytes
from ttc.passes.context import PassContext

TENSOR_SHARE = 0.75  # of L1; circular buffers and uneven shards take the rest
MOST_PARTS = 16  # each one adds its own copy of the calls to the program


class _Layer(NamedTuple):
    op: Any
    needed_bytes: int  # of all cores' L1, for the whole batch
    is_narrowest: bool  # after it, only its own result is alive


def split_batches(function: Function, context: PassContext) -> None:
    taken: set[Op] = set()
    ops = list(function.block)
    positions = {op: position for position, op in enumerate(ops)}
    for first in ops:
        if first not in taken and isinstance(first, ttnn.SlidingWindow) and first.batch_size > 1:
            run = list(_run_from(first, positions))
            taken.update(run)
            _split(list(_measured(run)), context.chip)


def _is_fixed(x: Tensor) -> bool:
    return isinstance(x, ttcore.Load | ttcore.LoadCached)


def _rows(x: Tensor) -> int:
    return math.prod(x.shape[:-1])


def _images_of(op: Any, batch: int) -> list[Tensor]:
    """The operands whose images the call treats one by one, if its others are the same for all."""
    if isinstance(op, ttnn.SlidingWindow):
        return op.operands[:1] if op.batch_size == batch else []
    if isinstance(op, ttnn.Matmul):
        is_layer = not op.transpose_a and op.input_tensor_b.rank == 2 and all(map(_is_fixed, op.operands[1:]))
        return op.operands[:1] if is_layer else []
    if isinstance(op, ttnn.Elementwise):
        return [x for x in op.operands if not (_is_fixed(x) and _rows(x) == 1)]
    if isinstance(op, ttnn.Concat):
        return op.operands if op.dim % op.rank == op.rank - 1 else []
    return op.operands if isinstance(op, ttnn.Reshape) and op.input_tensor.shape[-1] == op.shape[-1] else []


def _run_from(first: Any, positions: dict[Op, int]) -> Iterator[Any]:
    """The calls that follow one another and work on columns of pixels that come from the first one's input."""
    known, op = {first.input_tensor}, first
    while op in positions and isinstance(op, ttnn.DeviceOp) and len(op.results) == 1:
        images, (result,) = _images_of(op, first.batch_size), op.results
        is_column = result.rank >= 2 and result.shape[-2] == _rows(result)
        is_whole = not isinstance(op, ttnn.Elementwise) or all(x.shape == result.shape for x in images)
        if not images or not known.issuperset(images) or not is_column or not is_whole:
            return
        known.add(result)
        yield op
        op = op.next


def _measured(run: Sequence[Any]) -> Iterator[_Layer]:
    waiting: dict[Tensor, int] = {}  # for each tensor that is alive, how many readers are still to come
    for op in run:
        before, freed = sum(stored_bytes(x.spec) for x in waiting), 0
        for x in filter(waiting.__contains__, op.operands):
            waiting[x] -= 1
            if not waiting[x]:
                freed += stored_bytes(x.spec)
                del waiting[x]
        made = stored_bytes(op.spec)
        if isinstance(op, ttnn.SlidingWindow):  # its halo is a copy of the input in rows, which it can then free
            halo = op.input_tensor.size * (4 if op.input_tensor.dtype == "float32" else 2)
            made = halo + max(0, made - freed)
        elif isinstance(op, ttnn.Arithmetic | ttnn.Reshape) and freed:
            made = 0
        waiting[op] = len(op.users)
        yield _Layer(op, before + made, len(waiting) == 1)


def _split(layers: list[_Layer], chip: Chip) -> None:
    """Up to the first place, after the last layer that is too large, where one tensor alone passes on."""
    room = TENSOR_SHARE * chip.l1_usable_bytes * chip.cores
    last = max((at for at, layer in enumerate(layers) if layer.needed_bytes > room), default=len(layers))
    end = next((at for at in range(last, len(layers)) if layers[at].is_narrowest), None)
    if not end:
        return
    run, needed = [layer.op for layer in layers[: end + 1]], max(layer.needed_bytes for layer in layers)
    batch, ends = run[0].batch_size, (run[0].input_tensor, run[-1])
    for parts in range(2, min(batch, MOST_PARTS) + 1):
        is_even = batch % parts == 0 and all(_rows(x) % (parts * TILE) == 0 for x in ends)
        if is_even and needed <= room * parts and _run_in_parts(run, parts, chip):
            return


def _run_in_parts(run: list[Any], parts: int, chip: Chip) -> bool:
    """False, with nothing changed, where a part's windows would not pass through L1 at once either."""
    given, last = run[0].input_tensor, run[-1]
    rows, channels = _rows(given) // parts, given.shape[-1]
    whole: Tensor = given
    if given.spec.layout != "tile":  # an argument, whose parts are far quicker to cut out of tiles
        with given.after():
            whole = given.clone(spec=TensorSpec((1, 1, _rows(given), channels), given.dtype, "tile", DRAM))
    results = []
    with last.after():
        for part in range(parts):
            piece = ttnn.Slice(whole, (0, 0, part * rows, 0), (1, 1, (part + 1) * rows, channels), (1, 1, 1, 1))
            copies = {given: piece}
            for op in run:
                with located(op.location):
                    copies[op] = op.clone(lambda x: copies.get(x, x), **_for_part(op, parts))  # noqa: B023
            results.append(copies[last])
            windows = (copies[op] for op in run if isinstance(op, ttnn.SlidingWindow) and not part)
            if not all(window.record().fits(chip, at_once=True) for window in windows):
                break
        else:
            last.replace(ttnn.Concat(tuple(results), last.rank - 2))
    erase_with_operands(last if len(results) == parts else results[0])
    return len(results) == parts


def _for_part(op: Any, parts: int) -> dict[str, Any]:
    if isinstance(op, ttnn.SlidingWindow):
        return {"batch_size": op.batch_size // parts}
    if isinstance(op, ttnn.Reshape):
        return {"shape": (*op.shape[:-2], op.shape[-2] // parts, op.shape[-1])}
    return {}
