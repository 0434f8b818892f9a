"""The kernel and the thread that are being built."""

from __future__ import annotations

import contextlib
import contextvars
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ttc.dialects.ttkernel import ThreadBuilder
from ttc.hardware.errors import CompileError
from ttc.hardware.kernels.ir import CircularBuffer


class Thread(ThreadBuilder):
    def __init__(self, name: str, trace: Trace) -> None:
        super().__init__()
        self.name, self.trace = name, trace
        self.pushes = 0  # each empties DST, and so ends the life of every tile
        self.reads: list[object] = []  # each use of a tile in DST
        self.popped: list[int] = []  # buffers whose front tile the present statement may still read

    def release_popped(self) -> None:
        while self.popped:
            self.emit("cb_pop_front", self.popped.pop(0), 1)


@dataclass
class Trace:
    columns: int
    buffers: list[CircularBuffer] = field(default_factory=list)
    functions: dict[str, Callable[[], Any]] = field(default_factory=dict)
    thread: Thread | None = None
    semaphores: int = 0

    def new_semaphores(self, count: int) -> int:
        """The number of the first."""
        self.semaphores += count
        return self.semaphores - count


_trace: contextvars.ContextVar[Trace | None] = contextvars.ContextVar("trace", default=None)


@contextlib.contextmanager
def tracing(columns: int) -> Iterator[Trace]:
    token = _trace.set(trace := Trace(columns))
    try:
        yield trace
    finally:
        _trace.reset(token)


def users_line() -> str:
    """Of the innermost caller outside this package."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}:1" if frame else ""


def refusal(cause: str, remedy: str = "") -> CompileError:
    trace = _trace.get()
    return CompileError(
        cause, location=trace.thread.location if trace and trace.thread else users_line(), remedy=remedy
    )


def current_trace(what: str) -> Trace:
    trace = _trace.get()
    if trace is None or trace.thread:
        raise refusal(f"{what} belongs in a @kernel function, outside its threads")
    return trace


def current_thread(what: str, *names: str) -> Thread:
    trace = _trace.get()
    if trace is None or trace.thread is None or (names and trace.thread.name not in names):
        raise refusal(f"{what} belongs in {' or '.join(f'the @{name} thread' for name in names) or 'a thread'}")
    return trace.thread
