"""Weights & Biases, for a config that has a `wandb` section."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from ttc.frontends.extras import needs_extra
from ttc.hardware.errors import InputError
from ttc.models.training.config import Config
from ttc.models.training.metrics import Row
from ttc.runtime.files import write_atomically

RUN_ID = "wandb-id.txt"


@contextlib.contextmanager
def tracking(config: Config, folder: Path, *, resumed: bool) -> Iterator[Callable[[Row], None]]:
    """Gives a function that logs a row. A resumed run goes on under the same id."""
    if not config.wandb:
        yield lambda row: None
        return
    with needs_extra("wandb"):
        import wandb

    id_path = folder / RUN_ID
    earlier = id_path.read_text(encoding="utf-8").strip() if resumed and id_path.exists() else None
    try:
        run = wandb.init(
            **config.wandb.model_dump(), id=earlier, resume=earlier and "allow", dir=folder, config=config.model_dump()
        )
    except (wandb.Error, ValueError) as error:
        remedy = "Check the wandb section, and run `wandb login` or set WANDB_MODE=offline."
        raise InputError(f"cannot start Weights & Biases: {error}", remedy=remedy) from None
    with write_atomically(id_path) as stream:
        stream.write(run.id.encode())
    with run:
        yield lambda row: run.log(row, step=row["step"], commit=True)
