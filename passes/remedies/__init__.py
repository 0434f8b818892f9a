"""Works around what the real ttnn gets wrong. docs/remedies.md lists each fault beside its remedy."""

from ttc.passes.remedies.alignment import align_reads
from ttc.passes.remedies.few_heads import repeat_few_heads
from ttc.passes.remedies.float32 import spell_out_float32
from ttc.passes.remedies.functions import extend_functions
from ttc.passes.remedies.hidden_rows import mark_hidden_rows
from ttc.passes.remedies.masks import bound_masks
from ttc.passes.remedies.nan import keep_nan
from ttc.passes.remedies.padding import fill_padding

__all__ = [
    "align_reads",
    "bound_masks",
    "extend_functions",
    "fill_padding",
    "keep_nan",
    "mark_hidden_rows",
    "repeat_few_heads",
    "spell_out_float32",
]
