"""Inputs by name, in `ttc run` and in a call."""

import numpy as np
import pytest

import ttc
from support.compare import assert_same, f32
from ttc.tools.main import main

A, B = np.float32([5, 7]), np.float32([1, 2])


@pytest.fixture(scope="module")
def program():
    return ttc.compile(lambda left, right: left - right, A, B)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, program):
    monkeypatch.chdir(tmp_path)
    program.save("m.ttnn")
    for name, array in {"a": A, "b": B, "lr=1": A}.items():
        np.save(f"{name}.npy", array)
    np.savez("named.npz", right=B, left=A)
    np.savez("others.npz", x=A, y=B)
    np.savez("misspelt.npz", right=B, lft=A)


@pytest.mark.parametrize(
    "words",
    [
        "right=b.npy left=a.npy",
        "right=b.npy a.npy",
        "named.npz",
        "others.npz",
        "lr=1.npy b.npy",
        "a.npy right=named.npz",
    ],
)
def test_files(words):
    assert main(f"run m.ttnn {words} -o out.npz".split()) == 0
    assert np.load("out.npz")["output_0"].tolist() == [4, 5]


@pytest.mark.parametrize(
    ("words", "error"),
    [
        ("lft=a.npy right=b.npy", "Did you mean 'left'"),
        ("misspelt.npz", "Did you mean 'left'"),
        ("right=b.npy", "also needs input 0 'left' (float32[2])"),
        ("a.npy left=a.npy", "'left' is given twice"),
        ("named.npz left=a.npy", "'left' is given twice"),
        ("left=others.npz", "holds no array 'left'"),
        ("left=absent.npy", "cannot read absent.npy"),
    ],
)
def test_bad_names(words, error, capsys):
    assert main(f"run m.ttnn {words}".split()) == 1
    assert error in capsys.readouterr().err


def test_keywords():
    loaded = ttc.load("m.ttnn")
    assert loaded(right=B, left=A).tolist() == loaded(A, right=B).tolist() == [4, 5]
    with pytest.raises(ttc.TtcError, match="no input 'self'"):
        loaded(A, self=B)


def test_a_large_constant_of_a_function_is_no_input():
    weights = f32(64, 64)
    program = ttc.compile(lambda x: x + weights, weights)
    assert len(program.report()["inputs"]) == 1
    assert_same(program(weights), 2 * weights, 0)
