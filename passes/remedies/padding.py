"""Fills a tensor's tile padding before a call that reads it, unless it is known to hold what the call needs."""

from ttc.dialects import ttnn
from ttc.dialects.kit import Block, Function, Tensor
from ttc.hardware.tensors import UNDEFINED, has_padding
from ttc.passes.context import PassContext
from ttc.passes.lifetimes import blocks_of, has_control_flow
from ttc.passes.ownership import origin


def fill_padding(function: Function, context: PassContext) -> None:
    """Comes after the passes that order and place calls. A fill is in place, and needs less L1 than its reader."""
    for block in list(blocks_of(function.block)):
        _fill_in(block)


def _fill_in(block: Block) -> None:
    """Nothing is known of arguments and prepared weights, since any earlier program may have written their padding."""
    known: dict[Tensor, float] = {}
    for op in list(block):
        if has_control_flow(op):
            known.clear()
        if not isinstance(op, ttnn.DeviceOp) or not any(has_padding(x.spec) for x in (*op.operands, *op.results)):
            continue
        call, roots = op.record(), [origin(x) for x in op.operands]
        for index, value in call.padding_needed.items():
            if known.get(roots[index]) != value:
                with op.before():
                    ttnn.FillPadding(op.operands[index], value)
                _note_write(known, roots[index], value)
        left = call.padding_left([known.get(root, UNDEFINED) for root in roots])
        for index in call.padding_spoiled:
            _note_write(known, roots[index], UNDEFINED)
        if call.writes_in_place:
            _note_write(known, roots[0], left)
        elif not call.shares_storage:
            known.update(dict.fromkeys(op.results, left))


def _note_write(known: dict[Tensor, float], root: Tensor, value: float) -> None:
    """Two tensors from outside the block may be one array."""
    if not isinstance(root.producer, ttnn.DeviceOp):
        for other in [x for x, held in known.items() if held != value and not isinstance(x.producer, ttnn.DeviceOp)]:
            del known[other]
    known[root] = value
