"""An internal error names its pass and leaves a reproducer, whichever way the compiler was called."""

import json
import re
import shlex
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ttc
from ttc.passes import fuse
from ttc.tools.main import main

SOURCE = """func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = stablehlo.abs %x : tensor<?xf32>
  return %0 : tensor<?xf32>
}
"""
MESSAGE = "internal compiler error in ttir-fuse-layers: ZeroDivisionError"


@pytest.fixture(autouse=True)
def broken_pass(tmp_path, monkeypatch):
    monkeypatch.setattr(fuse, "rewrite", lambda *arguments: 1 / 0)
    (tmp_path / "a folder").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "a folder"))
    monkeypatch.chdir(tmp_path)
    Path("dynamic.mlir").write_text(SOURCE)
    Path("static.mlir").write_text(SOURCE.replace("?", "4"))


def assert_reproduces(message, capsys, monkeypatch):
    assert MESSAGE in message
    folder = Path(re.search("reproducer in (.*)", message)[1])
    assert "ZeroDivisionError" in (folder / "traceback.txt").read_text()
    facts = json.loads((folder / "reproducer.json").read_text())
    assert (facts["pass"], facts["options"]["target"]) == ("ttir-fuse-layers", "p150")
    assert facts["versions"]["jax"] == jax.__version__
    assert main(shlex.split(re.search("To repeat it: ttc (.*)", message)[1])) == 1
    assert MESSAGE in capsys.readouterr().err
    monkeypatch.chdir(folder)
    monkeypatch.setenv("TTC_OPTIMIZATION_LEVEL", "0")  # which would skip the pass
    assert main(shlex.split(facts["command"])[1:]) == 1
    assert MESSAGE in capsys.readouterr().err


@pytest.mark.parametrize(
    "line",
    [
        "compile dynamic.mlir --shape 4 -o out.ttnn",
        "compile static.mlir --emit ttir",
        "check static.mlir --random",
        "opt static.mlir --stablehlo-to-ttir --ttir-fuse-layers",
    ],
)
def test_from_the_command(line, capsys, monkeypatch):
    assert main([*line.split(), "--target", "p150"]) == 1
    assert_reproduces(capsys.readouterr().err, capsys, monkeypatch)


def test_from_python(capsys, monkeypatch):
    with pytest.raises(ttc.TtcError) as raised:
        ttc.compile(jnp.sin, np.ones(4, np.float32), target="p150")
    assert_reproduces(str(raised.value), capsys, monkeypatch)


def test_from_jit(capsys):
    with pytest.raises(jax.errors.JaxRuntimeError, match=MESSAGE) as raised:
        jax.jit(lambda x: x * 3)(jax.device_put(np.ones(4, np.float32), jax.devices("tt")[0]))
    assert main(shlex.split(re.search("To repeat it: ttc (.*)", str(raised.value))[1])) == 1
    assert MESSAGE in capsys.readouterr().err


def test_a_reproducer_that_cannot_be_saved_does_not_hide_the_error(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "static.mlir")
    with pytest.raises(ttc.TtcError, match=f"(?s){MESSAGE}.*No reproducer could be saved"):
        ttc.compile("static.mlir")
    with pytest.raises(ttc.TtcError, match=r"reproducer in .*dumps"):
        ttc.compile("static.mlir", dump="dumps")
