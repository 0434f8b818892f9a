"""`ttc check`, as people use it."""

from pathlib import Path

import numpy as np
import pytest

from ttc.tools.main import main

SOURCE = """func.func @main(%x: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %0 = stablehlo.tanh %x : tensor<?x8xf32>
  %1 = stablehlo.convert %0 : (tensor<?x8xf32>) -> tensor<?x8xf8E5M2>
  %2 = stablehlo.convert %1 : (tensor<?x8xf8E5M2>) -> tensor<?x8xf32>
  return %2 : tensor<?x8xf32>
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.mlir").write_text(SOURCE)
    np.save("x.npy", np.linspace(2, 3, 32).reshape(4, 8))


def ttc(line):
    try:
        return main(f"check m.mlir --shape 4x8 {line}".split())
    except SystemExit as stop:
        return stop.code


def test_the_exit_status_follows_the_threshold(capsys):
    assert ttc("--random") == 0
    assert "passed" in capsys.readouterr().out
    assert ttc("--random --pcc 0.99999 -O 0 --target p150") == 1
    printed = capsys.readouterr().out
    assert "PCC 0.99" in printed
    assert "m.mlir:3:8: accuracy is lost in typecast" in printed
    assert "remedy: Drop the cast" in printed


def test_inputs_come_from_files():
    assert ttc("x.npy") == 1


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("", 1, "--random"),
        ("x.npy x.npy", 1, "takes 1 input"),
        ("--random --pcc 99", 2, "from -1 to 1"),
        ("--random --pcc nan", 2, "from -1 to 1"),
    ],
)
def test_bad_input(line, status, words, capsys):
    assert ttc(line) == status
    assert words in capsys.readouterr().err
