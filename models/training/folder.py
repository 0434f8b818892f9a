"""A run's output folder, which may hold other people's files too."""

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path

from ttc.hardware.errors import InputError
from ttc.models.training.checkpoints import Checkpoints
from ttc.models.training.metrics import METRICS, PLOT, is_metrics
from ttc.models.training.tracking import RUN_ID


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system lets go of the lock however the process ends."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / ".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield
    except BlockingIOError:
        raise InputError(f"another run is using {folder}", remedy="Wait for it, or choose another --output.") from None
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror}", remedy="Choose another --output.") from None


def refuse_strangers(folder: Path, saved: Checkpoints) -> None:
    """Files that the run would replace or remove must be an earlier run's, whose first file is its metrics."""
    strangers, metrics = saved.strangers(), folder / METRICS
    if metrics.exists() and not is_metrics(metrics):
        strangers.append(metrics)
    if not metrics.exists() and saved.latest is None:
        strangers += [folder / name for name in (PLOT, RUN_ID) if (folder / name).exists()]
    if strangers:
        raise InputError(
            f"{strangers[0]} is in the way, and ttc train did not write it",
            remedy="Move it, or choose another --output.",
        )
