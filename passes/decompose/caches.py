"""A donated cache stays on the device as the compiler arranged it. Any other is arranged on each call."""

from ttc.dialects import ttir
from ttc.dialects.kit import Argument, Function, Tensor, rewrite
from ttc.dialects.ttir import build
from ttc.passes.context import PassContext
from ttc.passes.fuse.caches.layouts import Layout
from ttc.passes.fuse.caches.origins import unwritten
from ttc.passes.fuse.stacks import choose_layer
from ttc.passes.simplify import NORMAL_FORM
from ttc.passes.views import View


def _arrange(op: ttir.Arrange) -> Tensor | None:
    if op.kept_as:
        return None
    ordered = build.permute(build.reshape(op.input, op.split), op.order)
    return build.reshape(build.pad(ordered, 0, op.arrangement.padding(op.padded(op.shape))), op.shape)


def _restore(op: ttir.Restore) -> Tensor | None:
    if op.kept_as:
        return None
    padded = build.reshape(op.input, op.padded(op.input.shape))
    ordered = build.slice_(padded, (0,) * padded.rank, op.arrangement.ordered)
    return build.reshape(build.unpermute(ordered, op.order), op.shape)


def _moves(x: Tensor) -> tuple[Tensor, list[ttir.Movement]]:
    """What `x` only reshapes and permutes, as `vmap` does around a write, and how."""
    chain: list[ttir.Movement] = []
    while isinstance(x, ttir.Reshape | ttir.Permute):
        chain.insert(0, x)
        x = x.input
    return x, chain


def _keep(function: Function, result: Tensor, device_format: str) -> None:
    block, (last, after) = function.block, _moves(result)
    if not isinstance(last, ttir.Restore) or not isinstance(first := unwritten(last.input), ttir.Arrange):
        return
    own, (given, before) = Layout(first.split, first.order), _moves(first.input)
    if not isinstance(given, Argument) or given.block is not block or given.index not in function.donated:
        return
    round_trip, view = View.through(given, before + after), View.through(given, before)
    if first.kept_as or not own.has_made(last) or not round_trip or not round_trip.reads((given.size, 1)):
        return
    layout = view and own.before(view)
    if not layout or (layout.is_plain and device_format == given.dtype):
        return
    with next(iter(block)).before(first.location):
        readers, kept = list(given.users), ttir.Arrange(given, *layout, first.shape, device_format)
        as_given = ttir.Restore(kept, *layout, given.shape)
    for reader in dict.fromkeys(readers):
        reader.swap_operand(given, as_given)
    first.replace(kept)
    with block.terminator.before(last.location):
        block.terminator.swap_operand(result, ttir.Restore(last.input, *layout, result.shape, device_format))


def keep_caches(function: Function, context: PassContext) -> None:
    """Only beside an attention is an array so surely a cache that it may take the format of one."""
    block = function.block
    kinds = set(map(type, block.walk()))
    if ttir.Arrange in kinds:
        for result in [x for x in block.results if block.results.count(x) == 1 and x.dtype == "bfloat16"]:
            _keep(function, result, (ttir.Attention in kinds and context.precision.caches) or result.dtype)
        rewrite(block, (_arrange, _restore, *NORMAL_FORM, choose_layer))
