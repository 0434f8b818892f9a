"""What a framework asks of its client beyond PJRT. It is named in an option when the client is created."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

CREATE_OPTION = "caller"


@dataclass
class Caller:
    runs_on_own_threads: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)  # of the compiler, for each program from now on


CALLERS = {"torch_xla": Caller(runs_on_own_threads=True)}
