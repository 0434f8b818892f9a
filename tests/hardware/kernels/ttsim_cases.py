"""Runs one case on ttsim and on our simulator, in a process of its own: ttsim ends it on what it does not model."""

import dataclasses
import os
import sys

import numpy as np

from support import tile_op_cases
from support.ttnn_ops import kernel_op, tiled
from ttc.hardware.kernels.ir import KernelTensor
from ttc.hardware.kernels.streams import Stream, Term
from ttc.hardware.program import Value
from ttc.hardware.targets import TARGETS
from ttc.hardware.tensors import L1, Memory
from ttc.passes.cluster.generate import generate
from ttc.runtime.buffer import Buffer
from ttc.runtime.devices import open_device
from ttc.runtime.executor import Executable

TARGET = os.environ.get("TTC_TARGET", "p150")
# The matrix unit loses more than our simulator models, in ttnn.matmul just the same. A bfloat16 may be one step off.
TOLERANCES = {
    "erfc_tile": 5e-3,
    "matmul": 3e-3,
    "bfloat16 matmul": 2**-7,
    "bfloat16 softmax": 2**-7,
    "bfloat16 norm gradient": 2**-7,
}
# For huge angles and exponents these give leftovers, which our simulator poisons.
ODD_AT_THE_EDGES = ("sin_tile", "cos_tile", "power_binary_tile", "tan_tile", "fmod_binary_tile")


def devices():
    return [open_device(TARGETS[TARGET], name) for name in ("ttnn", "sim")]


def compare(name, real, ours):
    if ours.dtype.kind in "iub":
        np.testing.assert_array_equal(real.astype(ours.dtype), ours, name)
        print(f"agrees: {name}: exactly")
        return
    real, ours = real.astype(np.float64), ours.astype(np.float64)
    tolerance, finite = TOLERANCES.get(name, 2e-6), np.isfinite(ours) & (abs(ours) < 1e30)
    scale = np.median(abs(ours[finite & (ours != 0)]))
    np.testing.assert_allclose(real, ours, tolerance, tolerance * scale, err_msg=name)
    print(f"agrees: {name}: {np.max(abs(real[finite] - ours[finite]) / (abs(ours[finite]) + scale)):.1e}")


def tile_ops(*names):
    kernel, arrays = tile_op_cases.lanewise(names), tile_op_cases.operands(names)
    for name, real, ours in zip(names, *(tile_op_cases.run(device, kernel, arrays) for device in devices())):
        first_row = len(tile_op_cases.FLOAT_EDGES) * (name in ODD_AT_THE_EDGES)
        compare(name, real[first_row:], ours[first_row:])


def chains(*seeds):
    for seed in map(int, seeds):
        kernel, arrays = tile_op_cases.random_chain(seed)
        for real, ours in zip(*(tile_op_cases.run(device, kernel, arrays) for device in devices())):
            np.testing.assert_array_equal(real, ours)
        print(f"agrees: chain {seed}: exactly")


def compiles(target):
    """On ttnn's mock cluster with the real compiler, which builds each kernel and runs none."""
    import ttc
    from support.kernel_programs import FUSED, ROWS, WRITTEN

    device = open_device(TARGETS[target], "ttnn")
    for names in tile_op_cases.batches():
        tile_op_cases.run(device, tile_op_cases.lanewise(names), tile_op_cases.operands(names))
        print("compiles:", *names, flush=True)
    for name in "binary_max_tile", "le_binary_tile", "mul_binary_tile", "div_binary_tile":
        kernel = tile_op_cases.longest(name)
        tile_op_cases.run(device, kernel, [np.zeros(shape, "float32") for shape, _ in kernel.inputs])
        print("compiles: the longest chain of", name, flush=True)
    for name, (function, *arguments) in (FUSED | ROWS | WRITTEN).items():
        program = ttc.compile(function, *arguments, target=target)._program
        Executable(program, device)([Buffer.from_host(np.asarray(array)) for array in arguments])
        print("compiles:", name, flush=True)


def programs(*names):
    import ttc
    from support.kernel_programs import FUSED, ROWS, WRITTEN

    for name in names:
        function, *arguments = (FUSED | ROWS | WRITTEN)[name]
        program = ttc.compile(function, *arguments, target=TARGET)._program
        assert any(op.name == "ttnn.generic_op" for op in program.main.walk())
        executables, kept = [Executable(program, device) for device in devices()], []
        for arrays in arguments, [np.flip(array).copy() for array in arguments]:  # the second time at other addresses
            kept.append([run([Buffer.from_host(np.asarray(array)) for array in arrays]) for run in executables])
            for real, ours in zip(*kept[-1]):
                compare(name, real.numpy(), ours.numpy())


def blocks(name, division=None):
    """The matrix unit's own error, and a step of bfloat16, reach every result. So these go by the largest value."""
    import jax

    import ttc
    from support import block_programs as cases

    function, *arguments = (cases.SCORES | cases.GENERATED | cases.PALLAS | cases.WRITTEN_ACROSS_CORES)[name]
    with cases.at_any_size(division and int(division)):
        program = ttc.compile(function, *arguments, target=TARGET)._program
    assert any(op.name == "ttnn.generic_op" for op in program.main.walk())
    arrays = [np.asarray(array) for array in jax.tree.leaves(arguments)]
    results = [Executable(program, device)([*map(Buffer.from_host, arrays)]) for device in devices()]
    pairs = [[each.numpy().astype(np.float64) for each in pair] for pair in zip(*results)]
    error = max(abs(real - ours).max() / abs(ours).max() for real, ours in pairs)
    assert error <= (0 if name == "multicast" else 2e-6 if name in ("gate", "many tensors") else 2**-6), error
    print(f"agrees: {name}: {error:.1e}")


def in_place():
    """Donated tensors are overwritten, by a kernel of either kind, and vectors serve as biases."""
    import jax

    import ttc
    from support.compare import f32

    def step(p, m, x, g, bias):
        m = 0.9 * m + g
        return p - 0.1 * m, m, (x - x.sum(-1, keepdims=True)) * x, jax.numpy.eye(70, 40) @ p + bias, bias * 2 + 1

    arrays = [*f32(4, 40, 70).round(), f32(70).round()]
    program = ttc.compile(jax.jit(step, donate_argnums=(0, 1, 2)).lower(*arrays).as_text(), target=TARGET)._program
    assert sum(at >= 0 for op in program.main.walk() for at in op.attributes.get("overwrites", ())) == 3
    results = [Executable(program, device)([*map(Buffer.from_host, arrays)], (0, 1, 2)) for device in devices()]
    for real, ours in zip(*results):
        compare("in place", real.numpy(), ours.numpy())


def memories():
    shape, random = (2, 40, 96), np.random.default_rng(0)
    shards = [
        Memory("l1", "height", (2, 1), 2, (64, 96)),
        Memory("l1", "width", (3, 1), 3, (128, 32)),
        Memory("l1", "block", (2, 2), 4, (96, 64)),
    ]
    leaves = [Term("tensor", (), (index, shape, shape, (0, 0, 0), shape)) for index in range(3)]
    stream = Stream(shape, (*leaves, Term("add_int_tile", (0, 1)), Term("sub_int_tile", (3, 2))), (3, 4))
    tensors = (KernelTensor(shape, "int32"),) * 3
    call = kernel_op(generate(stream, tensors, tensors[:2], TARGETS[TARGET].chip))
    places = [
        Value(n, tiled(*shape, dtype="int32", memory=memory)) for n, memory in enumerate([*shards, L1, shards[2]])
    ]
    call = dataclasses.replace(call, inputs_=tuple(value.spec for value in places[:3]), results=tuple(places[3:]))
    arrays = random.integers(-(2**31), 2**31, (3, *shape), np.int32)
    results = [
        map(device.download, device.bind(call)(*(device.upload(x, at.spec) for x, at in zip(arrays, call.inputs))))
        for device in devices()
    ]
    for case in zip(("into L1", "into shards"), *results):
        compare(*case)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
