"""Where a model's random numbers come from: a count of its calls, which is a state of the binary."""

import zlib
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

COUNTER = "random_counter"
RANDOM_OPS = ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial")


@dataclass
class Draws:
    counter: Any = None
    count: int = 0

    def key(self, seed: float | None) -> jax.Array:
        """Another for each call, and for each node that asks."""
        self.count += 1
        own = np.uint32(zlib.crc32(f"{self.count} {seed}".encode()))
        return jax.random.wrap_key_data(jnp.stack([self.counter.astype(np.uint32), own]), impl="threefry2x32")
