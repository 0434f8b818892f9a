"""One normal form for TTIR, so that a fusion is one pattern and not one for each spelling."""

from ttc.dialects.kit import Function, rewrite
from ttc.passes.context import PassContext
from ttc.passes.simplify import algebra, loops, movement, sinking
from ttc.passes.simplify.lockstep import run_in_lockstep
from ttc.passes.simplify.ranges import narrow_integers

__all__ = ["NORMAL_FORM", "canonicalize", "narrow_integers", "run_in_lockstep"]

NORMAL_FORM = (*algebra.PATTERNS, *movement.PATTERNS, *sinking.PATTERNS, *loops.PATTERNS)


def canonicalize(function: Function, context: PassContext) -> None:
    rewrite(function.block, NORMAL_FORM)
