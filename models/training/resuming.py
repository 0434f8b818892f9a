"""Whether a checkpoint belongs to the run that is asked for."""

from collections.abc import Mapping
from typing import Any

import jax

from ttc.hardware.errors import InputError
from ttc.models.training.checkpoints import Checkpoints, Snapshot
from ttc.models.training.config import Config
from ttc.models.training.data import Dataset, TextData

# These say how long to go on, where, and what to record. The text is known by its digest and not by its name.
_FREE = {"steps", "epochs", "output", "mesh", "gradient_checkpointing", "checkpoint", "sample", "wandb", "version"}
_FREE |= {"validation.every", "validation.batches", "data.path", "data.tokenizer"}
_START_ANEW = "Give --restart to start anew here, or --output for another folder"


def describe_run(dataset: Dataset) -> dict[str, Any]:
    vocabulary = dataset.vocabulary.describe() if isinstance(dataset, TextData) else {}
    config = dataset.config
    return {"config": config.model_dump() | {"loss": config.loss_name}, "data_digest": dataset.digest, **vocabulary}


def other_characters(checkpoints: Checkpoints, step: int, dataset: Dataset) -> str:
    """The checkpoint's characters, if the text alone would number them differently."""
    saved, now = (run.get("characters", "") for run in (checkpoints.read_run(step), describe_run(dataset)))
    return saved if now and now != saved else ""


def changes_since(
    checkpoints: Checkpoints, step: int, dataset: Dataset, frozen_digest: str | None, *, allowed: bool
) -> list[str]:
    """What would make the run go on differently. Unless `allowed`, any such change is an error."""
    saved, now = checkpoints.read_run(step), describe_run(dataset)
    # A key that a later release adds is missing from older checkpoints, and had its default then.
    old, new = _flat(Config.model_construct().model_dump()) | _flat(saved["config"]), _flat(now["config"])
    changes = [
        f"{key} was {old.get(key)!r} and is now {value!r}"
        for key, value in new.items()
        if value != old.get(key) and key not in _FREE and key.partition(".")[0] not in _FREE
    ]
    if saved["data_digest"] != now["data_digest"]:
        changes.append("the text or its tokenizer is another")
        if isinstance(dataset, TextData) and saved["data_digest"] and not dataset.vocabulary.continues(saved):
            raise InputError(
                f"the checkpoint {checkpoints.folder / str(step)} is of another run: its tokenizer numbers tokens "
                "differently, so its weights would stand for other tokens",
                remedy=f"{_START_ANEW}.",
            )
    if saved.get("frozen_digest") != frozen_digest and not changes:
        changes.append("the pretrained weights are others")
    if changes and not allowed:
        raise InputError(
            f"the checkpoint {checkpoints.folder / str(step)} is of another run: {'; '.join(changes)}",
            remedy=f"{_START_ANEW}, or --allow-changes to go on from it.",
        )
    return changes


def require_same_shapes(saved: Snapshot, wanted: Snapshot) -> None:
    found, expected = (_flat(jax.tree.map(lambda array: array.shape, one.arrays)) for one in (saved, wanted))
    for name in [*expected, *found]:
        if found.get(name) != expected.get(name):
            raise InputError(
                f"the checkpoint is of another model or optimiser: it has {found.get(name, 'nothing')} for {name}, "
                f"and the config needs {expected.get(name, 'nothing')}",
                remedy=f"{_START_ANEW}.",
            )


def _flat(sections: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in sections.items():
        flat |= {f"{name}.{key}": inner for key, inner in value.items()} if isinstance(value, dict) else {name: value}
    return flat
