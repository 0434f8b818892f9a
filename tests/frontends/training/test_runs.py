"""Whole runs of `ttc train`."""

import json
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest

pytest.importorskip("flax")
pytest.importorskip("optax")
pytest.importorskip("orbax.checkpoint")
pytest.importorskip("pydantic")
pytest.importorskip("safetensors")
pytest.importorskip("matplotlib")
pytest.importorskip("rich")

from ttc.frontends.training import loop
from ttc.frontends.training.checkpoints import Checkpoints
from ttc.frontends.training.data import load_dataset
from ttc.frontends.training.metrics import read_rows
from ttc.frontends.training.trainer import Trainer
from ttc.tools.main import main

GPT_RUN = ["steps=12", "checkpoint={every: 4, keep: 3}", "validation.every=0", "clip_norm=1", "sample.prompt=[red]"]
GPT_RUN += ["schedule={kind: warmup_linear, warmup_steps: 2}"]
SHORT = ["steps=4", "sample=null", "validation.fraction=0", "checkpoint.every=0"]


def train(*arguments):
    return main(["train", *map(str, arguments)])


def rows(folder):
    """Without the times, which differ from run to run."""
    lines = (folder / "metrics.jsonl").read_text().splitlines()
    return [{key: value for key, value in json.loads(line).items() if key != "seconds"} for line in lines]


def trainer(config, platform="tt"):
    return Trainer(config, load_dataset(config), jax.devices(platform))


@pytest.fixture(scope="module")
def gpt_run(tiny_gpt, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    assert train(*tiny_gpt, *GPT_RUN, "-o", folder) == 0
    return folder


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """A run of four steps, as the first release saved it."""
    monkeypatch.setattr(loop.Metrics, "plot", lambda self: None)
    return shutil.copytree(Path(__file__).with_name("version_1"), tmp_path / "run")


def test_the_regression_learns_its_function(regression, tmp_path, capsys):
    assert train(*regression, "-o", tmp_path, "checkpoint.every=0") == 0
    assert rows(tmp_path)[-1]["predictions"] == [pytest.approx(1, abs=0.02)]
    assert "Prediction at [1, 1]: " in capsys.readouterr().out
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")


def test_nanogpt_learns_and_follows_the_cpu(gpt_run, tiny_gpt, configure):
    ours, cpu = rows(gpt_run), trainer(configure(*tiny_gpt, *GPT_RUN), "cpu")
    cpu.initialise()
    for row in ours:
        figures = cpu.advance()
        assert figures == pytest.approx({key: row[key] for key in figures}, 0.01)
    assert ours[-1]["loss"] < 0.75 * ours[0]["loss"]
    assert [row["step"] for row in ours if "validation_loss" in row] == [12]
    assert ours[-1]["sample"].startswith("[red]") and len(ours[-1]["sample"]) == 25


def test_a_killed_run_resumes_to_the_same_losses(gpt_run, tiny_gpt, tmp_path, capsys):
    """It has reached step 4 already, and is killed while it writes the next checkpoint, or just after."""
    shutil.copytree(gpt_run, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("8", "12"))
    arguments = [*tiny_gpt, *GPT_RUN, "-o", str(tmp_path)]
    command = [sys.executable, "-c", "from ttc.tools.main import main; main()", "train", *arguments]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(tmp_path.glob("checkpoints/8*")):
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL and len(list(read_rows(tmp_path / "metrics.jsonl"))) in range(8, 12)
    with (tmp_path / "metrics.jsonl").open("a") as metrics:
        metrics.write('{"step": 9, "lo')
    assert train(*arguments) == 0
    assert "Resuming from step" in capsys.readouterr().out
    assert rows(tmp_path) == rows(gpt_run)


def test_a_checkpoint_of_version_1_resumes(stored, regression, capsys):
    same = [*regression, *SHORT, "optimizer.momentum=0.5"]
    assert train(*same, "-o", stored) == 0
    assert "already at step 4" in capsys.readouterr().out
    assert train(*same, "-o", stored, "steps=6") == 0
    resumed = [row["loss"] for row in rows(stored)]
    assert train(*same, "-o", stored, "steps=6", "--restart") == 0
    assert resumed == pytest.approx([row["loss"] for row in rows(stored)], 0.01)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (["optimizer.lr=0.2"], "optimizer.lr was 0.1 and is now 0.2"),
        (["data.coefficients=[1,2,3]", "--allow-changes"], "has (2, 1) for parameters.kernel"),
        (["optimizer.momentum=0", "--allow-changes"], "another model or optimiser"),
    ],
)
def test_a_changed_config_does_not_resume(stored, regression, capsys, changes, message):
    before = rows(stored)
    assert train(*regression, *SHORT, "optimizer.momentum=0.5", "steps=6", "-o", stored, *changes) == 1
    assert message in capsys.readouterr().err
    assert rows(stored) == before


@pytest.mark.parametrize(
    ("pattern", "content", "message"),
    [("run/metadata", '{"format_version": 2}', "format version 2"), ("state/**/manifest.ocdbt", "", "is damaged")],
)
def test_a_checkpoint_that_cannot_be_read(stored, regression, capsys, pattern, content, message):
    for path in (stored / "checkpoints" / "4").glob(pattern):
        path.write_text(content)
    assert train(*regression, *SHORT, "optimizer.momentum=0.5", "steps=6", "-o", stored) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(("changes", "last_good"), [(["optimizer.lr=1e30"], 4), (["optimizer.lr=1e4"], 8)])
def test_a_non_finite_loss_keeps_the_last_good_checkpoint(stored, regression, capsys, changes, last_good):
    arguments = [*regression, *SHORT, "optimizer.momentum=0.5", "steps=20", "checkpoint={every: 4, keep: 1}"]
    assert train(*arguments, *changes, "-o", stored, "--allow-changes") == 1
    assert "non-finite" in capsys.readouterr().err
    checkpoints = Checkpoints(stored / "checkpoints", 1)
    assert [path.name for path in checkpoints.folder.iterdir()] == [str(last_good)]
    assert checkpoints.read(last_good).is_finite()
    assert np.isfinite([row["loss"] for row in rows(stored)]).all()


def test_non_finite_parameters_are_not_saved(stored, regression, capsys):
    arguments = [*regression, *SHORT, "optimizer.momentum=0.5", "steps=5", "optimizer.lr=3e38", "data.intercept=1e3"]
    assert train(*arguments, "-o", stored, "--allow-changes") == 1
    assert "non-finite parameters" in capsys.readouterr().err
    assert [path.name for path in (stored / "checkpoints").iterdir()] == ["4"]


def test_two_runs_cannot_share_a_folder(regression, tmp_path, capsys):
    with loop._locked(tmp_path):
        assert train(*regression, "-o", tmp_path) == 1
    assert "another run is using" in capsys.readouterr().err


def test_a_step_that_does_not_fit_is_refused_from_shapes(regression, tmp_path, capsys):
    assert train(*regression, "batch=1e6", "accumulation=500", "-o", tmp_path, "-O1") == 1
    pattern = r"(?s)fit in DRAM.*float32\[500, 1000000, .*In the config, try a smaller batch"
    assert re.search(pattern, capsys.readouterr().err)


def test_gradient_checkpointing_lowers_the_reported_peak(tiny_gpt, capsys):
    sizes, peaks = (
        ["model.layers=2", "model.dropout=0", "optimizer.kind=sgd", "batch=64", "data.sequence=512", "accumulation=1"],
        [],
    )
    for switch in ("false", "true"):
        assert train(*tiny_gpt, *sizes, f"gradient_checkpointing={switch}", "--dry-run", "-O1") == 0
        peaks.append(float(capsys.readouterr().out.split("Peak DRAM a chip: ")[1].split()[0].replace(",", "")))
    assert peaks[1] < 0.8 * peaks[0]


def test_weights_and_biases_offline(stored, regression, monkeypatch):
    wandb = pytest.importorskip("wandb")
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(stored / "home"))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_X_DISABLE_STATS", "true")
    monkeypatch.setenv("WANDB_X_DISABLE_MACHINE_INFO", "true")
    assert train(*regression, *SHORT, "optimizer.momentum=0.5", "steps=6", "wandb.project=tiles", "-o", stored) == 0
    wandb.teardown()
    (log,) = stored.glob(f"wandb/offline-run-*/run-{(stored / 'wandb-id.txt').read_text()}.wandb")
    assert all(repr(row["loss"]).encode() in log.read_bytes() for row in rows(stored)[4:])
