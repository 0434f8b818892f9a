"""Kernels that keep their broadcast tiles, and that widen a tensor for themselves."""

import jax

import ttc
from support.compare import assert_same, f32
from support.kernel_programs import kernels_of
from ttc.hardware.targets import TARGETS
from ttc.passes.cluster.holding import choose_holding


def holding_of(program):
    (kernel,) = kernels_of(program)
    return choose_holding(kernel.formula, kernel.inputs, TARGETS["n150"].chip)


def scaled(x, row, column, each):
    return (x * row + column) * each


def operands(*shape):
    images, height, width = shape
    return f32(*shape), f32(images, 1, width), f32(images, height, 1), f32(images, 1, 1)


def test_the_threads_of_a_kernel_that_holds_tiles_give_the_cpus_values(monkeypatch):
    monkeypatch.setenv("TTC_KERNEL_THREADS", "1")
    arguments = operands(32, 100, 70)
    program = ttc.compile(scaled, *arguments, target="n150", optimization_level=1)
    holding = holding_of(program)
    assert holding.rows > 1 and sorted(holding.for_a_run.values()) == [1, 3] and len(holding.for_a_row) == 1
    assert_same(program(*arguments), scaled(*arguments), 1e-6)


def test_a_kernel_with_a_tile_for_each_core_holds_none():
    assert holding_of(ttc.compile(scaled, *operands(2, 100, 70), target="n150")) is None


def test_no_float32_copy_passes_between_two_kernels():
    def centred(x):
        wide = x.astype("float32")
        return (wide - wide.sum(-1).mean()).astype(x.dtype)

    program = ttc.compile(centred, jax.ShapeDtypeStruct((4096, 512), "bfloat16"), target="n150")
    results = [value.spec for op in program._program.main.walk() for value in op.results]
    assert max(spec.size for spec in results if spec.dtype == "float32") == 4096
