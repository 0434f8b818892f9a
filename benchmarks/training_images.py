"""The estimated time of training on images, against that of inference. Nothing is run.

    python benchmarks/training_images.py [--target n150] [--top N]

It fails where a 3x3 convolution's two gradients take more than 6 times its forward call, or where a ResNet-18 step at
batch 32 takes more than 8 times its inference.
"""

import argparse
import functools
import os
import sys
from typing import Any

os.environ["JAX_PLATFORMS"] = "cpu,tt"

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from training_step import print_dearest

import ttc

BATCH, MOST_FOR_GRADIENTS, MOST_FOR_A_STEP = 32, 6, 8
LAYERS = (56, 64), (28, 128), (14, 256), (7, 512)  # the side and the channels of ResNet-18's stages


class ResNet18(nn.Module):
    is_training: bool
    widths: tuple[int, ...] = tuple(channels for _, channels in LAYERS)
    classes: int = 1000

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        types: dict[str, Any] = {"dtype": jnp.bfloat16, "param_dtype": jnp.bfloat16}
        norm = functools.partial(nn.BatchNorm, use_running_average=not self.is_training, momentum=0.9, **types)

        def layer(x: jax.Array, channels: int, side: int, stride: int = 1) -> jax.Array:
            return norm()(nn.Conv(channels, (side, side), stride, side // 2, use_bias=False, **types)(x))

        x = nn.max_pool(nn.relu(layer(x, self.widths[0], 7, 2)), (3, 3), (2, 2), ((1, 1), (1, 1)))
        for stage, channels in enumerate(self.widths):
            for stride in 2 if stage else 1, 1:
                y = layer(nn.relu(layer(x, channels, 3, stride)), channels, 3)
                x = nn.relu(y + (layer(x, channels, 1, stride) if stride > 1 else x))
        return nn.Dense(self.classes, **types)(x.mean((1, 2)))


def training_step(model: nn.Module, optimiser: Any) -> Any:
    def loss(params: Any, statistics: Any, images: jax.Array, labels: jax.Array) -> Any:
        logits, new = model.apply({"params": params, "batch_stats": statistics}, images, mutable=["batch_stats"])
        return optax.softmax_cross_entropy_with_integer_labels(logits.astype("float32"), labels).mean(), new[
            "batch_stats"
        ]

    def step(params: Any, statistics: Any, state: Any, *batch: jax.Array) -> Any:
        (value, statistics), grads = jax.value_and_grad(loss, has_aux=True)(params, statistics, *batch)
        updates, state = optimiser.update(grads, state, params)
        return optax.apply_updates(params, updates), statistics, state, value

    return jax.jit(step, donate_argnums=(0, 1, 2))


def convolve(x: jax.Array, w: jax.Array) -> jax.Array:
    return jax.lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--target", default="n150")
    parser.add_argument("--top", type=int, default=0, metavar="N", help="list the N dearest kinds of call")
    given, misses = parser.parse_args(), 0

    def compare(name: str, most: int, forward: Any, backward: Any) -> None:
        nonlocal misses
        programs = [ttc.compile(lowered.as_text(), target=given.target) for lowered in (forward, backward)]
        low, high = (program.report()["estimated_us"] / 1e3 for program in programs)
        print(f"{name}: {high:.2f} ms against {low:.2f} ms, {high / low:.1f} times", flush=True)
        print_dearest(programs[1], given.top)
        misses += high > most * low

    for side, channels in LAYERS:
        x, w = (
            jax.ShapeDtypeStruct(shape, "bfloat16")
            for shape in ((BATCH, side, side, channels), (3, 3, channels, channels))
        )
        gradients = jax.jit(lambda x, w, g: jax.vjp(convolve, x, w)[1](g)).lower(x, w, x)
        compare(f"two gradients of {list(x.shape)}", MOST_FOR_GRADIENTS, jax.jit(convolve).lower(x, w), gradients)
    images, labels = jax.ShapeDtypeStruct((BATCH, 224, 224, 3), "bfloat16"), jax.ShapeDtypeStruct((BATCH,), "int32")
    variables, optimiser = jax.eval_shape(ResNet18(False).init, jax.random.key(0), images), optax.sgd(0.1, 0.9)
    state = variables["params"], variables["batch_stats"], jax.eval_shape(optimiser.init, variables["params"])
    step = training_step(ResNet18(True), optimiser).lower(*state, images, labels)
    compare("a step of ResNet-18", MOST_FOR_A_STEP, jax.jit(ResNet18(False).apply).lower(variables, images), step)
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
