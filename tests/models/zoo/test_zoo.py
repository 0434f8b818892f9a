"""`ttc zoo`: its processes and history with a stand-in for the worker, and the real one on an ONNX model."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

from support.compare import f32
from support.real_ttnn import HAS_TTNN
from ttc.models.zoo import processes
from ttc.models.zoo.measuring import compare
from ttc.tools.main import main

pytest.importorskip("rich")

# It gives the figures that figures.json holds, unless its model's name says otherwise.
STAND_IN = """
import json, os, sys, time
model = json.loads(sys.argv[1])["model"]
done = {"status": "ok", "pcc": 0.999, "ops": 10, "host_ops": 0, "compile_seconds": 1, "estimated_us": 100}
figures = {"stage": "compiling"} if model in ("crash", "hang") else done | json.load(open("figures.json"))
open(sys.argv[2] + ".new", "w").write(json.dumps({"model": model, **figures}))
os.replace(sys.argv[2] + ".new", sys.argv[2])
os.kill(os.getpid(), 9) if model == "crash" else time.sleep(600 * (model == "hang"))
"""
HISTORY = Path("zoo-history.jsonl")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def zoo(monkeypatch, capsys):
    monkeypatch.setattr(processes, "WORKER", (sys.executable, "-S", "-c", STAND_IN))
    monkeypatch.setattr(processes, "POLL_SECONDS", 0.01)

    def run(words, **figures):
        Path("figures.json").write_text(json.dumps(figures))
        return main(["zoo", *words.split()]), "".join(capsys.readouterr())

    return run


def runs():
    return [json.loads(line) for line in HISTORY.read_text().splitlines()]


def test_it_goes_on_after_a_crash(zoo):
    status, shown = zoo("crash [red]good")
    assert status == 1 and [run["status"] for run in runs()] == ["crashed", "ok"]
    assert "signal 9" in shown and "while compiling" in shown and "| [red]good | ok      | 0.9990 |  10 |" in shown


def test_it_goes_on_after_a_hang(zoo):
    assert zoo("hang hang/2 --timeout 0.001")[0] == 1
    assert runs()[0]["status"] == "timeout" and len(runs()) == 2


@pytest.mark.parametrize(
    ("figures", "words"),
    [
        ({"pcc": 0.995}, "PCC 0.9990 -> 0.9950"),
        ({"ops": 11}, "ops 10 -> 11"),
        ({"host_ops": 1}, "host_ops 0 -> 1"),
        ({"estimated_us": 103}, "estimated_us 100 -> 103"),
        ({"compile_seconds": 9}, "compile_seconds 1 -> 9"),
        ({"status": "failed", "pcc": None}, "was ok, now failed"),
    ],
)
def test_a_regression_is_flagged(zoo, figures, words):
    assert zoo("m")[0] == 0
    status, shown = zoo("m", **figures)
    assert status == 1 and "REGRESSED" in shown and words in shown and runs()[-1]["regressions"] == [words]


def test_noise_gains_and_other_setups_are_no_regression(zoo):
    assert zoo("m")[0] == zoo("m", pcc=0.9985, ops=9, compile_seconds=4, estimated_us=101)[0] == 0
    assert zoo("m --length 64", ops=50)[0] == zoo("m --target p150", ops=50)[0] == zoo("n", ops=50)[0] == 0


def test_other_options_are_compared_and_named(zoo):
    zoo("m")
    assert "ops 10 -> 50 (then with optimization_level=2)" in zoo("m -O0", ops=50)[1]
    assert zoo("m -O0", ops=50)[0] == zoo("m")[0] == 0


def test_the_history_survives_torn_lines_and_those_of_later_releases(zoo, caplog):
    zoo("m")
    first = HISTORY.read_text()
    HISTORY.write_text("\ufeff" + first + '[1]\n{"version": 2}\n' + first[:50], encoding="utf-8", newline="\r\n")
    assert "ops 10 -> 11" in zoo("m", ops=11)[1]
    assert (
        ":3: warning: this line is of a later ttc" in caplog.text and ":4: warning: this line is damaged" in caplog.text
    )
    assert json.loads(HISTORY.read_text().splitlines()[-1])["ops"] == 11


@pytest.mark.parametrize(
    ("words", "error"),
    [("m --history figures.json", "no history"), ("m --history .", "cannot use ."), ("random:fi", "'random:phi'")],
)
def test_bad_arguments_are_named_before_any_model_runs(zoo, words, error):
    status, shown = zoo(words)
    assert status == 1 and error in shown and "[1/1]" not in shown


def test_without_the_extra_the_error_names_the_command(zoo, monkeypatch):
    monkeypatch.setitem(sys.modules, "rich", None)
    monkeypatch.delitem(sys.modules, "ttc.models.zoo.display", raising=False)
    assert 'pip install ".[zoo]"' in zoo("m")[1]


def test_the_pcc_is_that_of_the_worst_result_and_no_nan_passes():
    x, noise = f32(100), f32(100, seed=1)
    assert compare([x, 2 * x], [x, x]) == pytest.approx((1, 1))
    assert compare([100 * x, noise], [100 * x, x])[0] < 0.3
    assert compare([np.where(x > 1, np.nan, x)], [x])[0] == compare([0 * x], [x])[0] == 0


def test_a_folder_with_an_onnx_model(capsys):
    from support.onnx_models import onnx, parsed

    Path("m/onnx").mkdir(parents=True)
    text = "g (int64[batch, sequence] ids) => (float[batch, sequence, 32] y) { x = Gather(table, ids)  y = Tanh(x) }"
    onnx.save(parsed(text, table=f32(7, 32)), "m/onnx/model.onnx")
    assert main(["zoo", "./absent", "m", "--json", "--length", "5"]) == 1
    absent, run = json.loads(capsys.readouterr().out)
    assert absent["status"] == "failed" and "no file or folder" in absent["error"]
    assert (run["status"], run["inputs"], run["host_ops"]) == ("ok", "ids 1x5", 0) and 0.999 < run["pcc"] < 1
    assert run["mock"] == ("accepted" if HAS_TTNN else None)
