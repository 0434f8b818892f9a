"""Where a command writes: to standard output, or to a file that it does not read."""

import contextlib
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from typing import BinaryIO, TextIO

from ttc.hardware.errors import InputError
from ttc.runtime.files import write_atomically

STANDARD = "-"
Name = str | os.PathLike[str]


def _identity(file: Name | TextIO) -> tuple[int, int] | None:
    """Of a regular file, whatever name or link leads to it."""
    try:
        facts = os.stat(file if isinstance(file, str | os.PathLike) else file.fileno())
    except (OSError, ValueError):
        return None
    return (facts.st_dev, facts.st_ino) if stat.S_ISREG(facts.st_mode) else None


def is_standard_output(output: Name) -> bool:
    return os.fspath(output) in (STANDARD, "/dev/stdout", "/dev/fd/1")


def refuse_overwriting(output: Name | None, sources: Iterable[Name]) -> None:
    """`sources` are the files that the command reads."""
    if output is None:
        return
    written = _identity(sys.stdout if is_standard_output(output) else os.path.realpath(output))
    for source in sources if written else ():
        if written in (_identity(source), source == STANDARD and _identity(sys.stdin)):
            read = "the standard input" if source == STANDARD else source
            raise InputError(
                f"the output would overwrite {read}, which the command reads", remedy="Choose another name."
            )


@contextlib.contextmanager
def open_output(output: Name, *, is_text: bool = True) -> Iterator[BinaryIO]:
    if not is_standard_output(output):
        with write_atomically(output) as stream:
            yield stream
    elif sys.stdout.isatty() and not is_text:
        raise InputError("the output is not text, and standard output is a terminal", remedy="Send it to a file.")
    else:
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()


def write_text(output: Name, text: str) -> None:
    """As UTF-8, whatever the terminal takes."""
    if is_standard_output(output) and not hasattr(sys.stdout, "buffer"):  # a Python caller has redirected it
        sys.stdout.write(text)
        return
    with open_output(output) as stream:
        stream.write(text.encode())
