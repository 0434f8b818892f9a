"""`ttc.counting`: what ttc compiles, runs and moves within a block, on any thread and by any way in."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(eq=False)
class Count:
    """Bytes are those of the elements in the device's format, without padding, over all chips."""

    compiled: int = 0  # programs that no cache had
    runs: int = 0
    bytes_to_device: int = 0
    bytes_from_device: int = 0


_open: list[Count] = []
_lock = threading.Lock()


@contextlib.contextmanager
def counting() -> Iterator[Count]:
    """The figures stay after the block. Blocks may be nested."""
    count = Count()
    with _lock:
        _open.append(count)
    try:
        yield count
    finally:
        with _lock:
            _open.remove(count)


def note(figure: str, amount: int = 1) -> None:
    """Adds to this field of every open `Count`."""
    with _lock:
        for count in _open:
            setattr(count, figure, getattr(count, figure) + amount)
