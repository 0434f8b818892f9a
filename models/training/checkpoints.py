"""Orbax checkpoints of whole arrays by name, which any device and any mesh can resume."""

import contextlib
import ctypes
import hashlib
import json
import logging
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from ttc.hardware.errors import InputError
from ttc.models.nn.parameters import Parameters

FORMAT_VERSION = 1
_STEP = re.compile(r"[1-9][0-9]*")
_UNFINISHED = ".orbax-checkpoint-tmp"  # after the name of a folder that is being written, or removed
_OS_ERROR = re.compile(r"os_error_code='(\d+)'")  # in TensorStore's long messages
_PARTS = {"run", "state", "_CHECKPOINT_METADATA", "commit_success.txt"}


@dataclass(frozen=True)
class Snapshot:
    step: int
    parameters: Parameters
    moments: dict[str, Parameters]

    @property
    def arrays(self) -> dict[str, Parameters]:
        return {"parameters": self.parameters, **self.moments}

    def is_finite(self) -> bool:
        return all(np.isfinite(array).all() for array in jax.tree.leaves(self.arrays))

    def checksum(self) -> str:
        digest = hashlib.sha256()
        for group, arrays in sorted(self.arrays.items()):
            for name, array in sorted(arrays.items()):
                digest.update(f"{group} {name} {array.dtype.name} {array.shape}".encode())
                digest.update(np.ravel(array).view(np.uint8).data)
        return digest.hexdigest()


class Checkpoints:
    """Orbax writes a step's folder under another name and renames it; only then are older ones removed.

    Its CheckpointManager reads these folders, but is not used: it removes any folder whose name is a number.
    """

    def __init__(self, folder: Path, keep: int) -> None:
        self.folder, self._keep = folder, keep
        self._is_first_host = jax.process_index() == 0  # all hosts save together, and this one tidies up
        self._orbax = ocp.Checkpointer(ocp.CompositeCheckpointHandler())

    @property
    def latest(self) -> int | None:
        return max(self._steps(), default=None)

    def strangers(self) -> list[Path]:
        """What has the name of a step, and is not a checkpoint of ttc's."""
        return [path for path in self._entries() if _STEP.fullmatch(path.name) and not _is_checkpoint(path)]

    def save(self, snapshot: Snapshot, run: dict[str, Any]) -> None:
        """`run` says what the arrays belong to."""
        about = {"format_version": FORMAT_VERSION, "step": snapshot.step, **run, "state_checksum": snapshot.checksum()}
        about["checksum"] = _checksum_of(about)
        items = ocp.args.Composite(state=ocp.args.StandardSave(snapshot.arrays), run=ocp.args.JsonSave(about))
        with _as_input_error(f"cannot write a checkpoint in {self.folder}", "Free some space, and run again."):
            self._remove_unfinished()
            try:
                self._orbax.save(self._path(snapshot.step).resolve(), args=items)
            finally:
                self._remove_unfinished()
            for step in self._steps()[: -self._keep] if self._is_first_host else ():
                if not _additions(self._path(step)):
                    self._remove(step)
        _give_back_free_memory()

    def read_run(self, step: int) -> dict[str, Any]:
        """Checkpoints of ttc 0.1 have no checksums."""
        with self._reading(step):
            run = _run_in(self._path(step))
            about = {key: value for key, value in run.items() if key != "checksum"}
            if run.keys() & {"checksum", "state_checksum"} and run.get("checksum") != _checksum_of(about):
                raise ValueError("the checksum of its description is wrong")
            if run["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"the checkpoint has format version {run['format_version']}, "
                    f"and this ttc reads up to {FORMAT_VERSION}",
                    location=str(self._path(step)),
                    remedy="Upgrade ttc.",
                )
            if "checksum" not in run and not (isinstance(run["config"], dict) and "data_digest" in run):
                raise ValueError("its description is not whole")
            if run["step"] != step:
                raise ValueError(f"it holds step {run['step']}")
            return run

    def read(self, step: int) -> Snapshot:
        with self._reading(step):
            items = ocp.args.Composite(state=ocp.args.StandardRestore())
            arrays = dict(self._orbax.restore(self._path(step).resolve(), args=items)["state"])
            snapshot = Snapshot(step, arrays.pop("parameters"), arrays)
            if (stored := self.read_run(step).get("state_checksum")) and stored != snapshot.checksum():
                raise ValueError("the checksum of its arrays is wrong")
            return snapshot

    def remove_all(self) -> None:
        """Oldest first, so that an interruption cannot pass off an older step as the latest."""
        if added := [path for step in self._steps() for path in _additions(self._path(step))]:
            raise InputError(
                f"starting anew would remove {added[0]}, which ttc train did not write",
                remedy="Move it, or choose another --output.",
            )
        self._remove_unfinished()
        for step in self._steps():
            self._remove(step)

    def close(self) -> None:
        self._orbax.close()

    def _path(self, step: int) -> Path:
        return self.folder / str(step)

    def _entries(self) -> list[Path]:
        return sorted(self.folder.iterdir()) if self.folder.exists() else []

    def _steps(self) -> list[int]:
        return sorted(int(path.name) for path in self._entries() if _STEP.fullmatch(path.name) and _is_checkpoint(path))

    def _remove(self, step: int) -> None:
        """It is renamed first, so that an interruption leaves no half of a checkpoint."""
        shutil.rmtree(self._path(step).rename(self.folder / f"{step}{_UNFINISHED}"))

    def _remove_unfinished(self) -> None:
        for path in self._entries() if self._is_first_host else ():
            step, mark, _ = path.name.partition(_UNFINISHED)
            if mark and _STEP.fullmatch(step) and path.is_dir() and not _additions(path):
                shutil.rmtree(path, ignore_errors=True)

    def _reading(self, step: int) -> contextlib.AbstractContextManager[None]:
        remedy = "Remove that folder to resume from the checkpoint before it, or give --restart."
        return _as_input_error(f"the checkpoint {self._path(step)} is damaged", remedy)


def _run_in(checkpoint: Path) -> dict[str, Any]:
    return {**json.loads((checkpoint / "run" / "metadata").read_bytes())}


def _checksum_of(about: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(about, sort_keys=True).encode()).hexdigest()


def _is_checkpoint(path: Path) -> bool:
    """A damaged one too, which is known by its two items."""
    try:
        return not _run_in(path).keys().isdisjoint({"format_version", "data_digest"})
    except (OSError, ValueError, TypeError):
        return (path / "run").is_dir() and (path / "state").is_dir()


def _additions(checkpoint: Path) -> list[Path]:
    """What somebody has put into a checkpoint's folder, or the link that they have put in its place."""
    if checkpoint.is_symlink():
        return [checkpoint]
    return [path for path in checkpoint.iterdir() if path.name.partition(_UNFINISHED)[0] not in _PARTS]


def _give_back_free_memory() -> None:
    """glibc keeps what each of Orbax's short-lived threads has freed, so the process would grow with every save."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


@contextlib.contextmanager
def _as_input_error(cause: str, remedy: str) -> Iterator[None]:
    """Orbax's threads and asyncio would each log the error again, with a traceback."""
    earlier = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Orbax and TensorStore raise many kinds, the base class too
        code = _OS_ERROR.search(str(error))
        detail = os.strerror(int(code[1])) if code else str(error).partition("\n")[0][:200]
        raise InputError(f"{cause}: {detail}", remedy=remedy) from None
    finally:
        logging.disable(earlier)
