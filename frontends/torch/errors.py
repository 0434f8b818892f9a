"""A failed check as an error of the kind that eager mode raises."""

import torch

from ttc.runtime.host.checks import CheckError


class BadValueError(CheckError, RuntimeError): ...


class PositionError(BadValueError, IndexError):
    """Eager mode raises an IndexError for some ops and a RuntimeError for others."""


class FailedAssertionError(BadValueError, AssertionError):
    """An `assert` raises an AssertionError, and `torch._assert_async` a RuntimeError."""


class MatrixError(CheckError, torch.linalg.LinAlgError): ...


_KINDS = {"position": PositionError, "assertion": FailedAssertionError, "matrix": MatrixError, "value": BadValueError}


def as_eager(error: CheckError) -> CheckError:
    return _KINDS[error.kind](error.cause, location=error.location, kind=error.kind)
