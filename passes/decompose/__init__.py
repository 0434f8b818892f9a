"""Rewrites what the device has no op, or no element type, for."""

from ttc.passes.decompose.checks import place_checks
from ttc.passes.decompose.collectives import decompose_collectives
from ttc.passes.decompose.hidden_keys import hide_keys
from ttc.passes.decompose.ops import decompose_ops
from ttc.passes.decompose.sharing import share_rows
from ttc.passes.decompose.types import emulate_types, needs_host

__all__ = [
    "decompose_collectives",
    "decompose_ops",
    "emulate_types",
    "needs_host",
    "hide_keys",
    "place_checks",
    "share_rows",
]
