"""`ttc.counting`, by each way in."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ttc

X = np.ones((32, 32), np.float32)


def through_jax():
    jitted = jax.jit(lambda x: jnp.tanh(x) * 3)
    return lambda: np.asarray(jitted(jax.device_put(X, jax.devices("tt")[0])))


def through_compile():
    program = ttc.compile(jnp.tanh, X)
    return lambda: program(X)


def through_torch():
    torch = pytest.importorskip("torch")
    compiled = torch.compile(lambda x: x.tanh() * 3, backend="tt")
    return lambda: compiled(torch.tensor(X))


@pytest.mark.parametrize("way", [through_jax, through_compile, through_torch])
def test_two_calls_compile_once_and_move_their_arrays(way):
    with ttc.counting() as both:
        call = way()
        call()
        with ttc.counting() as second:
            call()
    assert (both.compiled, both.runs) == (1, 2)
    assert vars(second) == {"compiled": 0, "runs": 1, "bytes_to_device": X.nbytes, "bytes_from_device": X.nbytes}
