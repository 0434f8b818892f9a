"""Searches a block up to four times. Each later search mends one thing that a single pass cannot foresee."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ttc.dialects.kit import Op
from ttc.hardware.costs.constants import HOST_CALL_NS
from ttc.passes.lifetimes import Storage
from ttc.passes.placement.flow import SOON, Flow
from ttc.passes.placement.search import Placement, search
from ttc.passes.placement.tuner import Option
from ttc.passes.placement.ways import Ways

WAITING_RATIO = 1.02  # of the elapsed time to the device's own, above which the host sets the pace
DEAR_PROGRAM_NS = 10 * HOST_CALL_NS  # a move must then gain far more than its own time


class Attempt(NamedTuple):
    ways: Ways
    banned: dict[Storage, Op]  # from L1, each with the call that needs its room
    placement: Placement
    ns: float


def best_attempt(flow: Flow) -> Attempt | None:
    """None if nothing fits, or if the block is fastest as it is."""
    banned, program_ns = flow.burdens(), flow.host_call_ns
    is_full = any(storage.end - storage.start > SOON for storage in banned)
    best = None if is_full else _attempt(flow, Ways(flow, program_ns, is_tight=False), banned)
    if best is None or best.placement.evictions():
        best = _faster(best, _attempt(flow, Ways(flow, program_ns, is_tight=True), banned))
    if best and (evicted := best.placement.evictions()):  # these may do better never to enter L1, which adds no op
        best = _faster(best, _attempt(flow, best.ways, banned | evicted))
    if best and best.ns > WAITING_RATIO * best.placement.ns and any(step.way.moves for step in best.placement.steps()):
        best = _faster(best, _attempt(flow, Ways(flow, DEAR_PROGRAM_NS, is_tight=best.ways.is_tight), best.banned))
    return best if best and best.ns <= _elapsed_ns(flow.plain.values(), flow) * (1 + 1e-9) else None


def _attempt(flow: Flow, ways: Ways, banned: dict[Storage, Op]) -> Attempt | None:
    if placement := search(flow, ways, banned):
        return Attempt(ways, banned, placement, _elapsed_ns(placement.calls(), flow))
    return None


def _faster(old: Attempt | None, new: Attempt | None) -> Attempt | None:
    return new if old is None or (new and new.ns <= old.ns) else old


def _elapsed_ns(calls: Iterable[Option], flow: Flow) -> float:
    """With the device's waits for the host."""
    device_ns = host_ns = 0.0
    for call in calls:
        host_ns += call.programs * flow.host_call_ns
        device_ns = max(device_ns + call.ns, host_ns + call.ns / max(call.programs, 1))
    return device_ns
