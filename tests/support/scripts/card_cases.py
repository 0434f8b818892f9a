"""Programs for the `ttnn` device. `python card_cases.py NAME` runs one, since ttsim ends its process on a fault.

Prints the lowest PCC of a result against the CPU's, as JSON.
"""

import json
import sys

import jax
import jax.numpy as jnp
import numpy as np

random = np.random.default_rng(0)


def normal(*shape, scale=1.0, dtype=np.float32):
    return (random.standard_normal(shape) * scale).astype(dtype)


def layers():
    return [(normal(64, 96, scale=0.1), normal(96, scale=0.1)), (normal(96, 10, scale=0.1), normal(10, scale=0.1))]


def logits(weights, x):
    (w1, b1), (w2, b2) = weights
    return jax.nn.relu(x @ w1 + b1) @ w2 + b2


def mlp(call):
    return call(logits)(layers(), normal(32, 64))


def training_step(call):
    """With a leaky relu, since ttsim does not model an instruction in the kernel of a relu that stands alone."""

    def loss(weights, x, wanted):
        (w1, b1), (w2, b2) = weights
        return jnp.square(jax.nn.leaky_relu(x @ w1 + b1, 0.1) @ w2 + b2 - wanted).mean()

    def step(weights, x, wanted):
        gradients = jax.grad(loss)(weights, x, wanted)
        return gradients, jax.tree.map(lambda weight, gradient: weight - 0.5 * gradient, weights, gradients)

    return call(step)(layers(), normal(32, 64), normal(32, 10))


def attention(call):
    """In float32, which stays matmuls and a softmax: ttsim does not model an instruction of the fused kernel."""

    def block(w_qkv, w_out, x):
        q, k, v = (part.reshape(1, 64, 2, 32).transpose(0, 2, 1, 3) for part in jnp.split(x @ w_qkv, 3, -1))
        scores = jnp.where(jnp.tril(jnp.ones((64, 64), bool)), q @ k.swapaxes(-1, -2) * 32**-0.5, -jnp.inf)
        return (jax.nn.softmax(scores) @ v).transpose(0, 2, 1, 3).reshape(x.shape) @ w_out

    weights = (normal(64, width, scale=0.125) for width in (192, 64))
    return call(block)(*weights, normal(1, 64, 64))


def convolution(call):
    def unit(weight, bias, x):
        sums = jax.lax.conv_general_dilated(x, weight, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
        return jax.nn.relu(sums + bias)

    weights = normal(3, 3, 16, 32, scale=0.1, dtype=jnp.bfloat16), normal(32, dtype=jnp.bfloat16)
    compiled, weights = call(unit), jax.device_put(weights)
    return [compiled(*weights, normal(1, 12, 12, 16, dtype=jnp.bfloat16)) for _ in range(2)]


def trace(call):
    """New inputs, new weights, and tensors of another program that are made between two replays."""
    traced, other = call(logits, tt_enable_trace=True), call(lambda x: x + x)
    results = []
    for _ in range(2):
        weights = jax.device_put(layers())
        for _ in range(3):
            results += [traced(weights, normal(32, 64)), other(normal(32, 64))]
    return results


def carried_trace(call):
    """A cache that is updated in place, a product that is copied back, and then all of it from new arrays."""

    def step(weight, cache, hidden, at):
        hidden = jnp.tanh(hidden @ weight)
        cache = jax.lax.dynamic_update_slice(cache, hidden[:2].reshape(1, 2, 1, 64), (0, 0, at, 0))
        return cache.sum(2), cache, hidden @ weight, at + 1

    traced, other = call(step, donated=(1, 2, 3), tt_enable_trace=True), call(lambda x: x + x)
    weight, results = jax.device_put(normal(64, 64, scale=0.2, dtype=jnp.bfloat16)), []
    for _ in range(2):
        state = jax.device_put([*(normal(*s, dtype=jnp.bfloat16) for s in ((1, 2, 32, 64), (32, 64))), np.int32(3)])
        for _ in range(4):
            total, *state = traced(weight, *state)
            results += [total, other(normal(32, 64))]
        results += state[:2]
    return results


def run(case, platform):
    global random
    random = np.random.default_rng(0)

    def call(function, donated=(), **options):
        return jax.jit(function, donate_argnums=donated, compiler_options=options if platform == "tt" else None)

    with jax.default_device(jax.devices(platform)[0]):
        results = jax.tree.leaves(case(call))
    assert all(device.platform == platform for result in results for device in result.devices())
    return [np.asarray(result, np.float64).ravel() for result in results]


if __name__ == "__main__":
    got, wanted = (run(globals()[sys.argv[1]], platform) for platform in ("tt", "cpu"))
    with np.errstate(invalid="ignore"):  # the mock device gives zeros
        print(json.dumps({"pcc": float(np.min([np.corrcoef(*pair)[0, 1] for pair in zip(got, wanted, strict=True)]))}))
