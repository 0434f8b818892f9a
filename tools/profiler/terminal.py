"""A profile as lines for the terminal."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence

from ttc.hardware.wording import bound_name, printable, size_text, table_lines, time_text
from ttc.tools.profiler.calls import Call
from ttc.tools.profiler.comparison import Change, Comparison, Total, totals
from ttc.tools.profiler.measured import Measurements
from ttc.tools.profiler.memory import Usage
from ttc.tools.profiler.profile import DISCLAIMER, Profile, source_line

LISTED_TENSORS = 3
LISTED_CAVEATS = 6
PARTLY_MEASURED = "Times are estimated by ttc's cost model, but for those that are headed as measured."


def summary(profile: Profile, comparison: Comparison | None, top: int, measurements: Measurements | None = None) -> str:
    lines = [*_overview(profile, PARTLY_MEASURED if measurements else DISCLAIMER), *_costliest(profile, top)]
    if measurements:
        lines += _measured(measurements, top)
    lines += [*_peak("L1 a core", profile.l1), *_peak("DRAM", profile.dram)]
    if comparison:
        lines += _compared(profile, comparison, top)
    return "\n".join(map(printable, lines))


def _place(location: str) -> str:
    return location.removeprefix(os.getcwd().rstrip(os.sep) + os.sep) or "(no source line)"


def _us(ns: float, sign: str = "") -> str:
    return f"{ns / 1e3:{sign},.1f}"


def _table(headings: Sequence[str], alignments: str, rows: Iterable[Sequence[object]]) -> Iterator[str]:
    return (f"  {line}" for line in table_lines((headings, *rows), alignments))


def _share(ns: float, profile: Profile) -> str:
    return f"{ns / (profile.cost.estimated_us * 1e3 or 1):.1%}"


def _overview(profile: Profile, disclaimer: str) -> Iterator[str]:
    cost, caveats = profile.cost, profile.caveats()
    yield f"{profile.file}: {profile.title}"
    yield disclaimer
    yield from caveats[:LISTED_CAVEATS]
    if len(caveats) > LISTED_CAVEATS:
        yield f"... and {len(caveats) - LISTED_CAVEATS} more such notes in the report."
    yield ""
    yield f"estimated time a call: {time_text(cost.estimated_us)} (roofline {time_text(cost.bound_us)})"
    yield f"ops a call: {profile.ops}" + f", run {profile.runs} times in all" * (profile.runs != profile.ops)
    yield f"DRAM traffic a call: {size_text(cost.dram_bytes)}"
    if cost.link_bytes:
        yield f"link traffic a call: {size_text(cost.link_bytes)}"
    moved, host_runs = profile.transfers(), sum(call.runs for call in profile.calls if call.on_host)
    yield f"host's time to enqueue a call: {time_text(cost.enqueuing_us)}" + f", and {host_runs} ops of its own" * bool(
        host_runs
    )
    yield f"transfers within a call: {size_text(moved.within)}" + f", in {time_text(moved.within_ns / 1e3)}" * bool(
        moved.within
    )
    yield (
        f"transfers around it: {size_text(moved.arguments)} of arguments and {size_text(moved.results)} of results, "
        f"unless they stay on the device; once, {size_text(moved.weights)} of prepared weights"
    )
    bounds = profile.grouped(lambda call: bound_name(call.bound))
    if shares := [f"{name} {_share(group.ns, profile)}" for name, group in bounds.items() if group.ns]:
        yield f"bound by: {', '.join(shares)}"


def _costliest(profile: Profile, top: int) -> Iterator[str]:
    """Ops that differ in nothing that is shown, such as those of equal layers, share a row."""

    def shown(call: Call) -> tuple[object, ...]:
        results = ", ".join(str(value.spec) for value in call.op.results[:1])
        return bound_name(call.bound), call.cost.cores or "", call.name, results, _place(call.op.location)

    def costliest(key: Callable[[Call], tuple[object, ...]]) -> list[tuple[object, ...]]:
        groups = [(cells, group) for cells, group in profile.grouped(key).items() if group.ns][:top]
        return [(_us(group.ns), _share(group.ns, profile), group.runs, *cells) for cells, group in groups]

    if ops := costliest(shown):
        figures = "estimated us", "share", "runs"
        yield from ("", "Costliest ops")
        yield from _table((*figures, "bound", "cores", "op", "result", "source"), ">>><><<<", ops)
        yield from ("", "Costliest source lines")
        yield from _table((*figures, "source"), ">>><", costliest(lambda call: (_place(source_line(call)),)))


def _measured(measurements: Measurements, top: int) -> Iterator[str]:
    yield from ("", f"Slowest ops, measured on {measurements.stand_in or 'the card'}")
    if measurements.stand_in:
        yield f"These are the times of {measurements.stand_in} on this computer. They say nothing about a card."
    if not all(each.timing.is_traced for each in measurements.ops):
        yield "The ops could not be traced, so each time includes the host's."
    slowest = sorted(measurements.ops, key=lambda each: -each.timing.ns * each.call.runs)[:top]
    rows = [
        (_us(timing.ns), _us(predicted_ns), call.runs, call.name, _place(call.op.location))
        for call, timing, predicted_ns in slowest
    ]
    yield from _table(("measured us", "estimated us", "runs", "op", "source"), ">>><<", rows)
    if measurements.ops:
        yield f"median error of the estimates: {measurements.median_error:.1%}, over {len(measurements.ops)} ops"


def _peak(memory: str, usage: Usage) -> Iterator[str]:
    call = usage.peak_call
    during = f", during {call.name} at {_place(call.op.location)}" if call and usage.peak else ""
    yield from ("", f"peak {memory}: {size_text(usage.peak)} of {size_text(usage.capacity)}{during}")
    for held in usage.held[:LISTED_TENSORS]:
        parts = (
            f"{size_text(held.size):>10}",
            held.name,
            str(held.spec or ""),
            held.location and _place(held.location),
        )
        yield "  ".join(filter(None, parts))
    if rest := usage.held[LISTED_TENSORS:]:
        yield f"{size_text(sum(held.size for held in rest)):>10}  in {len(rest)} more"


def _amount(total: Total) -> str:
    if total.unit == "bytes":
        return size_text(total.value)
    return time_text(total.value / 1e3) if total.unit == "ns" else f"{total.value:,}"


def _compared(profile: Profile, comparison: Comparison, top: int) -> Iterator[str]:
    other = comparison.other
    yield from ("", f"Against {other.file}: {other.title}")
    yield from other.caveats()[:LISTED_CAVEATS]
    rows = [
        (mine.name, _amount(mine), _amount(theirs), f"{mine.value / theirs.value - 1:+.1%}" if theirs.value else "")
        for mine, theirs in zip(totals(profile), totals(other))
        if mine.value or theirs.value
    ]
    yield from _table(("", "this", "other", "change"), "<>>>", rows)
    yield from _changes("op kind", comparison.by_kind[:top])
    yield from _changes("source line", [line._replace(key=_place(line.key)) for line in comparison.by_line[:top]])


def _changes(heading: str, changes: Sequence[Change]) -> Iterator[str]:
    yield from ("", f"By {heading}, in estimated us")
    yield from _table(
        ("change", "this", "other", "runs", "other runs", heading),
        ">>>>><",
        [(_us(c.ns, "+"), _us(c.this.ns), _us(c.other.ns), c.this.runs, c.other.runs, c.key) for c in changes],
    )
