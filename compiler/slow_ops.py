"""Finds the ops that hold a program up, and take far longer than the chip needs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ttc.hardware.program import Program
from ttc.hardware.rooflines import Rooflines, TimedCall, Work
from ttc.hardware.wording import printable, time_text

LEAST_NS = 1e6  # of one run of the op
LEAST_CALL_NS = 2e4  # for a call to count towards that: a long chain of shorter ones is a model's many ops, not one
LEAST_SHARE = 0.2  # of the program's time, in all its runs, and with the other slow ops of its place
LEAST_RATIO = 50  # over its roofline


def _slow_by_place(rooflines: Rooflines, groups: Iterable[Sequence[TimedCall]]) -> dict[str, list[Work]]:
    places = defaultdict(list)
    for calls in groups:
        is_long = sum(call.cost.ns for call in calls if call.cost.ns > LEAST_CALL_NS) > LEAST_NS
        if is_long and (work := rooflines.measure(calls)).ratio > LEAST_RATIO:
            places[calls[0].op.location].append(work)
    return places


def slow_op_warnings(program: Program) -> list[str]:
    """One for each place in the source. A call is judged alone too, since its fast neighbours could hide it."""
    rooflines, warnings = Rooflines(program), dict[str, str]()
    for groups in rooflines.source_ops(), [[call] for call in rooflines.calls]:
        for place, slow in _slow_by_place(rooflines, groups).items():
            if (share := sum(work.total_ns for work in slow) / 1e3 / rooflines.cost.estimated_us) > LEAST_SHARE:
                warnings.setdefault(place, _warning(place or program.name, slow, share))
    return list(warnings.values())


def _warning(place: str, slow: Sequence[Work], share: float) -> str:
    worst = max(slow, key=lambda work: work.ns)
    op, runs = worst.slowest.op, sum(work.calls[0].runs for work in slow)
    operand = f" of {max(op.sources, key=lambda spec: spec.size)}" if op.sources else ""
    repeats = f"Its {runs:,} runs take" if runs > 1 else "That is"
    return (
        f"{printable(place)}: warning: this op is slow: an estimated {time_text(worst.ns / 1e3, 'ms')}, "
        f"{worst.ratio:,.0f} times its roofline. {repeats} {share:.0%} of the program's time.\n"
        f"  Its slowest call is {op.name}{operand}; `ttc profile` lists them all. "
        "Moves and sums are fastest in bfloat16, where the last two dimensions fill tiles of 32 x 32."
    )
