import re

import pytest

pytest.importorskip("pydantic")
pytest.importorskip("yaml")

from support.places import CHECKOUT
from ttc.hardware.errors import InputError
from ttc.models.training.config_file import known_keys, read_config

GOOD = "steps: 5\ndata:\n  path: a.txt\noptimizer:\n  lr: 3e-4\n"
LINEAR = "steps: 5\nmodel: {kind: linear}\ndata: {coefficients: [2, -1]}\n"


@pytest.fixture
def read(tmp_path):
    def read(text, *overrides):
        (tmp_path / "c.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_config(tmp_path / "c.yaml", overrides)

    return read


@pytest.mark.parametrize(
    "text",
    [
        GOOD.replace("\n", "\r\n").encode("utf-8-sig"),
        GOOD.encode("utf-16"),
        GOOD.replace("3e-4", "0.0003").replace("5", "5e0"),
        GOOD.replace("3e-4", ".3E-3") + "mesh:\n",
        '{"steps": 5, "data": {"path": "a.txt"}, "optimizer": {"lr": 3e-4}}',
    ],
)
def test_spellings_of_one_config(read, text):
    assert read(text).model_dump() == read(GOOD).model_dump()
    assert read(text).optimizer.lr == 0.0003


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GOOD + "bacth: 2", r"c.yaml:6:1: error: unknown key 'bacth'\n  Did you mean 'batch'\?"),
        (GOOD + "  wieght_decay: 2", r":6:3: .*\n  Did you mean 'optimizer.weight_decay'"),
        (GOOD + "learning_rate: 2", r"Did you mean 'optimizer.lr'"),
        (GOOD + "model.width: 2", r"Write it as 'width' in the section 'model'"),
        (GOOD.replace("steps", "step"), r"Did you mean 'steps'"),
        (GOOD + "batch: four", r":6:1: error: 'batch' cannot be 'four'\n  It should be an integer"),
        (GOOD + "batch: true", r"'batch' cannot be True"),
        (GOOD + "batch: 2.5", r"'batch' cannot be 2.5"),
        (GOOD + "batch: 0", r"'batch' cannot be 0\n.* 1"),
        (GOOD + "batch:", r"'batch' cannot be empty"),
        (GOOD.replace("3e-4", ".nan"), r"'optimizer.lr' cannot be nan"),
        (GOOD + "model: {dropout: 1}", r"'model.dropout' cannot be 1"),
        (GOOD + "model: gpt", r"'model' is a section"),
        (GOOD + "  kind: adam", r"Did you mean 'adamw'"),
        (GOOD + "  momentum: 0.9", r":6:3: error: 'optimizer.momentum' does not apply to the kind 'adamw'"),
        (GOOD + "  kind: sgd\n  nesterov: true", r"'optimizer.nesterov' needs momentum"),
        (GOOD + "  lr: 1", r":6:3: error: 'optimizer.lr' is given twice"),
        (GOOD + "epochs: 1", r"both say when to stop"),
        (GOOD + "version: 2\nnew_key: 1", r"has version 2"),
        (GOOD + "wandb: {name: a}", r"'wandb.project' is missing"),
        (GOOD + "seed: !!python/object/apply:os.getpid []", r":6:7: error: not YAML"),
        (GOOD + "\tbatch: 1", r":6:1: error: not YAML"),
        ("steps: 1", r"'data.path' is missing"),
        (LINEAR.replace("-1", "x"), r"'data.coefficients\[1\]' cannot be 'x'"),
        (LINEAR + "loss: nll", r"'loss' is nll"),
        (LINEAR + "sample: {inputs: [[1]]}", r"Give 2 numbers"),
        ("", r"lines of `key: value`"),
        (b"\x80\x00", r"not YAML"),
    ],
)
def test_a_fault_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_overrides(read):
    config = read(GOOD + "clip_norm: 1", "epochs=2", "optimizer.lr=1e-2", "sample.prompt=ROMEO:", "clip_norm=null")
    assert (config.steps, config.epochs, config.optimizer.lr) == (None, 2, 0.01)
    assert (config.sample.prompt, config.clip_norm) == ("ROMEO:", None)
    with pytest.raises(InputError, match="command line: error: unknown key 'mesh.tenor'\n  Did you mean 'mesh.tensor'"):
        read(GOOD, "mesh.tenor=2")
    with pytest.raises(InputError, match="not KEY=VALUE"):
        read(GOOD, "steps")


def test_a_text_is_found_beside_the_config(read, tmp_path):
    (tmp_path / "a.txt").touch()
    assert read(GOOD).data.path == str(tmp_path / "a.txt")


def test_the_manual_has_every_key():
    page = (CHECKOUT / "docs" / "training.md").read_text(encoding="utf-8")
    leaves = [key for key in known_keys() if not any(other.startswith(f"{key}.") for other in known_keys())]
    assert [key for key in leaves if not re.search(f"`{re.escape(key)}`", page)] == []
