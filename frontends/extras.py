"""Optional packages."""

import contextlib
import traceback
from collections.abc import Iterator

from ttc.hardware.errors import InputError


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the imports of what an extra installs. Any other error passes through."""
    try:
        yield
    except Exception as error:
        _, _, *frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))  # this one, and the caller
        importing = [frame.f_globals.get("__name__", "") for frame in frames if frame.f_code.co_name == "<module>"]
        named = [error.name or ""] if isinstance(error, ImportError) else []
        packages = [package for name in importing + named if (package := name.partition(".")[0]) not in ("", "ttc")]
        if not packages:
            raise
        is_missing = isinstance(error, ModuleNotFoundError) and len(packages) == 1
        reason = " ".join(f"{type(error).__name__}: {error}".split())
        state = "is not installed" if is_missing else f"does not import ({reason})"
        remedy = f'In a clone of ttc, run: pip install ".[{extra}]"'
        raise InputError(f"this needs the package '{packages[0]}', which {state}. {remedy}") from None
