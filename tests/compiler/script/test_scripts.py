"""The scripts of `--emit python`, run by the interpreter that has ttnn."""

import ast
import dataclasses
import os
import re
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from support.real_ttnn import needs_ttnn
from support.ttnn_ops import EVERY_CALL
from ttc.compiler.options import Options
from ttc.compiler.pipeline import compile_source
from ttc.compiler.python_writer import write_python
from ttc.hardware.ops import operation
from ttc.hardware.program import Program, Region, Value
from ttc.hardware.targets import TARGETS
from ttc.hardware.tensors import TensorSpec
from ttc.runtime.devices.cards import find_ttsim
from ttc.runtime.devices.ttnn.mock import script_environment
from ttc.runtime.devices.ttnn.mock_process import ttnn_python, without_ttnn_settings

random = np.random.default_rng(0)
W, X = random.standard_normal((2, 32, 32), np.float32) / 4
TABLE = random.standard_normal((32, 32), np.float32)


def compiled(function, *examples, target="n150"):
    exported = jax.export.export(jax.jit(function))(*examples)  # it keeps constants in the module
    return compile_source(exported.mlir_module(), Options(target))


def run(program, folder, *inputs, environment=None):
    (folder / "script.py").write_text(write_python(program), encoding="utf-8")
    for index, array in enumerate(inputs):
        np.save(folder / f"{index}.npy", array)
    environment = environment or without_ttnn_settings() | script_environment(TARGETS[program.target])
    command = [ttnn_python(), "script.py", *(f"{index}.npy" for index in range(len(inputs))), "-o", "out.npz"]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stderr[-3000:]
    return list(np.load(folder / "out.npz").values())


def everything(w, x):
    """Prepared weights, a constant, both kinds of loop, a branch and a host op."""
    h = jax.nn.relu(x @ (w.T * 2)) + TABLE
    h, g = jax.lax.fori_loop(0, 3, lambda _, pair: (pair[1], pair[0] + pair[1]), (h, x))
    _, h = jax.lax.while_loop(lambda pair: pair[0] < 2, lambda pair: (pair[0] + 1.5, pair[1] + x), (x[0, 0], h))
    h = jax.lax.cond(x[0, 1] > 0, lambda: h + g, lambda: h - g)
    return jnp.fft.fft(h).real + x, g


@needs_ttnn
def test_every_call_runs_in_a_script(tmp_path):
    operations = []
    sources = {
        value: Value(-1 - value.id, TensorSpec(value.spec.shape, "int32")) for op in EVERY_CALL for value in op.inputs
    }
    for op in EVERY_CALL:
        operations += [operation("ttnn.to_device", {"tensor": sources[value]}, {}, (value,)) for value in op.inputs]
        operations += [op, *(operation("ttnn.deallocate", {"tensor": v}, {}, ()) for v in (*op.inputs, *op.results))]
    assert run(Program("all", "n150", Region(tuple(sources.values()), tuple(operations), ())), tmp_path) == []


@needs_ttnn
def test_loops_branches_and_host_ops_run_on_the_mock(tmp_path):
    assert [output.shape for output in run(compiled(everything, W, X, target="p150"), tmp_path)] == [(32, 32)] * 2


@needs_ttnn
def test_host_ops_in_a_script_give_the_cpus_values(tmp_path):
    def function(x, counts):
        return jnp.linalg.qr(jax.lax.erf(x) @ TABLE.astype(np.float64))[1], (counts << 3)[::2] + np.array([1, 2**40])

    inputs = X.astype(np.float64), np.array([2**50, -15, 3, 99])
    with jax.enable_x64():
        program, wanted = compiled(function, *inputs), function(*inputs)
    if subprocess.run([ttnn_python(), "-c", "import scipy"], capture_output=True).returncode:
        pytest.skip("the interpreter that has ttnn lacks SciPy")
    for got, expected in zip(run(program, tmp_path, *inputs), wanted, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-9, atol=1e-12)


@needs_ttnn
def test_a_script_reads_bfloat16_files_as_such_and_passes_over_checks_on_the_mock(tmp_path):
    text = """func.func @main(%x: tensor<2xf16>) -> tensor<2xf16> {
      %same = stablehlo.compare EQ, %x, %x : (tensor<2xf16>, tensor<2xf16>) -> tensor<2xi1>
      stablehlo.custom_call @ttc.check(%same) {has_side_effect = true} : (tensor<2xi1>) -> ()
      return %x : tensor<2xf16> }"""
    program = compile_source(text, Options())
    assert run(program, tmp_path, np.array([1, 2], jnp.bfloat16))[0].shape == (2,)
    with pytest.raises(AssertionError, match="values that float16 cannot hold"):
        run(program, tmp_path, np.array([1, 1e5], jnp.bfloat16))


def on_mesh(local, *inputs):
    mesh, spec = jax.sharding.Mesh(np.array(jax.devices("cpu")[:4]).reshape(2, 2), ("a", "b")), jax.P("a", "b")
    function = jax.jit(jax.shard_map(local, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False))
    return compiled(function, *inputs, target="qb2"), function


@needs_ttnn
def test_a_script_opens_a_mesh(tmp_path):
    def local(w, x):
        h = jax.lax.ppermute(jax.lax.psum(x @ w, "a"), ("a", "b"), [(0, 3)])
        return jax.lax.cond(jax.lax.psum(h.sum(), ("a", "b")) > 0, lambda: h + jax.lax.axis_index("b"), lambda: h)

    assert [output.shape for output in run(on_mesh(local, W, X)[0], tmp_path, W, X)] == [(32, 32)]


@needs_ttnn
def test_a_script_runs_host_ops_on_each_chips_part(tmp_path):
    with jax.enable_x64():
        x = X.astype(np.float64)
        program, function = on_mesh(lambda x: x - x.max(), x)
        np.testing.assert_array_equal(run(program, tmp_path, x)[0], function(x))


@pytest.mark.skipif(not find_ttsim(), reason="needs ttsim: see docs/devices.md")
def test_a_script_gives_the_cpus_values_on_ttsim(tmp_path):
    program = compiled(everything, W, X, target=find_ttsim().target.name)
    for got, expected in zip(run(program, tmp_path, W, X, environment=os.environ), everything(W, X), strict=True):
        assert np.linalg.norm(got - expected) < 0.01 * np.linalg.norm(expected)


def test_a_script_stands_alone_and_names_its_source_lines():
    script = write_python(compiled(everything, W, X))
    nodes = list(ast.walk(ast.parse(script)))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    assert "ttnn" in modules and not {"ttc", "jax", "jaxlib", "scipy"} & {name.partition(".")[0] for name in modules}
    assert ": h = jax.nn.relu(x @ (w.T * 2)) + TABLE\n" in script


@pytest.mark.parametrize("text", ['a"""\nprint(1)', "a\rprint(1)\\", "a\x00\x0c\u2028\ud800.py:1:1", "coding: utf-7"])
def test_names_and_locations_stay_comments(text):
    program = compiled(lambda x: x + 1, X)
    operations = tuple(dataclasses.replace(op, location=text) for op in program.main.operations)
    main = dataclasses.replace(program.main, operations=operations)
    renamed = dataclasses.replace(program, name=text, input_names=(text,), main=main)
    assert ast.dump(ast.parse(write_python(renamed).encode())) == ast.dump(ast.parse(write_python(program)))


def test_a_script_carries_the_host_kernels_only_where_it_needs_them():
    assert "\nHOST_FILES =" not in write_python(compiled(lambda x: x + x, X))
    script = write_python(compiled(everything, W, X))
    assert "\nHOST_FILES =" in script and not re.search(r"^\s*(from|import) (ttc|jax)", script, re.MULTILINE)
