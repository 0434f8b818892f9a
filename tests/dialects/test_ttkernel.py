"""Kernels as MLIR, as C++ and in a binary."""

import dataclasses
import json

import jax
import numpy as np
import pytest

import ttc
from support import tile_op_cases
from support.kernel_programs import FUSED, ROWS, WRITTEN
from ttc.compiler.cpp import kernel_sources
from ttc.compiler.options import Options
from ttc.compiler.pipeline import compile_source
from ttc.dialects.context import mlir_context, parse
from ttc.dialects.kit import Module
from ttc.hardware.kernels.ir import decode
from ttc.hardware.targets import TARGETS
from ttc.passes.legalize.named_calls import KERNEL_TARGET
from ttc.runtime.devices import open_device
from ttc.tools.main import main


@pytest.mark.parametrize("name", ["dropout", "adamw with a count", "bfloat16", "picked", "softmax", "matmul"])
def test_a_kernel_survives_printing_and_parsing(name):
    function, *arguments = (FUSED | ROWS | WRITTEN)[name]
    source, printed = jax.jit(function).lower(*arguments).as_text(), []

    def watch(stage, module, context):
        printed.append(module.text(locations=True) if stage == "ttnn-verify" else "")

    program = compile_source(source, Options(), watch=watch)
    with mlir_context():
        read = Module.adopt(parse(printed[-1], "kernel.mlir")).definitions
    kernels = [decode(op.attributes["kernel"]) for op in program.main.walk() if op.name == "ttnn.generic_op"]
    assert kernels and read.keys() == {kernel.symbol for kernel in kernels}
    for kernel in kernels:
        copy = read[kernel.symbol].kernel
        assert (copy.tensors, copy.cores, copy.columns) == (kernel.tensors, kernel.cores, kernel.columns)
        assert (copy.buffers, copy.formula) == (kernel.buffers, kernel.formula)
        # An op that had no location gets its place in the text.
        assert copy.threads == kernel.threads if kernel.location else kernel_sources(copy) == kernel_sources(kernel)


@pytest.mark.parametrize(
    ("form", "words"),
    [("ttkernel", '"ttkernel.cb_wait_front"'), ("cpp", "compute.cpp"), ("ttnn", "kernel = @elementwise_")],
)
def test_the_command_emits_kernels(form, words, tmp_path, capsys):
    function, *arguments = FUSED["lstm"]
    (tmp_path / "lstm.mlir").write_text(jax.jit(function).lower(*arguments).as_text())
    assert main(["compile", str(tmp_path / "lstm.mlir"), "--emit", form]) == 0
    assert words in capsys.readouterr().out


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("[", "", "damaged"),
        ('"exp_tile"', '"system"', "no op 'system'"),
        ('"v2"', '"v2; abort()"', "malformed"),
        ('"elementwise"', json.dumps("a\nb"), "not a name"),
        ('"float32",2', '"float32",2000', "of a core's L1"),
        ('"float32"]],[["float32"', '"float32"],[[1],"int32"]],[["float32"', "other outputs"),
        ("[33,30]", "[33,31]", "term 0 is malformed"),
        ('["exp_tile",[0],[]]', '["exp_tile",[1],[]]', "term 1 is malformed"),
        ('["exp_tile",[0],[]]', '["exp_tile",[0,0],[]]', "term 1 is malformed"),
        ('["exp_tile",[0],[]]', '["system",[0],[]]', "term 1 is malformed"),
        ('["exp_tile",[0],[]]', '["element",[],[0,990]]', "term 1 is malformed"),
        ('["exp_tile",[0],[]]', '["bits",[],["x"]]', "term 1 is malformed"),
        ('["exp_tile",[0],[]]', '["exp_tile",0,[]]', "damaged"),
        ('["exp_tile",[0],[]]', '["log_tile",[0],[]]', "the threads lack its term 1"),
        ('["tensor",[],[0,', '["tensor",[],[1,', "term 0 is malformed"),
        (",[1],1]]", ",[2],1]]", "other outputs"),
    ],
)
def test_a_damaged_kernel_is_refused(old, new, words):
    call = tile_op_cases.kernel_op(tile_op_cases.lanewise(["exp_tile"]))
    damaged = dataclasses.replace(call, kernel=call.kernel.replace(old, new, 1))
    with pytest.raises(ttc.TtcError, match=words):
        open_device(TARGETS["p150"], "sim").bind(damaged)


def test_a_call_with_other_tensors_than_its_kernel_is_refused():
    call, other = (tile_op_cases.kernel_op(tile_op_cases.lanewise([name])) for name in ("exp_tile", "add_int_tile"))
    with pytest.raises(ttc.TtcError, match="other tensors"):
        open_device(TARGETS["p150"], "sim").bind(dataclasses.replace(call, kernel=other.kernel))


def test_a_users_kernel_cannot_bring_a_formula_that_would_spare_it_the_full_check():
    x, kernel = np.zeros(tile_op_cases.SHAPE, "float32"), tile_op_cases.lanewise(["exp_tile"])
    call = jax.ffi.ffi_call(KERNEL_TARGET, jax.ShapeDtypeStruct(x.shape, x.dtype))
    with pytest.raises(ttc.TtcError, match="takes no kernel with a formula"):
        ttc.compile(lambda x: call(x, kernel=kernel.encoded), x)
    plain = dataclasses.replace(kernel, formula=None).encoded
    np.testing.assert_array_equal(ttc.compile(lambda x: call(x, kernel=plain), x)(x), x + 1)
