"""Runs moves and norms of images on the real ttnn, and holds them to the CPU. It needs ttsim or a card.

python image_layers.py [PATTERN]
"""

import re
import sys

import jax
import numpy as np

import ttc
from support.compare import assert_same, bf16, draw
from support.image_forms import MOVES, SUMS, image_shape
from ttc.runtime.devices import find_card


def wide_ranging(*shape):
    """Tiny values beside huge and infinite ones, which a product that picks columns must not mix."""
    x = (bf16(*shape) * 2.0 ** draw("int32", *shape, low=-100, high=100)).astype("bfloat16")
    x.flat[::997], x.flat[5::997] = np.inf, -np.inf
    return x


def cases():
    for name, order in [
        *(("nearest x1.5", "first"), ("nearest x2", "last"), ("zeros around", "last"), ("replicated", "first")),
        ("windows", "last"),
    ]:
        yield f"{name}, channels {order}", MOVES[name][order], wide_ranging(*image_shape(order, 1, 32, 28, 42)), 0
    yield "shuffled, in whole tiles", MOVES["shuffled"]["last"], wide_ranging(1, 8, 32, 128), 0
    yield "words as bytes", MOVES["nearest x1.5"]["first"], draw("float32", 1, 32, 32, 32), 0
    yield "bilinear", SUMS["gathered bilinear x1.7"]["first"], bf16(1, 16, 24, 32), 2e-2
    for order, function in SUMS["group norm"].items():
        yield f"group norm, channels {order}", function, bf16(*image_shape(order, 2, 64, 64, 64)), 1e-2


def main(pattern=""):
    target, failed = find_card(), 0
    for name, function, x, tolerance in cases():
        if re.search(pattern, name):
            program = ttc.compile(function, x, target=target.name)
            print(name, *(call.removeprefix("ttnn.") for call in program.report()["ops"]), end=": ", flush=True)
            try:
                assert_same(program(x), jax.jit(function)(x), tolerance)
                print("agrees", flush=True)
            except AssertionError as error:
                print(error, flush=True)
                failed += 1
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
