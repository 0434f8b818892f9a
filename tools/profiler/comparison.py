"""Two builds side by side."""

import os
from collections import Counter
from typing import NamedTuple

from ttc.tools.profiler.calls import Call
from ttc.tools.profiler.profile import Group, Profile, source_line


class Total(NamedTuple):
    name: str
    unit: str  # "ns", "bytes" or "count"
    value: float


class Change(NamedTuple):
    key: str
    this: Group
    other: Group

    @property
    def ns(self) -> float:
        """Negative where this build is the faster."""
        return self.this.ns - self.other.ns


class Comparison(NamedTuple):
    other: Profile
    by_kind: list[Change]
    by_line: list[Change]


def totals(profile: Profile) -> list[Total]:
    return [
        Total("estimated time", "ns", profile.cost.estimated_us * 1e3),
        Total("roofline", "ns", profile.cost.bound_us * 1e3),
        Total("ops", "count", profile.ops),
        Total("op runs", "count", profile.runs),
        Total("DRAM traffic", "bytes", profile.cost.dram_bytes),
        Total("link traffic", "bytes", profile.cost.link_bytes),
        Total("host's time to enqueue", "ns", profile.cost.enqueuing_us * 1e3),
        Total("transfers within a call", "bytes", profile.transfers().within),
        Total("peak L1 a core", "bytes", profile.l1.peak),
        Total("peak DRAM", "bytes", profile.dram.peak),
    ]


def compare(this: Profile, other: Profile) -> Comparison:
    """The largest changes come first."""
    mine, theirs = _files(this), _files(other)
    moved = {theirs[name]: file for name, file in mine.items() if name in theirs}

    def same_line(call: Call) -> str:
        """The other build may come from another copy of the source, in another folder."""
        file, colon, line = source_line(call).rpartition(":")
        return moved.get(file, file) + colon + line

    by_kind = _changes(*(profile.grouped(lambda call: call.name) for profile in (this, other)))
    return Comparison(other, by_kind, _changes(this.grouped(source_line), other.grouped(same_line)))


def _files(profile: Profile) -> dict[str, str]:
    """Source files by name, but for those that share theirs."""
    files = {source_line(call).rpartition(":")[0] for call in profile.calls}
    counts = Counter(map(os.path.basename, files))
    return {name: file for file in files if counts[name := os.path.basename(file)] == 1}


def _changes(mine: dict[str, Group], theirs: dict[str, Group]) -> list[Change]:
    rows = (Change(key, mine.get(key, Group()), theirs.get(key, Group())) for key in mine | theirs)
    return sorted(rows, key=lambda change: -abs(change.ns))
