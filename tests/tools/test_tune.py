"""`ttc tune`."""

from pathlib import Path

import jax
import numpy as np
import pytest

import ttc
from support.compare import bf16, f32
from ttc.tools.main import main

X = bf16(32, 256)
WEIGHTS = [bf16(256, 256, seed=seed) / 16 for seed in range(6)]
GAINS = 0.02, 1, 0.02, 0.02, 1, 0.02


def branches(x, weights):
    """Alike in all but how much of each reaches the result."""
    return sum((x @ weight) * gain for weight, gain in zip(weights, GAINS))


def pcc(got, want):
    return np.corrcoef(np.float64(got).ravel(), np.float64(want).ravel())[0, 1]


def test_it_finds_the_layers_that_matter():
    tuning = ttc.tune(branches, X, WEIGHTS, min_pcc=0.999)
    assert [chosen for _, chosen in tuning.rules] == ["bfloat8_b" if gain == 1 else "bfloat4_b" for gain in GAINS]
    got = ttc.compile(branches, X, WEIGHTS, weight_formats=tuning.weight_formats)(X, WEIGHTS)
    assert pcc(got, branches(np.float64(X), np.float64(WEIGHTS))) == pytest.approx(tuning.pcc, abs=1e-5)
    assert tuning.pcc >= 0.999


def test_it_keeps_exact_what_eight_bits_would_spoil_and_what_is_pinned():
    tuning = ttc.tune(branches, X, WEIGHTS, min_pcc=0.99998, weight_formats="weights.0=exact", runs=9)
    formats = dict(tuning.rules)
    assert tuning.pcc >= 0.99998 and tuning.runs <= 9
    assert formats["weights.0"] == formats["weights.1"] == "exact" != formats["weights.2"]


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inputs = {"x": f32(32, 256), "w": f32(256, 256)}
    Path("m.mlir").write_text(jax.jit(lambda x, w: x @ w).lower(*inputs.values()).as_text())
    np.savez("x.npz", **inputs)
    return lambda line: main(line.split())


def test_its_file_compiles(command):
    assert command("tune m.mlir x.npz --min-pcc 0.999 -o formats.txt") == 0
    assert command("compile m.mlir --option weight_formats=formats.txt -o m.ttnn") == 0
    assert list(ttc.load("m.ttnn").report()["weights"].values()) == ["bfloat8_b"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--min-pcc 0.999999999", "even with exact weights"),
        ("--min-pcc 1", "between 0 and 1"),
        ("--runs 2", "at least 3 runs"),
        ("-O0", "no weights to tune"),
        ("-o x.npz", "x.npz"),
    ],
)
def test_refusals(command, flags, words, capsys):
    assert command(f"tune m.mlir x.npz {flags}") == 1 and words in capsys.readouterr().err
