"""With sums in float32, ttnn's attention computes every score up to the diagonal, whatever its window.

So each block of a long sequence's queries becomes a user of its own, whose slots are the blocks of keys in its window.
"""

import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware.ops.attention import CHUNKS
from ttc.hardware.tensors import ceil_div, round_up

_LEAST_WINDOWS = 4  # in the sequence, from which half of the scores are saved


def in_blocks(op: ttir.Attention) -> Tensor | None:
    batch, heads, length, size = op.shape
    if not op.window or not op.is_causal:
        return None
    block = next((chunk for chunk in CHUNKS if 2 * chunk <= op.window), CHUNKS[-1])
    reach, count = round_up(op.window - 1, block), ceil_div(length, block)
    if not reach or length < _LEAST_WINDOWS * (reach + block):
        return None

    def blocks(x: Tensor) -> Tensor:
        return build.reshape(build.pad(x, 0, [(0, 0), (0, 0), (0, -length % block), (0, 0)]), (-1, 1, block, size))

    key_heads = np.arange(batch * heads) // (heads // op.key.shape[1])
    behind = np.maximum(np.add.outer(np.arange(count), np.arange(-reach // block, 1)), 0)
    slots = build.constant(np.add.outer(key_heads * count, behind).reshape(-1, behind.shape[1]).astype(np.int32))
    every = op.clone(blocks, is_causal=False, last=build.full(reach, (1,), "int32"), slots=slots)
    later = build.slice_along(build.reshape(every, (batch, heads, -1, size)), 2, reach, length)
    first = op.clone(lambda x: build.slice_along(x, 2, 0, reach))  # these have fewer blocks behind them
    return build.concat([first, later], 2)
