"""The tracer on ttnn's own allocator. The mock cluster cannot record, so only the four trace calls are replaced."""

import contextlib
import importlib
import sys
from unittest import mock

import jax
import jax.numpy as jnp

import ttc
from ttc.hardware.program import Value
from ttc.hardware.targets import TARGETS
from ttc.hardware.tensors import DRAM, TensorSpec
from ttc.hardware.tracing import NOWHERE, Trace
from ttc.runtime.buffer import Buffer
from ttc.runtime.devices import device_for, open_device
from ttc.runtime.devices.device import zeros
from ttc.runtime.devices.ttnn.card import CardDevice
from ttc.runtime.executor import Executable

target = TARGETS[sys.argv[1]]
device = open_device(target, "ttnn")
library, CardDevice.tracing_obstacle = device.system.library(target.mesh), ""
ttnn, libraries = map(importlib.import_module, ("ttnn", "ttc.runtime.devices.ttnn.library"))
for name in ("begin_trace_capture", "end_trace_capture", "execute_trace", "release_trace"):
    setattr(ttnn, name, mock.Mock())
written, read = [], []
SPEC, BANK_BYTES = TensorSpec((384, 64), "bfloat16", "tile", DRAM), 4096
TRACE = Trace((SPEC, SPEC), (), (NOWHERE,), results=(Value(2, SPEC),))


def tensor():
    return device._hold(library.allocate(SPEC))


def address(handle):
    return handle.get().buffer_address()


def body(weight, x):
    temporaries = [device._hold(ttnn.add(x.get(), weight.get())) for _ in range(3)]
    written[:], read[:] = map(address, temporaries), map(address, (weight, x))
    return temporaries[1:2]


weight, hole, x = tensor(), tensor(), tensor()
del hole
before = library.memory_stats().bytes_in_use
tracer = device.traced(body, TRACE, "body")
for given in (tensor(), x, x):
    tracer(weight, given)
assert read[0] == address(weight) and read[1] != address(x)  # only what changed was copied
assert (ttnn.begin_trace_capture.call_count, ttnn.execute_trace.call_count) == (1, 2)
later = [*tracer(weight, x), *(tensor() for _ in range(8))]
assert all(abs(address(each) - start) >= BANK_BYTES for each in later for start in written)

del later, weight
weight = tensor()
tracer(weight, x)
assert library.memory_stats().bytes_in_use == before
tracer(weight, x)
assert (ttnn.begin_trace_capture.call_count, ttnn.release_trace.call_count) == (2, 1)


def step(weights, x, caches, sums, at):
    """Each layer has a weight, a cache that is updated in place, a state that is not, and a large fill."""
    for layer, weight in enumerate(weights):
        x = x @ weight
        caches[layer] = jax.lax.dynamic_update_slice(caches[layer], x[:2].reshape(1, 2, 1, 64), (0, 0, at, 0))
        sums[layer] = jnp.concatenate([sums[layer][:32] @ weight, jnp.full((2048, 64), layer + 1, x.dtype)])
    return x, caches, sums, at + 1


def steady_calls(depth):
    weight, x, cache, total = (
        jax.ShapeDtypeStruct(shape, "bfloat16") for shape in ((64, 64), (32, 64), (1, 2, 32, 64), (2080, 64))
    )
    arguments = [weight] * depth, x, [cache] * depth, [total] * depth, jax.ShapeDtypeStruct((), "int32")
    lowered = jax.jit(step, donate_argnums=(2, 3, 4)).lower(*arguments)
    program = ttc.compile(lowered, target=target.name, enable_trace=True)._program
    run, inputs = Executable(program, device_for(program, "ttnn")), [Buffer.from_host(zeros(s)) for s in program.inputs]
    watched = [(ttnn, name) for name in ("copy", "clone", "to_device", "execute_trace")]
    watched += [(libraries._BoundCall, "__call__"), (libraries.Library, "storage_id")]
    for _ in range(4):
        with contextlib.ExitStack() as stack:
            spies = {}
            for owner, name in watched:
                real, spies[name] = getattr(owner, name), []
                stack.enter_context(mock.patch.object(owner, name, noting(real, spies[name])))
            inputs[depth] = Buffer.from_host(zeros(program.inputs[depth]))
            inputs[depth + 1 :] = run(inputs, program.donated)[1:]
    return {name: len(calls) for name, calls in spies.items() if calls}


def noting(function, calls):
    return lambda *arguments, **keywords: calls.append(1) or function(*arguments, **keywords)


counts = steady_calls(1), steady_calls(4)
assert counts[0] == counts[1] == {"to_device": 1, "copy": 1, "execute_trace": 1, "clone": 1, "storage_id": 2}, counts

ttnn.begin_trace_capture.reset_mock()
ttnn.begin_trace_capture.side_effect = RuntimeError("Not supported for slow dispatch")
refused, replays = device.traced(body, TRACE, "body"), ttnn.execute_trace.call_count
assert all(len(refused(weight, x)) == 1 for _ in range(3))
assert (ttnn.begin_trace_capture.call_count, ttnn.execute_trace.call_count) == (1, replays)
