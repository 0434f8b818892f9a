"""Makes a mixture of experts read and multiply only the experts that are chosen."""

import functools

from ttc.dialects import ttir
from ttc.dialects.kit import Function, rewrite
from ttc.passes.fuse.experts.gathered import fuse_gathered
from ttc.passes.fuse.experts.ragged import fuse_ragged
from ttc.passes.simplify import NORMAL_FORM


def choose_experts(function: Function) -> None:
    block, changed = function.block, False
    donated = {block.arguments[index] for index in function.donated}
    patterns = functools.partial(fuse_gathered, donated), fuse_ragged
    for op in [op for op in block.walk() if type(op) is ttir.Matmul and _is_plain(op)]:
        with op.before():
            replacement = next(filter(None, (pattern(op) for pattern in patterns)), None)
        if replacement:
            op.replace(replacement)
            changed = True
    if changed:
        rewrite(block, NORMAL_FORM)


def _is_plain(op: ttir.Matmul) -> bool:
    """A product that asks for more precision is cut into parts, which needs its operands whole."""
    is_exact = op.a.dtype == op.b.dtype == "bfloat16"
    is_float = op.dtype in ("float32", "bfloat16", "float16")
    return is_float and op.size > 0 and (is_exact or not op.precision) and not op.transpose_a and not op.transpose_b
