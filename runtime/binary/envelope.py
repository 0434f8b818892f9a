"""What every version of the format shares: identifier, version, size and checksum."""

import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from ttc.hardware.errors import InputError
from ttc.runtime.binary import schema_generated as schema

FORMAT_VERSION = 3
IDENTIFIER = b"TTCB"
ALIGNMENT = 64
SEALED = 0x2144DF1C  # the CRC-32 of any bytes that end with their own
SEAL_BYTES = 4
_CHECKSUM_SLOT = 6  # of Binary's second field, in its vtable
_RECOMPILE = "Copy it again, or compile the model again."


def checksum_position(root: Any) -> int:
    return root._tab.Pos + root._tab.Offset(_CHECKSUM_SLOT)


def checksum(parts: Iterable[Any]) -> int:
    value = 0
    for part in parts:
        value = zlib.crc32(part, value)
    return value


def sealed(head: bytearray, rest: Iterable[Any]) -> Iterator[Any]:
    """The parts of a file, and then a seal that gives it the checksum which its head states. So it can be streamed."""
    position = checksum_position(schema.Binary.GetRootAs(head))
    struct.pack_into("<I", head, position, 0)
    value = zlib.crc32(head)
    struct.pack_into("<I", head, position, SEALED)
    yield head
    for part in rest:
        value = zlib.crc32(part, value)
        yield part
        del part  # before the next is made
    yield struct.pack("<I", value)


def open_root(data: memoryview, name: str) -> Any:
    """The root table of a file that is whole, and of a version that this release reads."""
    if data[4:8] != IDENTIFIER:
        cause = "is truncated" if len(data) < 8 else "is not a compiled ttc binary, or its start is damaged"
        raise InputError(f"the file {cause}", location=name, remedy="Make one with `ttc compile MODEL -o OUT.ttnn`.")
    try:
        root = schema.Binary.GetRootAs(data)
        version, size, stored, position = (
            root.FormatVersion(),
            root.FileSize(),
            root.Checksum(),
            checksum_position(root),
        )
    except (struct.error, TypeError, IndexError):
        raise InputError("the binary is truncated or damaged", location=name, remedy=_RECOMPILE) from None
    if size > len(data):
        raise InputError(f"the binary is truncated: {len(data)} of {size} bytes", location=name, remedy=_RECOMPILE)
    if stored != checksum([data[:position], bytes(4), data[position + 4 :]]):
        raise InputError("the binary is damaged: its checksum is wrong", location=name, remedy=_RECOMPILE)
    if version > FORMAT_VERSION:
        cause = f"the binary has format version {version}, newer than this ttc's {FORMAT_VERSION}"
        raise InputError(cause, location=name, remedy="Upgrade ttc, or compile the model again with this one.")
    return root
