"""trace.json, in the Trace Event format, which Perfetto and chrome://tracing open."""

import json
from collections.abc import Iterator
from typing import Any

from ttc.hardware.estimate import Repeat
from ttc.tools.profiler.calls import Span
from ttc.tools.profiler.profile import DISCLAIMER, TIME_SOURCE, Profile

_OPS, _HOST = 1, 2
_TRACKS = {_OPS: "ops (estimated)", _HOST: "host ops (time not estimated)"}


def trace_json(profile: Profile) -> str:
    events = [*_ops(profile), *_loops(profile)]
    used = sorted({event["tid"] for event in events if "tid" in event})
    labels = [
        {"ph": "M", "name": "process_name", "args": {"name": f"{profile.title} (estimated, not measured)"}},
        *({"ph": "M", "name": "thread_name", "tid": track, "args": {"name": _TRACKS[track]}} for track in used),
    ]
    about = {"time_source": TIME_SOURCE, "note": DISCLAIMER, "estimated_us": profile.cost.estimated_us}
    listed = [{"pid": 1, **event} for event in (*labels, *events)]
    return json.dumps({"displayTimeUnit": "ns", "otherData": about, "traceEvents": listed})


def _slice(name: str, span: Span, facts: dict[str, Any]) -> dict[str, Any]:
    # Perfetto rounds to nanoseconds, and drops a slice that then starts inside the one before it.
    start, end = round(span.start_ns), round(span.start_ns + span.ns)
    facts = {"time_source": TIME_SOURCE, "source": span.step.op.location, "runs": span.times, **facts}
    return {"ph": "X", "name": name, "tid": _OPS, "ts": start / 1e3, "dur": (end - start) / 1e3, "args": facts}


def _ops(profile: Profile) -> Iterator[dict[str, Any]]:
    """An op's slice includes the gap before its programs, so the slices add up to the estimate."""
    shown: dict[str, int] = {}
    for call, span in profile.in_order():
        cost, at = call.cost, round(span.start_ns) / 1e3
        if call.on_host:
            yield {"ph": "i", "name": call.name, "tid": _HOST, "ts": at, "args": {"source": call.op.location}}
            continue
        facts = {
            "bound": call.bound,
            "estimated_kernel_us": cost.kernel_ns * span.times / 1e3,
            "estimated_gap_us": call.gap_ns * span.times / 1e3,
            "inputs": [str(value.spec) for value in call.op.inputs],
            "results": [str(value.spec) for value in call.op.results],
        }
        yield _slice(call.name, span, facts) | {"cat": call.bound}
        levels = {
            "L1 bytes a core": profile.l1.during[call.index],
            "DRAM bytes": profile.dram.during[call.index],
            "cores": cost.cores,
        }
        for name, level in levels.items():
            if shown.get(name) != level:
                yield {"ph": "C", "name": name, "ts": at, "args": {"planned": level}}
        shown = levels


def _loops(profile: Profile) -> Iterator[dict[str, Any]]:
    """As asynchronous events, apart from the ops, so that a sum of slices counts no time twice."""
    spans = (span for span in profile.spans if isinstance(span.step, Repeat) and span.ns)
    for number, span in enumerate(spans):
        event = _slice(f"{'branch' if span.step.op.name == 'ttcore.case' else 'trip of a loop'} (estimated)", span, {})
        event |= {"cat": "control flow", "id": number}
        end = event["ts"] + event.pop("dur")
        yield event | {"ph": "b"}
        yield event | {"ph": "e", "ts": end, "args": {}}
