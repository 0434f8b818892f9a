"""Hands the programs that `torch.compile` makes to whoever wants to inspect or save them."""

import contextlib
from collections.abc import Iterator

from ttc.runtime.program import Program

_open: dict[int, list[Program]] = {}


@contextlib.contextmanager
def recording() -> Iterator[list[Program]]:
    """Gives a list of the programs that are compiled inside the block. A graph is compiled when it first runs."""
    programs: list[Program] = []
    _open[id(programs)] = programs
    try:
        yield programs
    finally:
        del _open[id(programs)]


def record(program: Program) -> None:
    for programs in list(_open.values()):
        programs.append(program)
