"""One op of unfused TTIR in float64, whatever float type it was written in."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from ttc.compiler.accuracy import collectives
from ttc.dialects import ttir
from ttc.dialects.kit.graph import DECLARED
from ttc.hardware import dtypes
from ttc.hardware.mesh import Mesh
from ttc.hardware.ops.generic import GenericOp
from ttc.hardware.program import Operation, Value
from ttc.hardware.values.contents import Contents
from ttc.runtime import host
from ttc.runtime.host import lapack, numerical

# TTIR spells stablehlo.reduce_precision with integers. The tape gives this name to the `where` that ends it.
REDUCE_PRECISION = "ttir.reduce_precision"
# An op that the host never runs says in NumPy what it means, from its operands and attributes by name. The result may
# have any shape with the right elements in order.
_OWN = {name: kind.reference for name, kind in DECLARED.items() if hasattr(kind, "reference")}
_IN_ANY_PRECISION = lapack.CUSTOM_CALLS | numerical.CUSTOM_CALLS


def has_reference(name: str) -> bool:
    return host.runs(name) or name in (*_OWN, *collectives.NAMES, ttir.KernelCall.name, ttir.CustomCall.name)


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
    if op.name in _OWN:
        arrays = map(_wide, inputs)
        named = {
            key: [next(arrays) for _ in x] if isinstance(x, list) else next(arrays) for key, x in op.operands.items()
        }
        results = _OWN[op.name](**named, **op.attributes)
        return results if isinstance(results, list) else [results]
    if op.name == ttir.KernelCall.name:
        return _run_kernel(op, inputs)
    host.check(op)
    is_routine = op.name == ttir.CustomCall.name
    if op.name == ttir.Bitcast.name or (is_routine and (rounds or op.attributes["target"] not in _IN_ANY_PRECISION)):
        return host.run(op, [as_type(x, value.spec.dtype) for x, value in zip(inputs, op.inputs)])
    results = tuple(Value(value.id, value.spec._replace(dtype=wide_type(value.spec.dtype))) for value in op.results)
    return host.run(dataclasses.replace(op, results=results), list(map(_wide, inputs)))


def _run_kernel(op: Operation, inputs: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
    """A kernel has no definition but its own code."""
    call = GenericOp((), op.attributes["kernel"].kernel.encoded)
    given = [
        Contents(as_type(x, value.spec.dtype).astype(dtypes.carrier(value.spec.dtype)), padding=0)
        for x, value in zip(inputs, op.inputs)
    ]
    results = call.compute(given)
    return [result.array for result in (results if isinstance(results, tuple) else [results])]
