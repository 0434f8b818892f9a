"""What PyTorch and ONNX check while a model runs, such as that a token is in its table."""

from collections.abc import Callable

import numpy as np

from ttc.hardware.errors import InputError
from ttc.hardware.program import Operation

# Operands: booleans that must all be true, and perhaps the values that they judge. Its config's `condition` holds the
# arguments of `failure`.
CONDITION = "ttc.check"
# Operand: the lowest position, in its config's `conditions`, of one that failed on the device.
FLAG = "ttc.check_flag"
ALL_PASSED = 1 << 24


class CheckError(InputError):
    """`kind` is "position", "assertion", "matrix" or "value"."""

    def __init__(self, cause: str, *, location: str = "", remedy: str = "", kind: str = "value") -> None:
        super().__init__(cause, location=location, remedy=remedy)
        self.kind = kind


def failure(kind: str, message: str, subject: str = "", location: str = "", value: object = None) -> CheckError:
    """With a `subject`, the message goes on from the value, as in "index" 9 "is out of range"."""
    lead = f"some {subject} " if value is None else f"{subject} {value} "
    return CheckError(lead * bool(subject) + message, location=location, kind=kind)


def _condition(op: Operation, inputs: list[np.ndarray]) -> list[np.ndarray]:
    if not inputs[0].all():
        holds, *values = np.broadcast_arrays(*inputs)
        raise failure(**op.attributes["config"]["condition"], value=values[0][~holds].flat[0] if values else None)
    return []


def _flag(op: Operation, inputs: list[np.ndarray]) -> list[np.ndarray]:
    if (position := inputs[0].item()) != ALL_PASSED:
        raise failure(**op.attributes["config"]["conditions"][position])
    return []


CUSTOM_CALLS: dict[str, Callable[[Operation, list[np.ndarray]], list[np.ndarray]]] = {
    CONDITION: _condition,
    FLAG: _flag,
}
