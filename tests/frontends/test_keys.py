import jax
import numpy as np

import ttc


def test_a_compiled_function_takes_a_typed_random_key():
    def draw(key):
        return jax.random.bits(key, (4,))

    program = ttc.compile(draw, jax.random.key(0))
    np.testing.assert_array_equal(program(jax.random.key(7)), draw(jax.random.key(7)))
