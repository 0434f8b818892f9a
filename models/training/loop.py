"""A run, from its first step or its latest checkpoint to its last step."""

import contextlib
import json
import math
import time
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from ttc.hardware.errors import InputError, TtcError
from ttc.models.training import resuming, sampling
from ttc.models.training.checkpoints import Checkpoints
from ttc.models.training.config import Config
from ttc.models.training.data import Dataset, load_dataset
from ttc.models.training.display import Display
from ttc.models.training.exporting import export_model
from ttc.models.training.folder import locked, refuse_strangers
from ttc.models.training.metrics import METRICS, Metrics, Row
from ttc.models.training.tracking import tracking
from ttc.models.training.trainer import Trainer


@dataclass(frozen=True)
class Launch:
    """What the command line decides, and the config does not."""

    platform: str = "tt"
    compiler_options: Mapping[str, Any] = field(default_factory=dict)
    restart: bool = False
    allow_changes: bool = False
    dry_run: bool = False


def train(config: Config, launch: Launch, display: Display) -> None:
    dataset = load_dataset(config)
    sampling.prompt_tokens(dataset)  # a bad prompt is refused now, and not after the last step
    trainer = Trainer(config, dataset, jax.devices(launch.platform), launch.compiler_options)
    if launch.dry_run:
        display.describe(trainer)
        return
    folder = Path(config.output or "runs").expanduser()
    lock = locked(folder) if _keeps_records() else contextlib.nullcontext()
    with lock, contextlib.closing(Checkpoints(folder / "checkpoints", config.checkpoint.keep)) as saved:
        if _keeps_records():
            refuse_strangers(folder, saved)
        step = None if launch.restart else saved.latest
        _require_one_run(step, dataset)
        if step is not None:
            if characters := resuming.other_characters(saved, step, dataset):
                dataset = load_dataset(config, characters)
                trainer = Trainer(config, dataset, jax.devices(launch.platform), launch.compiler_options)
            changes = resuming.changes_since(saved, step, dataset, trainer.frozen_digest, allowed=launch.allow_changes)
            _restore(trainer, saved, step)
            if step >= dataset.steps:
                display.say(f"{folder} is already at step {step}. Raise steps or epochs to go on, or give --restart.")
                _export(trainer, folder, display)  # in case the run was stopped just before that
                return
            display.say("\n  ".join([f"Resuming from step {step}.", *changes]))
        display.describe(trainer)
        if _keeps_records():
            _lead(trainer, saved, folder, display)
        else:
            _follow(trainer, saved)
        display.say(f"Metrics, the loss plot and checkpoints are in {folder}")
        _export(trainer, folder, display)


def _keeps_records() -> bool:
    return jax.process_index() == 0


def _require_one_run(step: int | None, dataset: Dataset) -> None:
    if jax.process_count() > 1:
        described = json.dumps([step, resuming.describe_run(dataset)], sort_keys=True)
        if len(set(multihost_utils.process_allgather(np.uint32(zlib.crc32(described.encode()))).flat)) > 1:
            raise InputError(
                "the hosts have different configs, texts or checkpoints",
                remedy="Give all the same command, and an output folder that they share.",
            )


def _lead(trainer: Trainer, saved: Checkpoints, folder: Path, display: Display) -> None:
    (folder / METRICS).touch()  # which marks the files beside it as a run's
    with tracking(trainer.config, folder, resumed=trainer.step > 0) as log:
        if not trainer.step:
            trainer.initialise()
            saved.remove_all()
        with contextlib.closing(Metrics(folder, trainer.step)) as metrics, display.progress(trainer):
            for row in _steps(trainer, saved, metrics):
                log(row)
                display.show(row)


def _follow(trainer: Trainer, saved: Checkpoints) -> None:
    if not trainer.step:
        trainer.initialise()
    for _ in _steps(trainer, saved, None):
        pass


def _export(trainer: Trainer, folder: Path, display: Display) -> None:
    snapshot = None if trainer.config.is_regression else trainer.snapshot()
    if snapshot and _keeps_records():
        display.say(export_model(trainer, snapshot, folder))


def _restore(trainer: Trainer, saved: Checkpoints, step: int) -> None:
    snapshot = saved.read(step)
    resuming.require_same_shapes(snapshot, trainer.shapes())
    trainer.restore(snapshot)


def _steps(trainer: Trainer, saved: Checkpoints, metrics: Metrics | None) -> Iterator[Row]:
    config, last = trainer.config, trainer.dataset.steps

    def is_due(every: int) -> bool:
        return trainer.step == last or (every > 0 and trainer.step % every == 0)

    def stop(cause: str) -> TtcError:
        if metrics:
            metrics.plot()
        remedy = f"Try a lower optimizer.lr, clip_norm or a warm-up. {_what_is_kept(saved, trainer.step)}"
        return TtcError(f"training stopped at step {trainer.step}: {cause}", remedy=remedy)

    while trainer.step < last:
        start = time.perf_counter()
        figures = trainer.advance()
        row: Row = {"step": trainer.step, **figures, "seconds": round(time.perf_counter() - start, 4)}
        if config.validation.fraction and is_due(config.validation.every):
            row["validation_loss"] = trainer.validation_loss()
        for name in ("loss", "gradient_norm", "validation_loss"):
            if not math.isfinite(row.get(name, 0)):
                raise stop(f"the {name.replace('_', ' ')} is non-finite ({row[name]})")
        snapshot = trainer.snapshot() if is_due(config.checkpoint.every) else None
        if snapshot and not snapshot.is_finite():
            raise stop("the update left non-finite parameters or moments")
        if config.sample and is_due(config.sample.every):
            row |= sampling.sample(trainer, config.sample)
        if metrics:
            metrics.add(row)
        if metrics and snapshot:
            metrics.sync()
            metrics.plot()
        if snapshot:
            saved.save(snapshot, resuming.describe_run(trainer.dataset) | {"frozen_digest": trainer.frozen_digest})
        yield row


def _what_is_kept(saved: Checkpoints, failed: int) -> str:
    if saved.latest is None:
        return "There is no checkpoint yet."
    kept = f"The last good checkpoint, {saved.folder / str(saved.latest)}, is kept: --allow-changes goes on from it."
    is_suspect = saved.latest == failed - 1
    return kept + (" This step began from it, so if it fails again, remove it to go further back." * is_suspect)
