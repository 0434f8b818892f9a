"""One process's programs for one chip, a whole t3k and a part of it, on the `ttnn` device and ttnn's mock cluster."""

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import ttc

devices = np.array(jax.devices("tt"))
image = np.ones((8, 6, 6, 16), jax.numpy.bfloat16)
weight = jax.device_put(np.ones((3, 3, 16, 32), jax.numpy.bfloat16), devices[3])


def convolve(image, weight):
    return jax.lax.conv_general_dilated(image, weight, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))


def across(chips, shape):
    mesh, spec = Mesh(chips.reshape(shape), ("a", "b")), PartitionSpec(("a", "b"))

    def local(x):
        return jax.lax.psum(x * x, "b") + jax.lax.ppermute(x, "b", [(0, 1)])

    step = jax.jit(jax.shard_map(local, mesh=mesh, in_specs=spec, out_specs=spec))
    return step, jax.device_put(np.arange(8 * 64, dtype=np.float32).reshape(8, 64), NamedSharding(mesh, spec))


alone, negate = jax.jit(convolve), jax.jit(lambda x: -x)
(whole, x), (pair, y) = across(devices, (2, 4)), across(devices[2:4], (1, 2))
z = alone(image, weight)
for _ in range(2):
    x = whole(x)
    z = negate(z) + alone(image, weight)
    y = pair(y)
assert [np.asarray(each).shape for each in (x, y, z)] == [(8, 64), (8, 64), (8, 6, 6, 32)]


def summed(weight, total, x):
    total += x @ jax.lax.with_sharding_constraint(weight, NamedSharding(y.sharding.mesh, PartitionSpec("b")))
    return total, total


square = np.ones((64, 64), np.float32)
split = ttc.compile(summed, square, weights=square, state=square, target="t3k")
whole = ttc.compile(lambda weights, x: convolve(x, weights[0]) @ weights[1], image, weights=(weight, square[:32]))
assert split.report()["chips"] == 2
assert [split(square).shape, whole(image).shape, split(square).shape] == [(64, 64), (8, 6, 6, 64), (64, 64)]
