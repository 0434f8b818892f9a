"""Finds a TTIR op's kernel, and gives it its arguments."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ttc.hardware import dtypes
from ttc.hardware.errors import InputError
from ttc.hardware.program import Operation, Region
from ttc.runtime.host import callbacks, checks, elementwise, lapack, movement, numerical, random_bits, reductions

_COMPUTING = elementwise.KERNELS | reductions.KERNELS
_KERNELS = _COMPUTING | movement.KERNELS
CUSTOM_CALLS = (
    numerical.CUSTOM_CALLS
    | random_bits.CUSTOM_CALLS
    | lapack.CUSTOM_CALLS
    | callbacks.CUSTOM_CALLS
    | checks.CUSTOM_CALLS
)


def runs(name: str) -> bool:
    """Whether the host has a kernel for the op of this name."""
    return name in _KERNELS


def is_custom_call(target: str) -> bool:
    return target in CUSTOM_CALLS or callbacks.is_callback(target)


def check(op: Operation) -> None:
    """Refuse an op that this process cannot run."""
    target = op.attributes.get("target", "")
    if callbacks.is_callback(target):
        callbacks.require_bound(op)
    elif op.name not in _KERNELS and target not in CUSTOM_CALLS:
        raise InputError(f"this version of ttc has no host op '{target or op.name}'", remedy="Upgrade ttc.")


def run(op: Operation, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    """`inputs` are the values of `op.inputs`."""
    with np.errstate(all="ignore"):
        return bind(op)(inputs)


def bind(op: Operation) -> Callable[[Sequence[np.ndarray]], list[np.ndarray]]:
    """For an op that runs often, with NumPy's warnings turned off."""
    is_custom = op.name == "ttir.custom_call"
    call = functools.partial(CUSTOM_CALLS[op.attributes["target"]], op) if is_custom else _kernel_of(op)
    wanted = [(dtypes.numpy_dtype(value.spec.dtype), value.spec.shape) for value in op.results]
    return lambda inputs: [
        dtypes.cast(np.asarray(result), dtype).reshape(shape)
        for result, (dtype, shape) in zip(call(list(inputs)), wanted, strict=True)
    ]


def run_region(region: Region, arguments: Sequence[np.ndarray]) -> list[np.ndarray]:
    """A region without control flow, dropping each value after its last use."""
    values = {value.id: array for value, array in zip(region.arguments, arguments)}
    last_use = {value.id: op for op in region.operations for value in op.inputs}
    for op in region.operations:
        check(op)
        values.update(zip((value.id for value in op.results), run(op, [values[value.id] for value in op.inputs])))
        for value in op.inputs:
            if last_use[value.id] is op and value not in region.results:
                values.pop(value.id, None)
    return [values[value.id] for value in region.results]


def _widened(array: np.ndarray) -> np.ndarray:
    if dtypes.is_numpys_own(array.dtype) and array.dtype != np.float16:
        return array
    name = array.dtype.name
    if dtypes.is_integer(name):
        return array.astype(np.uint8 if dtypes.is_unsigned(name) else np.int8) if dtypes.bit_width(name) < 8 else array
    return array.astype(np.float32) if dtypes.is_float(name) and array.itemsize < 4 else array


def _kernel_of(op: Operation) -> Callable[[list[np.ndarray]], list[Any]]:
    """Operands go by position. Attributes, and the result's `shape` and `dtype`, go by name where they are wanted."""
    kernel, takes_list, widens = _KERNELS[op.name], "inputs" in op.operands, op.name in _COMPUTING
    offered = {"shape": op.result.shape, "dtype": op.result.dtype, **op.attributes}
    named = {name: offered[name] for name in _parameters(kernel)[1 if takes_list else len(op.inputs) :]}

    def call(inputs: list[np.ndarray]) -> list[Any]:
        inputs = [*map(_widened, inputs)] if widens else inputs
        return [kernel(inputs, **named) if takes_list else kernel(*inputs, **named)]

    return call


@functools.cache
def _parameters(kernel: Callable[..., Any]) -> list[str]:
    own = inspect.isfunction(kernel) and kernel.__module__.startswith(__package__ or "")
    return list(inspect.signature(kernel).parameters) if own else []
