"""Ops that become simpler ops."""

import jax.numpy as jnp

from support.compare import check, f32
from ttc.hardware.ops.movement import CONCAT_MOST_TENSORS, Concat


def test_many_parts_are_joined_in_batches():
    program = check(lambda x, taps: jnp.convolve(x, taps, "same", precision="highest"), f32(300), f32(100))
    counts = [len(op.inputs) for op in program._program.main.operations if isinstance(op, Concat)]
    assert max(counts) <= CONCAT_MOST_TENSORS < sum(counts)
