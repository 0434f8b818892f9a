"""The raw bytes of a constant. The bindings give those of NumPy's own types alone, so the rest are read from bytecode.

https://mlir.llvm.org/docs/BytecodeFormat describes the format.
"""

import io
from typing import Any

from jaxlib.mlir import ir

_ATTRIBUTES, _ATTRIBUTE_SIZES, _RESOURCES = 2, 3, 5  # sections
_IS_ALIGNED = 0x80


class _Cursor:
    def __init__(self, data: memoryview) -> None:
        self._data, self.position = data, 0

    def __bool__(self) -> bool:
        return self.position < len(self._data)

    def take(self, count: int) -> memoryview:
        self.position += count
        return self._data[self.position - count : self.position]

    def number(self) -> int:
        """The zeros at the low end of its first byte count the bytes that follow."""
        first = self._data[self.position]
        length = (first & -first).bit_length() or 9
        return int.from_bytes(self.take(length), "little") >> min(length, 8)

    def align(self, alignment: int) -> None:
        self.position += -self.position % alignment


def _sections(op: Any) -> dict[int, memoryview]:
    """Of a copy of the op that has no location, and so no other large attribute."""
    alone, stream = op.clone(ip=False).operation, io.BytesIO()
    alone.location = ir.Location.unknown()
    alone.write_bytecode(stream)
    cursor, sections = _Cursor(stream.getbuffer()), {}
    cursor.take(4), cursor.number()  # the magic number and the version
    while cursor.take(1)[0]:  # the producer's name
        pass
    while cursor:
        kind, length = cursor.take(1)[0], cursor.number()
        cursor.align(cursor.number() if kind & _IS_ALIGNED else 1)
        sections[kind & ~_IS_ALIGNED] = cursor.take(length)
    return sections


def dense_bytes(op: Any, size: int) -> memoryview | None:
    """The `size` bytes at the end of the op's largest attribute; None if it is smaller, as that of a splat is."""
    sections = _sections(op)
    sizes, attributes, entries = _Cursor(sections[_ATTRIBUTE_SIZES]), _Cursor(sections[_ATTRIBUTES]), []
    sizes.number(), sizes.number()  # how many attributes and types there are
    while sizes:
        _dialect, count = sizes.number(), sizes.number()
        entries += [attributes.take(sizes.number() >> 1) for _ in range(count)]
    largest = max(entries, key=len)
    return largest[-size:] if len(largest) > size else None


def resource_bytes(op: Any) -> memoryview | None:
    """Of the op's one `dense_resource`; None if the file lacks it."""
    if not (cursor := _Cursor(_sections(op).get(_RESOURCES, memoryview(b"")))):
        return None
    alignment, size = cursor.number(), cursor.number()
    cursor.align(alignment)
    return cursor.take(size)
