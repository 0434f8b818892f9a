"""The cost model's walk of a program, as a list of ops and as a timeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ttc.hardware.costs.cost import Cost
from ttc.hardware.estimate import Repeat, Step
from ttc.hardware.program import HostOp, Operation
from ttc.hardware.rooflines import with_runs

MAX_SPANS = 20_000  # beyond it, the later trips of loops are folded into one
Steps = Sequence[Step | Repeat]


@dataclass(frozen=True)
class Call:
    """An op of a steady call. Its figures are those of one run."""

    index: int
    op: Operation
    cost: Cost
    ns: float
    runs: int  # the product of the trips around it; 0 where the estimate leaves it out

    @property
    def on_host(self) -> bool:
        return isinstance(self.op, HostOp)

    @property
    def name(self) -> str:
        return str(self.op.attributes.get("target", self.op.name)) if self.on_host else self.op.name

    @property
    def total_ns(self) -> float:
        return self.ns * self.runs

    @property
    def gap_ns(self) -> float:
        """For which the device stands idle before it."""
        return max(0.0, self.ns - self.cost.kernel_ns)

    @property
    def bound(self) -> str:
        if self.on_host:
            return "host"
        return "dispatch" if self.gap_ns > self.cost.kernel_ns else self.cost.bound


class Span(NamedTuple):
    """A stretch of time in which `step` runs `times` times: more than once only for folded trips."""

    step: Step | Repeat
    start_ns: float
    ns: float
    times: int


def list_calls(steps: Steps) -> list[Call]:
    found = ((step, runs) for step, runs in with_runs(steps) if isinstance(step, Step))
    return [Call(index, step.op, step.cost, step.ns, runs) for index, (step, runs) in enumerate(found)]


def timeline(steps: Steps) -> list[Span]:
    """Loops are unrolled. One with too many trips for that ends with a trip that stands for all the rest."""
    shown = MAX_SPANS
    while shown > 1 and _count(steps, shown) > MAX_SPANS:
        shown //= 2
    spans: list[Span] = []
    _unroll(steps, shown, 0.0, 1, spans)
    return spans


def _count(steps: Steps, shown: int) -> int:
    return sum(
        1 if isinstance(step, Step) else min(step.times, shown) * (1 + _count(step.steps, shown)) for step in steps
    )


def _unroll(steps: Steps, shown: int, now: float, times: int, spans: list[Span]) -> float:
    for step in steps:
        if isinstance(step, Step):
            spans.append(Span(step, now, step.ns * times, times))
            now += step.ns * times
            continue
        for trip in range(min(step.times, shown)):
            folded = times * (step.times - trip if trip == shown - 1 else 1)
            start, now = now, _unroll(step.steps, shown, now, folded, spans)
            spans.append(Span(step, start, now - start, folded))
    return now
