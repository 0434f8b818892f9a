"""Hands the programs that `torch.compile` makes to whoever wants to inspect or save them."""

import contextlib
from collections.abc import Callable, Iterator

from ttc.hardware.program import Program

_open: dict[int, tuple[list[Program], Callable[[Program], None] | None]] = {}


@contextlib.contextmanager
def recording(on_compiled: Callable[[Program], None] | None = None) -> Iterator[list[Program]]:
    """Gives a list of the programs that are compiled inside the block. A graph is compiled when it first runs."""
    programs: list[Program] = []
    _open[id(programs)] = programs, on_compiled
    try:
        yield programs
    finally:
        del _open[id(programs)]


def record(program: Program) -> None:
    for programs, on_compiled in list(_open.values()):
        programs.append(program)
        if on_compiled:
            on_compiled(program)
