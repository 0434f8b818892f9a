"""The bytes of a binary's file."""

import mmap
import os
import stat
import weakref

from ttc.hardware.errors import InputError

SMALLEST_MAPPED = 64 << 20  # bytes; a smaller file is read, so that nothing can happen to it


class Source:
    def __init__(self, data: bytes | mmap.mmap, name: str = "") -> None:
        self.data, self.name = memoryview(data), name

    def part(self, start: int, size: int) -> memoryview:
        return self.data[start : start + size]

    def lasting(self, start: int, end: int) -> memoryview:
        """Bytes that no later change to the file reaches."""
        return self.data[start:end]


class _Mapped(Source):
    """A mapping shows whatever is later written into its file, and ends the process where that is cut short."""

    def __init__(self, descriptor: int, name: str) -> None:
        self._descriptor = os.dup(descriptor)
        weakref.finalize(self, os.close, self._descriptor)
        self._opened = self._version()
        super().__init__(mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ), name)

    def _version(self) -> tuple[int, int]:
        facts = os.fstat(self._descriptor)
        return facts.st_size, facts.st_mtime_ns

    def part(self, start: int, size: int) -> memoryview:
        if self._version() != self._opened:
            remedy = "Load it again. To replace a binary that is in use, move the new one over it."
            raise InputError("the binary has been changed since it was loaded", location=self.name, remedy=remedy)
        return super().part(start, size)

    def lasting(self, start: int, end: int) -> memoryview:
        return memoryview(bytes(self.data[start:end]))


def open_source(path: str | os.PathLike[str]) -> Source:
    try:
        with open(path, "rb") as file:
            facts = os.fstat(file.fileno())
            if stat.S_ISREG(facts.st_mode) and facts.st_size >= SMALLEST_MAPPED:
                return _Mapped(file.fileno(), str(path))
            return Source(file.read(), str(path))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
