"""Finds the caches of keys and values, and writes and reads them as the device keeps them."""

from ttc.dialects import ttcore, ttir
from ttc.dialects.kit import Block, Function, Op, Tensor, rewrite
from ttc.passes.context import PassContext
from ttc.passes.fuse import stacks
from ttc.passes.fuse.attention import absorb_into_attention
from ttc.passes.fuse.caches import spellings
from ttc.passes.fuse.caches.layers import write_into_stacks
from ttc.passes.fuse.caches.layouts import find_layout
from ttc.passes.fuse.caches.loops import carry_arranged
from ttc.passes.fuse.caches.origins import is_donated
from ttc.passes.fuse.caches.reads import read_caches
from ttc.passes.fuse.caches.writes import Rows
from ttc.passes.legalize.updates import Write, spell_out_write
from ttc.passes.simplify import NORMAL_FORM
from ttc.passes.sources import float_sources

_MOVING = ttir.Movement | ttir.Gather | ttir.UpdateWindow


def _has_writes(block: Block) -> bool:
    return any(isinstance(op, ttir.UpdateWindow) for op in block.walk())


def find_writes(function: Function, context: PassContext) -> None:
    """Comes before the layers are fused, which would take the choice of a layer for something else."""
    block = function.block
    for op in block.walk():
        if write := spellings.as_write(op, assumes_finite=context.assumes_finite):
            op.results[0].replace(write)
            op.erase()
    if _has_writes(block):
        write_into_stacks(block)
        rewrite(block, NORMAL_FORM)


def _tested(ops: list[Op]) -> set[Tensor]:
    """The calls that write a row turn a NaN in the rows around it into an infinity, which a test could see."""
    tests = (op.operands[0] for op in ops if isinstance(op, ttir.Equal | ttir.NotEqual | ttir.IsFinite))
    return float_sources(tests, lambda op: isinstance(op, _MOVING | ttir.Elementwise | ttir.Reduction))


def fuse_caches(function: Function, context: PassContext) -> None:
    block = function.block
    if not _has_writes(block):
        return
    rewrite(block, (absorb_into_attention,))
    ops = list(block.walk())
    attentions, tested = [op for op in ops if isinstance(op, ttir.Attention)], _tested(ops)
    attended = float_sources((x for op in attentions for x in (op.key, op.value)), lambda op: isinstance(op, _MOVING))
    keys = {op.key.shape for op in attentions}
    for op in ops:
        if isinstance(op, ttir.UpdateWindow) and op not in tested:
            with op.before():
                if not (found := find_layout(Write.of(op), keys)):
                    continue
                layout, rows = found[0], Rows.of(found[1], found[0])
                is_worth_it = op in attended or (layout.is_plain and op.rank == 4 and rows.count == 1)
                if is_donated(op.input, function) or (rows.is_in_place and is_worth_it):
                    op.replace(ttir.Restore(rows.written_into(layout.arrange(op.input)), *layout, op.shape))
    for op in attentions:
        read_caches(op)
    rewrite(block, (spell_out_write, *NORMAL_FORM, stacks.choose_layer))
    if any(isinstance(op, ttcore.While) for op in ops):
        carry_arranged(block)
