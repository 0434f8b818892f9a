"""Puts the checks of an imported model into the StableHLO that JAX is tracing."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ttc.hardware import dtypes
from ttc.runtime.host.checks import CONDITION


class Failure(NamedTuple):
    """The arguments of `checks.failure`."""

    kind: str
    message: str
    subject: str = ""


DIVISION_BY_ZERO = Failure("value", "ZeroDivisionError: an integer is divided by zero")


def out_of_range(size: int) -> Failure:
    return Failure("position", f"is out of range for a size of {size}", "index")


def within(x: Any, low: float, high: float) -> Any:
    """Both ends are inside."""
    if dtypes.is_integer(x.dtype.name):  # an end beyond the type's range would wrap round
        least, most = dtypes.integer_range(x.dtype.name)
        low, high = (max(low, least), min(high, most)) if low <= most and high >= least else (most, least)
    return (x >= low) & (x <= high)


def require(holds: Any, failure: Failure, values: Any = None) -> None:
    """The compiler drops the check where it can prove that all of `holds` are true."""
    if np.size(holds):
        operands = [jnp.asarray(x) for x in (holds, values) if x is not None]
        jax.ffi.ffi_call(CONDITION, (), has_side_effect=True)(*operands, **failure._asdict())
