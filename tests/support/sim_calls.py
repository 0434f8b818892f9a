"""Single ttnn calls for the simulator's tests."""

import itertools
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

from support.places import SHARED
from ttc.hardware import dtypes, ops
from ttc.hardware.program import Value
from ttc.hardware.tensors import DRAM, TensorSpec
from ttc.hardware.values.contents import Contents

BEST = {"math_fidelity": "HiFi4", "fp32_dest_acc_en": True}
# Denormals, both zeros, infinities, a signalling NaN, and NaNs whose payload is all ones or in the low bits only.
ODD_BITS = [1, 0x807FFFFF, 0, 0x80000000, 0x7F800000, 0xFF800000, 0x7FA00000, 0x7FFFFFFF, 0xFF800001, 0x3F800000]
ODD_FLOATS = np.array(ODD_BITS, np.uint32).view(np.float32)


class As(NamedTuple):
    """An operand in another device format than its NumPy type."""

    dtype: str
    array: np.ndarray


def tiled(shape, dtype="float32", memory=DRAM):
    return TensorSpec(tuple(shape), dtype, "tile", memory)


def operation(name, results, **arguments):
    """Specs, and lists of them, are operands. The rest are attributes."""
    ids, operands, attributes = itertools.count(), {}, {}
    for key, given in arguments.items():
        if isinstance(given, TensorSpec):
            operands[key] = Value(next(ids), given)
        elif isinstance(given, list):
            operands[key] = [Value(next(ids), spec) for spec in given]
        elif given is not None:
            attributes[key] = given
    results = results if isinstance(results, list) else [results]
    return ops.operation(f"ttnn.{name}", operands, attributes, tuple(Value(next(ids), spec) for spec in results))


def call(name, results, **arguments):
    """The values of one kernel, apart from the rules and the memory. Arrays are operands."""
    operands = {}

    def load(given):
        dtype, array = given if isinstance(given, As) else (given.dtype.name, given)
        spec = tiled(array.shape, dtype)
        return spec, Contents.stored(array.astype(dtypes.carrier(dtype), copy=False), spec)

    for key, given in arguments.items():
        if isinstance(given, list):
            arguments[key], operands[key] = map(list, zip(*map(load, given)))
        elif isinstance(given, As | np.ndarray):
            arguments[key], operands[key] = load(given)
    op = operation(name, results, **arguments)
    with np.errstate(all="ignore"):
        given = [operands[name] for name in op.operands]
        computed = op.evaluator()([x for each in given for x in (each if isinstance(each, list) else [each])])
    arrays = [contents.array for contents in computed]
    assert [(a.shape, a.dtype) for a in arrays] == [(v.spec.shape, dtypes.carrier(v.spec.dtype)) for v in op.results]
    return arrays if isinstance(results, list) else arrays[0]


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def floats(*values):
    return np.array(values, np.float32)


def bfloat16(values):
    with np.errstate(all="ignore"):
        return np.asarray(values, np.float32).astype(ml_dtypes.bfloat16).astype(np.float32)


def relative_error(got, wanted):
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


def assert_same_bits(got, wanted):
    np.testing.assert_array_equal(got.view(np.uint32), wanted.view(np.uint32), strict=True)


def shared_vectors(name):
    path = SHARED / "data" / name
    if not path.exists():
        pytest.skip(f"../shared/data/{name} is not beside the checkout")
    return dict(np.load(path))
