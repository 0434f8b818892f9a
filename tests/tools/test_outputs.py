"""No command loses a file, and what goes wrong with one is said in a line."""

import io
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import ttc
from ttc.tools.main import main

SOURCE = """func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %0 = stablehlo.abs %x : tensor<64xf32> loc("größe.py":1:1)
  return %0 : tensor<64xf32>
}"""
X = np.arange(-32, 32, dtype=np.float32)


@pytest.fixture(scope="module")
def program():
    return ttc.compile(SOURCE)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, program):
    monkeypatch.chdir(tmp_path)
    Path("m.mlir").write_text(SOURCE, encoding="utf-8")
    Path("rows.csv").write_text("op,arch,input_shapes,dtypes,memory\nunknown,blackhole,32x32,bfloat16,dram\n")
    program.save("m.ttnn")
    np.save("x.npy", X)
    np.savez_compressed("x.npz", X)


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize(
    ("line", "read"),
    [
        ("compile m.mlir -o ops.csv", "m.mlir"),
        ("compile - --emit ttir -o ops.csv", "m.mlir"),
        ("run m.ttnn x.npy -o ops.csv", "m.ttnn"),
        ("run m.ttnn x.npz -o ops.csv", "x.npz"),
        ("run m.ttnn x=x.npy -o ops.csv", "x.npy"),
        ("explore m.ttnn -o ops.csv", "m.ttnn"),
        ("profile m.ttnn -o .", "m.ttnn"),
        ("costs rows.csv -o ops.csv", "rows.csv"),
    ],
)
def test_no_command_replaces_what_it_reads(line, read, link, capsys, monkeypatch):
    link(read, "ops.csv")
    before = files()
    with open(read) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert main(line.split()) == 1
    assert "would overwrite" in capsys.readouterr().err and files() == before


@pytest.mark.parametrize("line", ["compile m.onnx -o w", "compile m.onnx -o unused", "explore m.onnx -o w"])
def test_external_weights_are_not_replaced(line, capsys):
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model('<opset_import: ["": 20]> g (float[64] x) => (float[64] y) { y = Add(x, w) }')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(X, name) for name in ("w", "unused"))
    onnx.save(model, "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0)
    before = files()
    assert main(line.split()) == 1 and "would overwrite" in capsys.readouterr().err and files() == before


@pytest.mark.parametrize("mode", [0o600, 0o775])
def test_a_replaced_file_keeps_its_mode(mode):
    os.chmod("x.npz", mode)
    assert main(["run", "m.ttnn", "x.npy", "-o", "x.npz"]) == 0
    assert os.stat("x.npz").st_mode & 0o777 == mode and "output_0" in np.load("x.npz")


def test_a_dash_is_standard_output(capsysbinary):
    def output_of(line):
        assert main([*line.split(), "-o", "-"]) == 0
        return capsysbinary.readouterr().out

    Path("new.ttnn").write_bytes(output_of("compile m.mlir"))
    assert np.load(io.BytesIO(output_of("run new.ttnn x.npy")))["output_0"].tolist() == np.abs(X).tolist()
    assert output_of("costs rows.csv").endswith(b"predicted_ns\r\nunknown,blackhole,32x32,bfloat16,dram,\r\n")
    assert b"ttnn.abs" in output_of("explore m.ttnn") and b"abs" in output_of("profile m.ttnn")
    assert not os.path.lexists("-")


@pytest.mark.parametrize("line", ["profile m.ttnn", "compile m.mlir --emit python", "inspect m.ttnn"])
def test_an_ascii_terminal(line, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "ascii"))
    assert main(line.split()) == 0 and b"abs" in written.getvalue()


def test_a_name_that_the_locale_cannot_decode():
    os.rename("m.mlir", name := os.fsdecode(b"\xf6.mlir"))
    assert main(["compile", name, "-o", "new.ttnn"]) == 0


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["x.npy", "x.npz"])
def test_a_damaged_input_is_one_error_or_does_no_harm(name, capsys):
    data = Path(name).read_bytes()
    for position in range(0, 128 if name == "x.npy" else len(data), 7):
        Path(name).write_bytes(data[:position] + bytes([data[position] ^ 0x26]) + data[position + 1 :])
        if main(["run", "m.ttnn", name, "-o", "out.npz"]) == 0:
            assert np.load("out.npz")["output_0"].tolist() == np.abs(X).tolist()
        assert len(capsys.readouterr().err.splitlines()) <= 2
