from pathlib import Path

import jax
import numpy as np
import pytest

from support.places import CHECKOUT

EXAMPLES = CHECKOUT / "examples"
TINY = ["model.layers=1", "model.heads=2", "model.width=32", "data.sequence=16", "batch=2", "accumulation=2"]


@pytest.fixture(scope="module", autouse=True)
def quick_xla():
    """Programs for the CPU take far longer to optimise than to run."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(scope="session")
def text(tmp_path_factory):
    words = np.random.default_rng(0).choice(["tile ", "core ", "mesh ", "größe ", "[red]bank\n"], 2000)
    path = tmp_path_factory.mktemp("text") / "words.txt"
    path.write_text("".join(words), encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def tiny_gpt(text):
    """The arguments of `ttc train` for a small form of the shipped NanoGPT."""
    small = ["optimizer.lr=1e-2", "validation.batches=2", "sample.tokens=20"]
    return [str(EXAMPLES / "nanogpt.yaml"), f"data.path={text}", *TINY, *small]


@pytest.fixture(scope="session")
def regression():
    return [str(EXAMPLES / "linear_regression.yaml")]


@pytest.fixture(scope="session")
def configure():
    from ttc.models.training.config_file import read_config

    return lambda path, *overrides: read_config(Path(path), overrides)
