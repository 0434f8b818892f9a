"""From MLIR's nested locations to one line of the user's source."""

import re
from collections.abc import Iterator
from typing import Any

from jaxlib.mlir import ir

# Frames of installed libraries, such as Flax's layers, come before the user's own in a traceback.
_LIBRARY_FOLDERS = ("site-packages", "dist-packages")


def describe(location: ir.Location | str) -> str:
    """`file:line:col` of the innermost frame outside any library, or "" where the location names no file."""
    if isinstance(location, str):
        return location
    first = ""
    for frame in _frames(location):
        # Line 0 is for what has no lines, such as a node of an ONNX model.
        text = f"{frame.filename}:{frame.start_line}:{frame.start_col}" if frame.start_line else frame.filename
        if not any(folder in frame.filename for folder in _LIBRARY_FOLDERS):
            return text
        first = first or text
    return first


def as_location(location: ir.Location | str) -> ir.Location:
    """The inverse of `describe`."""
    if not isinstance(location, str):
        return location
    found = re.fullmatch(r"(.*):(\d{1,9}):(\d{1,9})", location)
    return ir.Location.file(found[1], int(found[2]), int(found[3])) if found else ir.Location.unknown()


def _frames(location: Any) -> Iterator[Any]:
    pending: list[Any] = [ir.Location.from_attr(location.attr)]  # a diagnostic's location lacks its own class
    while pending:
        location = pending.pop()
        if isinstance(location, ir.CallSiteLoc):
            pending += [location.caller, location.callee]
        elif isinstance(location, ir.NameLoc):
            pending.append(location.child_loc)
        elif isinstance(location, ir.FusedLoc):
            pending += reversed(location.locations)
        elif isinstance(location, ir.FileLineColLoc) and location.filename != "-":
            yield location
