"""Kernels made straight from tile ops, with operands that include the edge cases of each type."""

import random

import numpy as np

from support.ttnn_ops import kernel_op
from ttc.compiler.cpp.lanes import VECTOR_OPS
from ttc.hardware.kernels.ir import KernelTensor
from ttc.hardware.kernels.ops import LANEWISE
from ttc.hardware.kernels.streams import Stream, Term
from ttc.hardware.kernels.tile_math import FROM_BITS, TILE_OPS, TO_BITS
from ttc.hardware.targets import BLACKHOLE
from ttc.passes.cluster.generate import generate

SHAPE = (33, 30)
FLOAT_EDGES = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 1.00390625, 1.01171875, 3.4e38, -2.5, 1e-37]
INTEGER_EDGES = [0, 1, -1, 2**31 - 1, -(2**31), 2**24 + 1, 65535, -65536, 7, 31, 0x7FC00000, 0x400000]


def dtypes_of(name):
    """Of the operands, and of the result."""
    reads = np.dtype(TILE_OPS[name].reads).name
    return reads, {"typecast_to_int32_tile": "int32", "typecast_to_fp32_tile": "float32"}.get(name, reads)


def lanewise(names):
    """A kernel with one output for each op. The ops read one type."""
    leaves = [Term("tensor", (), (index, SHAPE, SHAPE, (0, 0), SHAPE)) for index in range(3)]
    terms = [Term(name, tuple(range(len(LANEWISE[name].operands) - 1))) for name in names]
    used = max(len(term.terms) for term in terms)
    stream = Stream(SHAPE, (*leaves[:used], *terms), tuple(range(used, used + len(terms))))
    inputs = (KernelTensor(SHAPE, dtypes_of(names[0])[0]),) * used
    return generate(stream, inputs, tuple(KernelTensor(SHAPE, dtypes_of(name)[1]) for name in names), BLACKHOLE)


def operands(names):
    """Every pair of edge cases comes first, then random values."""
    draws, dtype = np.random.default_rng(0), dtypes_of(names[0])[0]
    edges = FLOAT_EDGES if dtype == "float32" else INTEGER_EDGES
    values = draws.normal(0, 3, (3, *SHAPE)) if dtype == "float32" else draws.integers(-(2**31), 2**31, (3, *SHAPE))
    values = values.astype(dtype)
    values[0, : len(edges), : len(edges)], values[1, : len(edges), : len(edges)] = np.meshgrid(edges, edges)
    if any("shift" in name for name in names):
        values[1] &= 31
    if {"div_int32_trunc_tile", "fmod_int32_tile"} & set(names):
        values[1][values[1] == 0] = 3  # for which they give leftovers
    if "typecast_to_int32_tile" in names:
        values[0][~(abs(values[0]) < 2**31)] = 2e9
    return list(values)


def batches():
    """All lanewise ops, a few to a kernel."""
    kinds = {}
    for name in [name for name in LANEWISE if name not in (FROM_BITS, TO_BITS)]:  # those need bfloat16 buffers
        kinds.setdefault((dtypes_of(name), "shift" in name), []).append(name)
    return [names[start : start + 5] for names in kinds.values() for start in range(0, len(names), 5)]


def _leaves(count, dtypes):
    """A scalar known at run time, a constant, and tensors."""
    tensors = [Term("tensor", (), (index, SHAPE, SHAPE, (0, 0), SHAPE)) for index in range(count)]
    inputs = tuple(KernelTensor(SHAPE, dtypes[index % len(dtypes)]) for index in range(count))
    return [Term("element", (), (0, 500)), Term("bits", (), (0x40490FDB,)), *tensors], inputs


def random_chain(seed):
    """Of vector ops on any bits, with many values alive at once. Gives the kernel and its operands."""
    chosen, not_for_any_bits = random.Random(seed), ("shift", "relu", "mul", "add_binary", "sub_binary", "bf16")
    names = sorted(name for name in VECTOR_OPS & set(LANEWISE) if not any(word in name for word in not_for_any_bits))
    names = [name for name in names if name not in ("binary_max_tile", "binary_min_tile")]  # a NaN's payload differs
    while True:
        terms, inputs = _leaves(3, ["int32"])
        terms.append(Term("where_int32_tile", (2, 3, 4)))
        for _ in range(60):
            name = chosen.choice(chosen.choice((names, ["add_int_tile", "bitwise_xor_binary_tile"])))
            recent = [0, 1, 2, *range(len(terms) - 5, len(terms))]
            terms.append(Term(name, (len(terms) - 1, *chosen.choices(recent, k=len(LANEWISE[name].operands) - 2))))
        if kernel := generate(Stream(SHAPE, tuple(terms), (30, 50, len(terms) - 1)), inputs, inputs, BLACKHOLE):
            return kernel, operands(["add_int_tile"])


def longest(name):
    """The longest chain of an op that makes one kernel, on many tensors of two formats."""
    terms, inputs = _leaves(16, ["float32", "bfloat16"])
    terms += [Term(name, (17 + step, step if step < 17 else step % 3)) for step in range(900)]
    streams = (Stream(SHAPE, tuple(terms[:count]), (count - 1,)) for count in range(len(terms), 0, -5))
    return next(filter(None, (generate(stream, inputs, inputs[:1], BLACKHOLE) for stream in streams)))


def run(device, kernel, arrays):
    call = kernel_op(kernel)
    with np.errstate(all="ignore"):
        handles = [device.upload(array, value.spec) for array, value in zip(arrays, call.inputs)]
        return [np.asarray(device.download(handle)) for handle in device.bind(call)(*handles)]
