"""Products whose precision depends on how the real matrix unit adds, which our simulator does not model."""

import jax.numpy as jnp
import numpy as np

import ttc

random = np.random.default_rng(0)
a, b = random.standard_normal((64, 256), "float32"), random.standard_normal((256, 64), "float32")
exact = a.astype(float) @ b
for precision, limit in (None, 2e-3), ("high", 6e-4), ("highest", 1e-5):
    product = ttc.compile(lambda a, b, precision=precision: jnp.matmul(a, b, precision=precision), a, b)(a, b)
    error = np.abs(product - exact).max() / np.abs(exact).max()
    print(f"precision {precision}: {error:.1e}")
    assert error < limit

a, b = random.integers(-(2**31), 2**31, (2, 64, 1056), "int32")
np.testing.assert_array_equal(ttc.compile(lambda a, b: a @ b.T, a, b)(a, b), a @ b.T)
