"""What `ttc check` finds, and its text."""

from __future__ import annotations

from dataclasses import dataclass

from ttc.compiler.accuracy.metrics import OutputCheck
from ttc.compiler.accuracy.search import LARGE_SHARE
from ttc.hardware.wording import table_lines
from ttc.runtime.devices.shadow import Parting


@dataclass(frozen=True)
class Finding:
    """An op that loses accuracy. `kind` is type, fidelity, block float, fusion, control flow or device."""

    op: str
    location: str
    kind: str
    cause: str
    remedy: str
    own_error: float  # of the device's op that holds it, against float64 on the same operands
    share: float  # of the outputs' squared error
    execution: tuple[int, int] = (1, 1)  # loops and calls repeat an op: which one, or 0 for all, and of how many

    def __str__(self) -> str:
        number, count = self.execution
        which = "" if count == 1 else f" (time {number} of {count})" if number else f" (all {count} times)"
        spread = "; it is spread over many ops" if self.share < LARGE_SHARE else ""
        return (
            f"{self.location or 'unknown line'}: accuracy is lost in {self.op}{which}\n"
            f"  cause ({self.kind}): {self.cause}\n"
            f"  own error: {self.own_error:.1e}, which makes {max(self.share, 0):.0%} of the outputs' error{spread}\n"
            f"  remedy: {self.remedy}"
        )


@dataclass(frozen=True)
class CheckReport:
    """True where every output reaches the threshold."""

    outputs: tuple[OutputCheck, ...]
    findings: tuple[Finding, ...]
    threshold: float
    compared_calls: int = 0  # with the simulator's, on any other device
    parting: Parting | None = None

    @property
    def passed(self) -> bool:
        return all(output.reaches(self.threshold) for output in self.outputs)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        rows = [("output", "type", "score", "error", "max error", ""), *map(self._row, self.outputs)]
        failed = sum(not output.reaches(self.threshold) for output in self.outputs)
        verdict = (
            f"FAILED: {failed} of {len(self.outputs)} outputs are under" if failed else "passed: every output reaches"
        )
        agreement = f"the device agrees with the simulator in all {self.compared_calls} calls"
        parts = [*([self.parting or agreement] if self.compared_calls else []), *self.findings]
        return "\n\n".join(["\n".join(table_lines(rows)), *map(str, parts), f"{verdict} {self.threshold}"])

    __repr__ = __str__  # for pytest's message and for notebooks

    def _row(self, output: OutputCheck) -> tuple[str, ...]:
        verdict = "FAILS" if output.score < self.threshold else "FAILS by its scale or offset"
        remarks = "; ".join(filter(None, [verdict * (not output.reaches(self.threshold)), output.remark]))
        score = f"{output.measure} {output.score:.6f}"
        return output.name, output.type, score, f"{output.error:.1e}", f"{output.max_error:.1e}", remarks
