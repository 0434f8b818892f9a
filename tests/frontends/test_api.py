"""`ttc.compile` and `ttc.load`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export

import ttc
from support.compare import assert_same, f32


def test_a_function_takes_and_gives_trees_and_its_file_takes_leaves(tmp_path):
    def function(inputs, unused):
        return {"sum": inputs["a"] + inputs["b"], "first": inputs["a"][0]}

    arguments = {"a": f32(3), "b": f32(3, seed=1)}, np.int32(1)
    program = ttc.compile(function, *arguments)
    assert_same(program(*arguments), function(*arguments), 0)
    program.save(tmp_path / "f.ttnn")
    loaded = ttc.load(tmp_path / "f.ttnn")
    assert_same(loaded(*jax.tree.leaves(arguments)), function(*arguments), 0)
    assert loaded.report() == program.report()
    with pytest.raises(ttc.TtcError, match="compiled for arguments"):
        program([f32(3), f32(3)], 1)


def test_load_needs_neither_jax_nor_mlir(tmp_path, run_python):
    ttc.compile(lambda x: x * np.arange(100, dtype="float32"), f32(100)).save(tmp_path / "f.ttnn")
    code = f"""
        import sys
        sys.modules.update(jax=None, jaxlib=None)
        import ttc
        print(ttc.load("{tmp_path}/f.ttnn")([2] * 100)[99])
    """
    assert run_python(code) == "198.0\n"


def polymorphic(function, count, **options):
    (rows,) = export.symbolic_shape("rows")
    return export.export(jax.jit(function), **options)(*[jax.ShapeDtypeStruct((rows, 4), "float32")] * count)


@pytest.mark.parametrize("options", [{}, {"platforms": ["cpu", "cuda"]}])
@pytest.mark.parametrize("function", [lambda x, y: (x + y).reshape(-1)[1:] / x.shape[0], lambda x, y: jnp.cumsum(y, 0)])
def test_a_polymorphic_export_compiles_once_it_has_shapes(function, options):
    artifact, arguments = bytes(polymorphic(function, 2, **options).serialize()), (f32(5, 4), f32(5, 4, seed=1))
    assert_same(ttc.compile(artifact, *arguments)(*arguments), function(*arguments), 1e-6)
    with pytest.raises(ttc.TtcError, match=r"(?s)dynamic.*--shape"):
        ttc.compile(artifact)


@pytest.mark.parametrize("shapes", [[(5, 4), (6, 4)], [(5, 3), (5, 3)], [(5, 4)]])
def test_shapes_that_do_not_fit_are_refused(shapes):
    with pytest.raises(ttc.TtcError, match="(?i)shape"):
        ttc.compile(polymorphic(jnp.add, 2), *(f32(*shape) for shape in shapes))


def test_a_callback_runs_in_this_process_and_is_refused_in_another(tmp_path, run_python):
    program = ttc.compile(lambda x: jax.pure_callback(np.flip, jax.ShapeDtypeStruct((3,), "float32"), x + 1), f32(3))
    assert_same(program(f32(3)), (f32(3) + 1)[::-1], 0)
    program.save(tmp_path / "f.ttnn")
    code = f"""
        import sys
        from ttc.tools.main import main
        sys.stderr = sys.stdout
        assert main(["run", "{tmp_path}/f.ttnn", "--random"]) == 1
    """
    assert "callback" in run_python(code)


def test_an_explicit_option_beats_the_environment(monkeypatch):
    monkeypatch.setenv("TTC_TARGET", "p100")
    assert [ttc.compile(jnp.abs, f32(2), **given).report()["target"] for given in ({}, {"target": "t3k"})] == [
        "p100",
        "t3k",
    ]
    monkeypatch.setenv("TTC_ENABLE_TRACE", "maybe")
    with pytest.raises(ttc.TtcError, match="TTC_ENABLE_TRACE"):
        ttc.compile(jnp.abs, f32(2))


def test_dump_keeps_each_stage_and_the_binary(tmp_path):
    ttc.compile(lambda x: jnp.tanh(x) * np.float32([1, 2, 3]), f32(3), dump=tmp_path)
    (folder,) = tmp_path.iterdir()
    assert_same(ttc.load(folder / "program.ttnn")([0, 0, 9]), np.float32([0, 0, 3]), 1e-6)
    (ttir,) = folder.glob("*-ttir-canonicalize.mlir")
    assert "test_api.py" in ttir.read_text()
    assert_same(ttc.compile(ttir)([0, 0, 9]), np.float32([0, 0, 3]), 1e-6)


def test_compiling_a_function_does_not_need_the_tt_platform_switched_on(run_python):
    code = "import jax, ttc; print(ttc.compile(lambda x: jax.scipy.special.erfc(x), 0.0)(0.0))"
    assert float(run_python(code, JAX_PLATFORMS="cpu")) == pytest.approx(1)
