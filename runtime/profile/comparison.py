"""Two builds side by side."""

from collections.abc import Callable
from typing import NamedTuple

from ttc.runtime.profile.calls import Call
from ttc.runtime.profile.profile import Group, Profile, source_line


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
        Total("peak L1 a core", "bytes", profile.l1.peak),
        Total("peak DRAM", "bytes", profile.dram.peak),
    ]


def compare(this: Profile, other: Profile) -> Comparison:
    """The largest changes come first."""

    def changes(key: Callable[[Call], str]) -> list[Change]:
        mine, theirs = this.grouped(key), other.grouped(key)
        rows = (Change(name, mine.get(name, Group()), theirs.get(name, Group())) for name in mine | theirs)
        return sorted(rows, key=lambda change: -abs(change.ns))

    return Comparison(other, changes(lambda call: call.name), changes(source_line))
