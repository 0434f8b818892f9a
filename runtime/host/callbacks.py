"""Python callbacks. A binary holds only a slot's number; the function is bound to that number in one process."""

from __future__ import annotations

import re
import secrets
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ttc.hardware.errors import InputError, TtcError
from ttc.hardware.program import Operation, Program
from ttc.hardware.tensors import TensorSpec

TARGET = "tt_callback"
_XLA_TARGET = re.compile(r"xla_(ffi_)?(partitioned_)?python_[cg]pu_callback")

_bound: weakref.WeakValueDictionary[int, Slot] = weakref.WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class Slot:
    """Bound for as long as something holds it.

    The number is random, so that a program from another process never finds a different function under it.
    """

    function: Callable[..., Sequence[np.ndarray]]
    number: int = field(default_factory=lambda: secrets.randbits(63))

    def __post_init__(self) -> None:
        _bound[self.number] = self


def is_callback(target: str) -> bool:
    return target == TARGET or _XLA_TARGET.fullmatch(target) is not None


def require_bound(op: Operation) -> None:
    _slot(op)


def bound_slots(program: Program) -> list[Slot]:
    """The slots that `program` calls. Its owner holds them, so that they outlive the lowering that made them."""
    calls = (op for op in program.main.walk() if op.name == "ttir.custom_call")
    return [_slot(op) for op in calls if is_callback(op.attributes["target"])]


def _slot(op: Operation) -> Slot:
    number = (op.attributes.get("config") or {}).get("slot") if op.attributes["target"] == TARGET else None
    slot = _bound.get(number) if isinstance(number, int) else None
    if slot is None:
        raise InputError(
            "the program calls a Python callback that is not bound in this process",
            location=op.location,
            remedy="Run the function with jax.jit on `tt`, or remove its jax.debug.print and other callbacks.",
        )
    return slot


def _call(op: Operation, inputs: list[np.ndarray]) -> list[np.ndarray]:
    function = _slot(op).function
    try:
        # Copies both ways: the callback may keep or change its arrays, and buffers are immutable.
        results = [np.array(result) for result in function(*map(np.array, inputs))]
    except Exception as error:
        raise TtcError(f"a callback raised {type(error).__name__}: {error}", location=op.location) from error
    got = [TensorSpec(result.shape, result.dtype.name) for result in results]
    wanted = [TensorSpec(value.spec.shape, value.spec.dtype) for value in op.results]
    if got != wanted:
        raise InputError(
            f"a callback must return ({', '.join(map(str, wanted))}), but returned ({', '.join(map(str, got))})",
            location=op.location,
            remedy="Make its results agree with its result_shape_dtypes.",
        )
    return results


CUSTOM_CALLS: dict[str, Callable[[Operation, list[np.ndarray]], list[np.ndarray]]] = {TARGET: _call}
