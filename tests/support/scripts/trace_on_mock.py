"""The tracer on ttnn's own allocator. The mock cluster cannot record, so only the four trace calls are replaced."""

import importlib
import sys
from unittest import mock

from ttc.hardware.targets import TARGETS
from ttc.hardware.tensors import DRAM, TensorSpec
from ttc.runtime.devices.ttnn.loading import open_library

target = TARGETS[sys.argv[1]]
library = open_library(target, shape=target.mesh)
ttnn, traces = map(importlib.import_module, ("ttnn", "ttc.runtime.devices.ttnn.traces"))
for name in ("begin_trace_capture", "end_trace_capture", "execute_trace", "release_trace"):
    setattr(ttnn, name, mock.Mock())
written, read = [], []
BANK_BYTES = 4096  # of each tensor here


def tensor():
    return library.allocate(TensorSpec((384, 64), "bfloat16", "tile", DRAM))


def body(weight, x):
    temporaries = [ttnn.add(x, weight) for _ in range(3)]
    written[:] = [each.buffer_address() for each in temporaries]
    read[:] = weight.buffer_address(), x.buffer_address()
    return temporaries[1:2]


weight, hole, x = tensor(), tensor(), tensor()
del hole
before = library.memory_stats().bytes_in_use
tracer = traces.Tracer(library, body, 2, "body")
for given in (tensor(), x, x):
    tracer(weight, given)
assert read[0] == weight.buffer_address() and read[1] != x.buffer_address()  # only what changed was copied
assert (ttnn.begin_trace_capture.call_count, ttnn.execute_trace.call_count) == (1, 2)
later = [*tracer(weight, x), *(tensor() for _ in range(8))]
assert all(abs(each.buffer_address() - address) >= BANK_BYTES for each in later for address in written)

del later, weight
weight = tensor()
tracer(weight, x)
assert library.memory_stats().bytes_in_use == before
tracer(weight, x)
assert (ttnn.begin_trace_capture.call_count, ttnn.release_trace.call_count) == (2, 1)

ttnn.begin_trace_capture.side_effect = RuntimeError("Not supported for slow dispatch")
refused, replays = traces.Tracer(library, body, 1, "body"), ttnn.execute_trace.call_count
assert all(len(refused(weight, x)) == 1 for _ in range(3))
assert (ttnn.begin_trace_capture.call_count, ttnn.execute_trace.call_count) == (3, replays)
