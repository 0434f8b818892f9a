"""Orbax checkpoints of whole arrays by name, which any device and any mesh can resume."""

import contextlib
import ctypes
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from ttc.frontends.nn.parameters import Parameters
from ttc.runtime.errors import InputError

FORMAT_VERSION = 1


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


class Checkpoints:
    """Orbax writes a step's folder under another name and renames it, and only then removes older ones."""

    def __init__(self, folder: Path, keep: int) -> None:
        self.folder = folder
        options = ocp.CheckpointManagerOptions(
            max_to_keep=keep, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        with _as_input_error(f"cannot open {folder}", "Remove it, or choose another --output."):
            self._manager = ocp.CheckpointManager(folder.resolve(), options=options)

    @property
    def latest(self) -> int | None:
        return self._manager.latest_step()

    def save(self, snapshot: Snapshot, run: dict[str, Any]) -> None:
        """`run` says what the arrays belong to."""
        about = {"format_version": FORMAT_VERSION, "step": snapshot.step, **run}
        items = ocp.args.Composite(state=ocp.args.StandardSave(snapshot.arrays), run=ocp.args.JsonSave(about))
        with _as_input_error(f"cannot write a checkpoint in {self.folder}", "Free some space, and run again."):
            self._manager.save(snapshot.step, args=items, force=True)
        _give_back_free_memory()

    def read_run(self, step: int) -> dict[str, Any]:
        with self._reading(step):
            run = self._manager.restore(step, args=ocp.args.Composite(run=ocp.args.JsonRestore()))["run"]
            if run["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"the checkpoint has format version {run['format_version']}, "
                    f"and this ttc reads up to {FORMAT_VERSION}",
                    location=str(self.folder / str(step)),
                    remedy="Upgrade ttc.",
                )
            return {"config": dict(run["config"]), "data_digest": run["data_digest"]}

    def read(self, step: int) -> Snapshot:
        with self._reading(step):
            arrays = dict(
                self._manager.restore(step, args=ocp.args.Composite(state=ocp.args.StandardRestore()))["state"]
            )
            return Snapshot(step, arrays.pop("parameters"), arrays)

    def remove_all(self) -> None:
        """Oldest first, so that an interruption cannot pass off an older step as the latest."""
        for step in sorted(self._manager.all_steps()):
            self._manager.delete(step)

    def close(self) -> None:
        self._manager.close()

    def _reading(self, step: int) -> contextlib.AbstractContextManager[None]:
        remedy = "Remove that folder to resume from the checkpoint before it, or give --restart."
        return _as_input_error(f"the checkpoint {self.folder / str(step)} is damaged", remedy)


def _give_back_free_memory() -> None:
    """glibc keeps what each of Orbax's short-lived threads has freed, so the process would grow with every save."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


@contextlib.contextmanager
def _as_input_error(cause: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Orbax and TensorStore raise many kinds, the base class too
        raise InputError(f"{cause}: {str(error).partition(chr(10))[0][:200]}", remedy=remedy) from None
