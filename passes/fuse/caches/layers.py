"""A cache that stacks its layers is often written by taking a layer out, writing that, and putting it back.

These become one write into the whole stack.
"""

from collections.abc import Sequence

from ttc.dialects import ttcore, ttir
from ttc.dialects.kit import Block, Tensor
from ttc.dialects.ttir import build
from ttc.passes.legalize.updates import Write, slice_at
from ttc.passes.simplify.loops import counter
from ttc.passes.views import unshaped


def _layer_of(x: Tensor) -> tuple[Tensor, Tensor | int] | None:
    """The stack from which `x` is taken, and where."""
    match taken := unshaped(x):
        case ttir.Slice(stack, (first, *_)) if taken.shape == (1, *stack.shape[1:]):
            found: tuple[Tensor, Tensor | int] = stack, first
        case ttir.Gather(stack, index, 0) if index.size == 1:
            found = stack, unshaped(index)
        case _:
            return None
    return found if x.shape in (taken.shape, taken.shape[1:]) else None


def _written_layer(x: Tensor) -> tuple[ttir.UpdateWindow, Tensor, Tensor | int] | None:
    write = unshaped(x)
    if isinstance(write, ttir.UpdateWindow) and (layer := _layer_of(write.input)):
        return write, *layer
    return None


def _write_into(stack: Tensor, layer: Tensor | int, op: ttir.UpdateWindow) -> Tensor:
    """Whatever read the written layer now takes it from the written stack."""
    with op.before():
        index = layer if isinstance(layer, Tensor) else build.full(layer, (), "int32")
        starts = dict(enumerate(op.starts, stack.rank - op.rank)) | {0: index}
        whole = ttir.UpdateWindow(*Write.at(stack, build.with_rank(op.patch, stack.rank), starts, op.enabled))
        op.replace(build.reshape(slice_at(whole, {0: build.reshape(index, ())}, (1, *stack.shape[1:])), op.shape))
    return whole


def _put_back(op: ttir.UpdateWindow) -> None:
    """stack.at[i].set(write(stack[i]))"""
    found, start = _written_layer(op.patch), op.starts[0]
    if found and op.patch.shape == (1, *op.shape[1:]) and build.scalar_of(op.enabled):
        write, stack, layer = found
        is_same = build.scalar_of(start) == layer if isinstance(layer, int) else unshaped(start) is layer
        if stack is op.input and is_same and write.block is op.block:
            op.replace(_write_into(stack, layer, write))


def _stacked_again(op: ttir.Concat) -> None:
    """stack([write(stack[0]), write(stack[1]), ...])"""
    found = [each for part in op.inputs if (each := _written_layer(part)) and each[0].block is op.block]
    if op.dim or len(found) < len(op.inputs) or (stack := found[0][1]).spec != op.spec:
        return
    if all(each[1:] == (stack, layer) for layer, each in enumerate(found)):
        order = {each: position for position, each in enumerate(op.block)}
        for write, _, layer in sorted(found, key=lambda each: order[each[0]]):
            stack = _write_into(stack, layer, write)
        op.replace(stack)


def _scanned(loop: ttcore.While) -> None:
    """`scan` reads each layer from one stack and writes it to another. The second may as well begin as the first."""
    body = loop.parts[1]
    counters: Sequence[Tensor] = [x for x in body.arguments if counter(loop, x.index) == (0, 1)]
    for carried, result in zip(body.arguments, body.results):
        if not isinstance(result, ttir.UpdateWindow) or carried.users != [result] or result.input is not carried:
            continue
        write, stack, layer = _written_layer(result.patch) or (None, carried, 0)
        is_each_layer = layer in counters and unshaped(result.starts[0]) is layer and loop.trip_count == stack.shape[0]
        is_whole = result.patch.shape == (1, *stack.shape[1:]) and build.scalar_of(result.enabled)
        if write and is_each_layer and is_whole and stack.spec == carried.spec and stack.owner is not body:
            taken = unshaped(write.input)
            assert taken.producer
            taken.producer.swap_operand(stack, carried)
            loop.set_operand(carried.index, stack)


def write_into_stacks(block: Block) -> None:
    for op in block:
        if isinstance(op, ttir.UpdateWindow):
            _put_back(op)
        elif isinstance(op, ttir.Concat):
            _stacked_again(op)
        elif isinstance(op, ttcore.While):
            _scanned(op)
        for nested in op.blocks:
            write_into_stacks(nested)
