"""A blocked matmul in Pallas, whose sums stay in float32: JAX_PLATFORMS=tt python pallas_matmul.py"""

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu


def _kernel(a, b, out, sums):
    @pl.when(pl.program_id(2) == 0)
    def start():
        sums[...] = jnp.zeros_like(sums)

    sums[...] += jnp.dot(a[...], b[...], preferred_element_type=jnp.float32)

    @pl.when(pl.program_id(2) == pl.num_programs(2) - 1)
    def finish():
        out[...] = sums[...].astype(out.dtype)


def matmul(a, b, block=(256, 256, 256), interpret=False):
    """The depth must be a multiple of the block's."""
    rows, columns, depth = block
    return pl.pallas_call(
        _kernel,
        jax.ShapeDtypeStruct((a.shape[0], b.shape[1]), a.dtype),
        grid=(pl.cdiv(a.shape[0], rows), pl.cdiv(b.shape[1], columns), a.shape[1] // depth),
        in_specs=[
            pl.BlockSpec((rows, depth), lambda i, j, k: (i, k)),
            pl.BlockSpec((depth, columns), lambda i, j, k: (k, j)),
        ],
        out_specs=pl.BlockSpec((rows, columns), lambda i, j, k: (i, j)),
        scratch_shapes=[pltpu.VMEM((rows, columns), jnp.float32)],
        interpret=interpret,
    )(a, b)


if __name__ == "__main__":
    a, b = jax.random.normal(jax.random.key(0), (2, 512, 512), jnp.bfloat16)
    print(jax.jit(matmul)(a, b)[0, :4])
