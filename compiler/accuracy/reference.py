"""One op of unfused TTIR in float64, whatever float type it was written in."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from ttc.compiler.accuracy import collectives, layers
from ttc.runtime import dtypes, host
from ttc.runtime.devices.sim import generic
from ttc.runtime.devices.sim.contents import Contents
from ttc.runtime.hardware.mesh import Mesh
from ttc.runtime.host import lapack, numerical
from ttc.runtime.program import Operation, Value

# TTIR spells stablehlo.reduce_precision with integers. The tape gives this name to the `where` that ends it.
REDUCE_PRECISION = "ttir.reduce_precision"
_KERNEL_CALL = "ttir.kernel_call"
_IN_ANY_PRECISION = lapack.CUSTOM_CALLS | numerical.CUSTOM_CALLS


def has_reference(name: str) -> bool:
    return host.runs(name) or name in (*layers.KERNELS, *collectives.NAMES, _KERNEL_CALL, "ttir.custom_call")


def wide_type(dtype: str) -> str:
    return "float64" if dtypes.is_float(dtype) else "complex128" if dtypes.is_complex(dtype) else dtype


def as_type(array: np.ndarray, dtype: str) -> np.ndarray:
    return dtypes.cast(np.asarray(array), dtypes.numpy_dtype(dtype))


def compute(op: Operation, index: int, inputs: Sequence[np.ndarray], mesh: Mesh, *, rounds: bool) -> np.ndarray:
    """One result of an op. Arrays have a first dimension for the chips. With `rounds`, the op keeps its own type."""
    spec = op.results[index].spec
    if not spec.size:
        return as_type(np.zeros((mesh.size, *spec.shape)), wide_type(spec.dtype))
    with np.errstate(all="ignore"):
        if op.name == REDUCE_PRECISION:
            return np.where(*inputs) if rounds else inputs[1]
        if op.name in collectives.NAMES:
            parts = collectives.exchange(op, list(_wide(inputs[0])), mesh)
        else:
            parts = [_on_one_chip(op, [x[chip, ...] for x in inputs], rounds)[index] for chip in range(mesh.size)]
    result = np.asarray(parts[0])[None] if len(parts) == 1 else np.stack(parts)
    result = as_type(result, spec.dtype) if rounds else result
    return as_type(result, wide_type(spec.dtype)).reshape(mesh.size, *spec.shape)


def _wide(array: np.ndarray) -> np.ndarray:
    return as_type(array, wide_type(array.dtype.name))


def _on_one_chip(op: Operation, inputs: Sequence[np.ndarray], rounds: bool) -> Sequence[np.ndarray]:
    if op.name in layers.KERNELS:
        results = layers.KERNELS[op.name](**dict(zip(op.operands, map(_wide, inputs))), **op.attributes)
        return results if isinstance(results, list) else [results]
    if op.name == _KERNEL_CALL:
        return _run_kernel(op, inputs)
    host.check(op)
    is_routine = op.name == "ttir.custom_call"
    if op.name == "ttir.bitcast_convert" or (
        is_routine and (rounds or op.attributes["target"] not in _IN_ANY_PRECISION)
    ):
        return host.run(op, [as_type(x, value.spec.dtype) for x, value in zip(inputs, op.inputs)])
    results = tuple(Value(value.id, value.spec._replace(dtype=wide_type(value.spec.dtype))) for value in op.results)
    return host.run(dataclasses.replace(op, results=results), list(map(_wide, inputs)))


def _run_kernel(op: Operation, inputs: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
    """A user's kernel has no definition but its own code."""
    call = dataclasses.replace(op, attributes={"kernel": op.attributes["kernel"].kernel.encoded})
    given = [
        Contents(as_type(x, value.spec.dtype).astype(dtypes.carrier(value.spec.dtype)))
        for x, value in zip(inputs, op.inputs)
    ]
    results = generic.KERNELS["ttnn.generic_op"](call)(inputs=given)
    return [result.array for result in (results if isinstance(results, tuple) else [results])]
