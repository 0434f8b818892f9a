"""Kernels without a formula: a run of their threads shows which inputs they may overwrite."""

import dataclasses

import numpy as np
import pytest

import ttc
from support.compare import assert_same, f32
from support.kernel_programs import FUSED, ROWS, kernels_of
from support.places import CHECKOUT
from ttc import kernels as tk
from ttc.hardware.kernels.overwriting import overwritable_inputs


def test_a_stored_binary_that_overwrites_its_inputs_still_runs():
    program = ttc.load(CHECKOUT / "tests" / "runtime" / "stored" / "version_2_overwrites.ttnn")
    assert [kernel.formula for kernel in kernels_of(program)] == [None]
    assert any(op.attributes.get("overwrites") == (0, 2) for op in program._program.main.walk())
    p, m, g = f32(3, 70, 40)
    moment = 0.9 * m + g * g[3, 3]
    stepped = p - 0.1 * moment
    assert_same(program(p, m, g), ((stepped - stepped.max(-1, keepdims=True)) * 2, moment), 1e-5)


@pytest.mark.parametrize("name", ["adamw", "broadcasts", "lstm", "norm gradient", "picked"])
def test_the_threads_allow_all_that_the_formula_does(name):
    kernels = kernels_of(ttc.compile(*(FUSED | ROWS)[name]))
    assert kernels
    for kernel in kernels:
        by_threads = overwritable_inputs(dataclasses.replace(kernel, formula=None))
        assert all(set(some) <= set(more) for some, more in zip(overwritable_inputs(kernel), by_threads, strict=True))


def moving(source, cores=1, room=4):
    @tk.kernel(grid=(cores, 1))
    def move(x, out):
        tiles = tk.buffer(x, room)

        @tk.reader
        def read():
            for t in tk.share(4):
                tiles.push(x[source(t)])

        @tk.writer
        def write():
            for t in tk.share(4):
                out[t] = tiles.pop()

    return move


@pytest.mark.parametrize(
    ("kernel", "allowed"),
    [
        (moving(lambda t: t, cores=2), (0,)),
        (moving(lambda t: t // 2 * 2 + 1, cores=2), (0,)),  # the second tile of each pair, before it is written
        (moving(lambda t: t // 2 * 2, cores=2), ()),  # the first one, again after it was written
        (moving(lambda t: 3 - t), ()),  # safe only if the reader runs ahead, which it need not
        (moving(lambda t: 3 - t, cores=4), ()),  # another core's tile
    ],
)
def test_a_tile_must_arrive_before_it_can_be_written(kernel, allowed):
    (built,) = kernels_of(ttc.compile(kernel, np.zeros((64, 64), "float32")))
    assert overwritable_inputs(built) == (allowed,)
