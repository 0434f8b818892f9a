"""Optional packages."""

import contextlib
from collections.abc import Iterator

from ttc.runtime.errors import InputError


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the imports of what an extra installs."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package in ("", "ttc"):
            raise
        raise InputError(
            f"this needs the package '{package}', which comes with ttc[{extra}]",
            remedy=f'In a clone of ttc, run: pip install ".[{extra}]"',
        ) from None
