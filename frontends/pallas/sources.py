"""The user's line of a kernel and of its ops."""

import contextlib
from collections.abc import Iterator
from typing import Any

from jax._src import source_info_util

from ttc.hardware.errors import CompileError


def location_of(jaxpr: Any) -> str:
    info = jaxpr.debug_info
    return f"{info.func_filename}:{info.func_lineno}:1" if info.func_filename else ""


def line_of(equation: Any) -> str:
    frame = source_info_util.user_frame(equation.source_info.traceback)
    return f"{frame.file_name}:{frame.start_line}:{frame.start_column + 1}" if frame else ""


@contextlib.contextmanager
def refusing_at(location: str) -> Iterator[None]:
    try:
        yield
    except CompileError as error:
        raise CompileError(error.cause, location=error.location or location, remedy=error.remedy) from None
