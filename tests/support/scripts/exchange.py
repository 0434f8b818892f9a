"""A saved program on a device that its caller opens, beside the caller's own ttnn code. Only ttsim checks values.

Usage: exchange.py TARGET FOLDER
"""

import pathlib
import sys

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import ttnn

import ttc
from ttc.hardware import dtypes
from ttc.hardware.packing import pack
from ttc.hardware.tensors import TensorSpec
from ttc.runtime.devices.ttnn import support

target, folder = sys.argv[1], pathlib.Path(sys.argv[2])
random = np.random.default_rng(0)
devices = support.open_chips((1, 1))

for name in "float32", "bfloat16", "bfloat8_b", "bfloat4_b", "int32":
    for shape in (), (50,), (3, 40, 70):
        values = np.asarray(random.standard_normal(shape) * 2.0 ** random.integers(-9, 9, shape), dtypes.carrier(name))
        tensor = support.host_tensor(values, getattr(ttnn, name), ttnn.TILE_LAYOUT)
        theirs = np.from_dlpack(tensor.host_buffer().get_shard(ttnn.MeshCoordinate(0, 0)))
        np.testing.assert_array_equal(pack(values, TensorSpec(shape, name, "tile")), theirs, f"{name}{shape}")


def step(weight, total, x):
    y = x @ weight
    return y, total + y


def close(got, wanted):
    if support.HAS_VALUES:
        np.testing.assert_allclose(np.asarray(got, np.float32), wanted, atol=0.2)


weight, x = (random.standard_normal(shape).astype(ml_dtypes.bfloat16) for shape in ((64, 64), (32, 64)))
weight /= 8
options = {"target": target, "precision": "balanced", "enable_trace": True}
entries = {"step": (step, x), "read": lambda weight, total: (jnp.negative(total), total)}
ttc.compile(entries, weights=weight, state=jax.ShapeDtypeStruct(x.shape, x.dtype), **options).save(folder / "m.ttnn")
program, product = ttc.load(folder / "m.ttnn", devices[0]), x.astype("f") @ weight.astype("f")
assert program.ttnn_device() is devices[0]
own = support.upload(x, x.shape, ttnn.bfloat16, ttnn.TILE_LAYOUT, devices[0], ttnn.DRAM_MEMORY_CONFIG)
program.on_device(own)
with ttc.counting() as count:
    results = [program.on_device(own) for _ in range(3)]
    doubled = ttnn.add(results[0].to_ttnn(), results[2].to_ttnn())
    assert results[0].to_ttnn().buffer_address() == results[0].to_ttnn().buffer_address()
assert (count.bytes_to_device, count.bytes_from_device) == (0, 0), count
close(support.to_numpy(doubled), 2 * product)
close(program() / 4, -product)
program.state.reset()
program(x)
close(program.state["state"], product)
with pytest.raises(ttc.TtcError, match="not a tensor on the program's device"):
    program(ttnn.from_device(own))
with pytest.raises(ttc.TtcError, match="must be a tensor of bfloat16"):
    program(ttnn.allocate_tensor_on_device(own.shape, ttnn.int32, own.layout, devices[0], own.memory_config()))
del program, results, own, doubled
support.close_chips(devices)
