"""Rewrites what the device has no op, or no element type, for."""

from ttc.passes.decompose.attention import fit_attention
from ttc.passes.decompose.caches import keep_caches
from ttc.passes.decompose.checks import place_checks
from ttc.passes.decompose.collectives import decompose_collectives
from ttc.passes.decompose.hidden_keys import hide_keys
from ttc.passes.decompose.long_attention import split_long_attention
from ttc.passes.decompose.ops import decompose_ops
from ttc.passes.decompose.sharing import share_rows
from ttc.passes.decompose.types import emulate_types, needs_host

__all__ = [
    "decompose_collectives",
    "decompose_ops",
    "emulate_types",
    "needs_host",
    "fit_attention",
    "hide_keys",
    "keep_caches",
    "place_checks",
    "share_rows",
    "split_long_attention",
]
