"""What is an error in ONNX, and depends on a tensor's values."""

from typing import Any

import jax
import numpy as np

from ttc.frontends import checks
from ttc.frontends.checks import Failure, within
from ttc.hardware import dtypes
from ttc.runtime.host.checks import failure


def check(holds: Any, otherwise: Failure, values: Any = None) -> None:
    """Now, where a node is being folded; else when the program runs."""
    if isinstance(holds, jax.core.Tracer):
        checks.require(holds, otherwise, values)
    elif not np.all(holds):
        raise failure(*otherwise, value=None if values is None else np.asarray(values)[~np.asarray(holds)].flat[0])


def require_positions(indices: Any, size: int, *, from_end: bool = False) -> None:
    check(within(indices, -size * from_end, size - 1), checks.out_of_range(size), indices)


def require_lengths(lengths: Any, most: int) -> None:
    check(within(lengths, 0, most), Failure("position", f"is not from 0 to {most}", "length"), lengths)


def require_divisor(divisor: Any) -> None:
    if dtypes.is_integer(divisor.dtype.name):
        check(divisor != 0, checks.DIVISION_BY_ZERO)
