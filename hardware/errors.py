"""The errors that users see."""

import difflib
from collections.abc import Iterable


class TtcError(Exception):
    """Reads `file:line:col: error: cause`, then a remedy on a line of its own."""

    def __init__(self, cause: str, *, location: str = "", remedy: str = "") -> None:
        super().__init__(cause)
        self.cause, self.location, self.remedy = cause, location, remedy

    def __str__(self) -> str:
        where = f"{self.location}: " if self.location else ""
        return f"{where}error: {self.cause}" + (f"\n  {self.remedy}" if self.remedy else "")

    @classmethod
    def from_text(cls, text: str) -> "TtcError":
        """For one that has come through a framework as text. Its remedy stays in the cause."""
        where, found, cause = text.partition("error: ")
        return cls(cause, location=where.removesuffix(": ")) if found else cls(text)


class CompileError(TtcError):
    """The program cannot be compiled."""


class InputError(TtcError):
    """A file, an option or an argument is not what was asked for."""


class DeviceError(TtcError):
    """The device is missing, or refuses an op or an allocation."""


def choices(given: str, known: Iterable[str]) -> str:
    """A remedy for a name that is not among the known ones."""
    names = list(known)
    nearest = difflib.get_close_matches(given, names, n=1)
    return (f"Did you mean '{nearest[0]}'? " if nearest else "") + f"Choose from: {', '.join(names)}."
