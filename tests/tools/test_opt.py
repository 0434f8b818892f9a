"""What `ttc opt` prints beside the IR."""

import re

import pytest

from ttc.tools.main import main

SOURCE = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.negate %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}
"""


@pytest.fixture
def opt(tmp_path, capsys):
    def run(flags):
        (tmp_path / "m.mlir").write_text(SOURCE)
        assert main(["opt", str(tmp_path / "m.mlir"), *flags.split()]) == 0
        return capsys.readouterr()

    return run


def test_the_ir_after_each_pass_goes_to_standard_error(opt):
    passes = "--stablehlo-to-ttir --ttir-to-ttnn"
    printed = opt(f"{passes} --print-ir-after-all")
    _, first, ttir, second, ttnn = re.split(r"// -----// IR Dump After (\S+) //----- //\n", printed.err)
    assert (first, second) == ("stablehlo-to-ttir", "ttir-to-ttnn")
    assert "ttir.neg" in ttir
    assert ttnn == printed.out == opt(passes).out


def test_timing_lists_each_pass_of_the_level(opt):
    rows = [line.split() for line in opt("--pipeline -O 1 --timing").err.splitlines()[2:]]
    seconds = {name: float(spent) for spent, _, name in rows}
    assert {"parse", "stablehlo-to-ttir", "ttnn-cluster", "ttnn-verify"} <= set(seconds)
    assert "ttnn-place" not in seconds
    assert seconds.pop("total") == pytest.approx(sum(seconds.values()), abs=2e-3)
