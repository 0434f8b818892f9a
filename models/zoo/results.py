"""What is asked of one model, and what came of it."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Setup:
    """Figures can be compared between runs of one setup."""

    dtype: str = "bfloat16"
    length: int = 32  # tokens
    dims: Mapping[str, int] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)  # the compiler's


@dataclass(frozen=True)
class Job:
    model: str
    setup: Setup
    min_pcc: float = 0.99
    mock: bool = True


@dataclass
class Result:
    model: str
    status: str = "running"  # then "ok", "inaccurate", "rejected", "failed", "crashed" or "timeout"
    stage: str = "starting"  # the last that it reached
    error: str = ""
    inputs: str = ""
    pcc: float | None = None
    relative_error: float | None = None
    graphs: int | None = None
    ops: int | None = None
    host_ops: int | None = None
    compile_seconds: float | None = None
    estimated_us: float | None = None
    mock: str | None = None  # "accepted" or "rejected"

    @classmethod
    def of(cls, entries: Mapping[str, Any]) -> "Result":
        """Other keys are left out, since a later release may add some."""
        return cls(**{each.name: entries[each.name] for each in dataclasses.fields(cls) if each.name in entries})
