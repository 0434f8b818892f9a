"""silu(gate) * up in Pallas, with a gradient: JAX_PLATFORMS=tt python pallas_gate.py"""

import functools

import jax
from jax.experimental import pallas as pl

BLOCK = pl.BlockSpec((64, 128), lambda i, j: (i, j))


def _blockwise(kernel, results, *arrays, interpret):
    rows, columns = arrays[0].shape
    like = [jax.ShapeDtypeStruct(arrays[0].shape, arrays[0].dtype)] * results
    grid = pl.cdiv(rows, 64), pl.cdiv(columns, 128)
    specs = {"in_specs": [BLOCK] * len(arrays), "out_specs": [BLOCK] * results}
    return pl.pallas_call(kernel, like, grid=grid, interpret=interpret, **specs)(*arrays)


def _gate_kernel(gate, up, out):
    out[...] = jax.nn.silu(gate[...]) * up[...]


def _gradient_kernel(gate, up, given, of_gate, of_up):
    x, step = gate[...], jax.nn.sigmoid(gate[...])
    of_gate[...] = given[...] * up[...] * step * (1 + x * (1 - step))
    of_up[...] = given[...] * x * step


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def gated(gate, up, interpret=False):
    return _blockwise(_gate_kernel, 1, gate, up, interpret=interpret)[0]


gated.defvjp(
    lambda gate, up, interpret: (gated(gate, up, interpret), (gate, up)),
    lambda interpret, saved, given: tuple(_blockwise(_gradient_kernel, 2, *saved, given, interpret=interpret)),
)

if __name__ == "__main__":
    gate, up = jax.random.normal(jax.random.key(0), (2, 256, 512))
    print(jax.jit(jax.grad(lambda gate: gated(gate, up).sum()))(gate)[0, :4])
