"""Every random choice of a run is a function of the seed and a count, so a checkpoint needs no generator's state."""

import enum

import jax
import numpy as np

KEY_KIND = "threefry2x32"  # whatever default JAX is set to
KEY_WORDS = 2


class Stream(enum.IntEnum):
    ORDER = 1
    DROPOUT = 2
    EXAMPLES = 3
    SAMPLE = 4


def generator(seed: int, stream: Stream, count: int = 0) -> np.random.RandomState:
    """NumPy keeps the streams of this class the same in every release, and not those of `Generator`."""
    return np.random.RandomState([seed, stream, count])


def dropout_keys(seed: int, step: int, micro_batches: int) -> np.ndarray:
    """The words of a threefry key for each micro-batch."""
    return generator(seed, Stream.DROPOUT, step).randint(2**32, size=(micro_batches, KEY_WORDS), dtype=np.uint32)


def wrap_keys(words: jax.Array) -> jax.Array:
    return jax.random.wrap_key_data(words, impl=KEY_KIND)
