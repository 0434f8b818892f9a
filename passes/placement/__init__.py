"""Where each tensor lies and for how long, and how each call divides its work among the cores."""

from ttc.passes.placement.barriers import drop_barriers
from ttc.passes.placement.batches import split_batches
from ttc.passes.placement.configure import configure_ops
from ttc.passes.placement.deallocate import deallocate_tensors
from ttc.passes.placement.in_place import defer_updates, overwrite_inputs
from ttc.passes.placement.l1 import place_in_l1
from ttc.passes.placement.schedule import schedule_ops

__all__ = [
    "configure_ops",
    "deallocate_tensors",
    "defer_updates",
    "drop_barriers",
    "overwrite_inputs",
    "place_in_l1",
    "schedule_ops",
    "split_batches",
]
