"""Follows the host's memory over 1,000 steps of a small GPT on the simulator, with validation, samples and checkpoints.

Exits 1 if it grows by more than 2% after the first fifth of the run.
"""

import argparse
import gc
import sys
import tempfile
from pathlib import Path

import psutil

from ttc.models.training.config_file import read_config
from ttc.models.training.display import Display
from ttc.models.training.loop import Launch, train
from ttc.models.training.metrics import Row

CONFIG = Path(__file__).resolve().parents[1] / "examples" / "nanogpt.yaml"
SMALL = ["model.layers=1", "model.heads=1", "model.width=32", "data.sequence=32", "batch=2", "accumulation=1"]
RECORDING = ["steps=1000", "validation.every=100", "checkpoint.every=100", "sample={every: 100, tokens: 4}"]
READINGS, MOST_GROWTH = 10, 0.02


class Watcher(Display):
    def __init__(self, steps: int) -> None:
        super().__init__()
        self.every, self.resident = steps // READINGS, []

    def show(self, row: Row) -> None:
        if row["step"] % self.every == 0:
            self.resident.append(psutil.Process().memory_info().rss)
            objects = len(gc.get_objects())
            self.say(f"step {row['step']}: {self.resident[-1] / 2**20:.1f} MiB, {objects:,} Python objects")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    overrides = [*SMALL, *RECORDING, f"data.path={__file__}", *parser.parse_args().overrides]
    with tempfile.TemporaryDirectory() as folder:
        config = read_config(CONFIG, [*overrides, f"output={folder}"])
        watcher = Watcher(config.steps)
        train(config, Launch(), watcher)
    growth = watcher.resident[-1] / watcher.resident[1] - 1
    print(f"Growth after the first fifth: {growth:.2%}")
    return int(growth > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
