"""`ttc run --repeat` and `ttc profile --device ttnn`. With no card, only what is done and reported is judged."""

import csv
import importlib.util
import re
import subprocess
import sys

import jax
import numpy as np
import pytest

from support.profiled import TRIPS, W, X, convolved, looped, save
from support.ttnn_ops import EVERY_CALL
from ttc.hardware.errors import InputError
from ttc.hardware.targets import TARGETS, WORMHOLE
from ttc.runtime import binary
from ttc.runtime.buffer import Buffer
from ttc.runtime.devices import device_for
from ttc.runtime.devices.ttnn.mock import script_environment
from ttc.runtime.devices.ttnn.mock_process import without_ttnn_settings
from ttc.runtime.executor import Executable
from ttc.tools.main import main
from ttc.tools.measured.calls import call_of, call_text
from ttc.tools.measured.table import Row
from ttc.tools.timing import WARM_UP_CALLS, rate_text

STATE = np.zeros((32, 32), np.float32)


@pytest.fixture
def counter(tmp_path):
    (tmp_path / "m.mlir").write_text(jax.jit(lambda state: state + 1, donate_argnums=0).lower(STATE).as_text())
    assert main(["compile", str(tmp_path / "m.mlir"), "-o", str(tmp_path / "m.ttnn")]) == 0
    return tmp_path / "m.ttnn"


def test_repeat_saves_the_first_results_and_says_that_the_simulator_is_no_card(counter, tmp_path, capsys):
    np.save(tmp_path / "in.npy", STATE)
    files = str(counter), str(tmp_path / "in.npy"), "-o", str(tmp_path / "out.npz")
    assert main(["run", *files, "--repeat", "4", "--device", "sim"]) == 0
    text = capsys.readouterr().out
    assert re.search(r"[\d,.]+ calls a second: .* over 4 after warm-up", text) and "not of a card" in text
    assert (np.load(tmp_path / "out.npz")["output_0"] == 1).all()


def test_results_take_the_place_of_donated_inputs(counter):
    seen = []

    class Watched(Executable):
        def __call__(self, inputs, donate=()):
            seen.append(inputs[0].numpy()[0, 0])
            return super().__call__(inputs, donate)

    program = binary.load(counter)
    rate_text(Watched(program, device_for(program, "sim")), [Buffer.from_host(STATE)], 2)
    assert seen == list(range(WARM_UP_CALLS + 2))


def test_inputs_without_a_device_are_refused(counter, capsys):
    assert main(["profile", str(counter), "--random"]) != 0
    assert "--device ttnn" in capsys.readouterr().err


def row_of(op, text):
    return Row("rows.csv:2", 1, {"op": op.name, "call": text})


def test_every_call_is_read_back_from_its_cell():
    for op in (op for op in EVERY_CALL if op.name != "ttnn.conv2d"):  # that one is not placed as its rule asks
        assert call_text(call_of(row_of(op, call_text(op)), WORMHOLE)) == call_text(op)


@pytest.mark.parametrize(("old", "new"), [("}", ""), ("bfloat16", "text"), ("[[", "["), ("operands", "other")])
def test_a_damaged_cell_is_refused(old, new):
    op = next(op for op in EVERY_CALL if op.name == "ttnn.matmul")
    with pytest.raises(InputError, match="cannot read call"):
        call_of(row_of(op, call_text(op).replace(old, new)), WORMHOLE)


@pytest.mark.skipif(not importlib.util.find_spec("ttnn"), reason="needs ttnn in this interpreter")
def test_costs_reads_what_profile_measures(tmp_path, capsys):
    def both(x, w, image, filters):
        return looped(x, w), convolved(image, filters)

    image, filters = (jax.ShapeDtypeStruct(shape, "bfloat16") for shape in ((1, 8, 8, 32), (3, 3, 32, 32)))
    path = save(tmp_path / "m.ttnn", both, X, W, image, filters, target="n150")
    code = "import sys; from ttc.tools.main import main; sys.exit(main(sys.argv[1:]))"
    command = [sys.executable, "-c", code, "profile", path, "--device", "ttnn", "-o", tmp_path]
    environment = without_ttnn_settings() | script_environment(TARGETS["n150"])
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert "measured on a mock cluster" in done.stdout, done.stderr

    assert main(["costs", str(tmp_path / "measured.csv"), "-o", str(tmp_path / "again.csv")]) == 0
    written, again = (list(csv.DictReader((tmp_path / name).open())) for name in ("measured.csv", "again.csv"))
    assert written == again and all(int(row["device_ns"]) > 0 for row in written)
    assert {("ttnn.matmul", str(TRIPS)), ("ttnn.conv2d", "1")} <= {(row["op"], row["runs"]) for row in written}
    assert f"Estimated {len(written)} of {len(written)} rows" in capsys.readouterr().out
