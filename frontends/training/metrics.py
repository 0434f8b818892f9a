"""A run's figures: a line of JSON for each step, and a plot of the losses."""

import gc
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ttc.runtime.files import write_atomically

Row = dict[str, Any]
LOG_SCALE_RANGE = 100


def read_rows(path: Path) -> Iterator[Row]:
    """Leaves out lines that are no step's, such as the half of one that a killed run left."""
    if path.exists():
        with path.open(encoding="utf-8-sig", errors="replace") as lines:
            for line in lines:
                try:
                    row = json.loads(line)
                except ValueError:
                    continue
                if isinstance(row, dict) and isinstance(row.get("step"), int) and "loss" in row:
                    yield row


class Metrics:
    def __init__(self, folder: Path, step: int) -> None:
        """Drops the rows after `step`, which the run is about to repeat."""
        self.path, self.plot_path = folder / "metrics.jsonl", folder / "loss.png"
        with write_atomically(self.path) as kept:
            kept.writelines(_line(row) for row in read_rows(self.path) if row["step"] <= step)
        self._file = self.path.open("ab", buffering=0)

    def add(self, row: Row) -> None:
        self._file.write(_line(row))

    def sync(self) -> None:
        """Before a checkpoint, so that it is never ahead of the rows."""
        os.fsync(self._file.fileno())

    def plot(self) -> None:
        self._draw()
        gc.collect()  # a figure is megabytes in reference cycles, which Python would let pile up

    def _draw(self) -> None:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(7, 4), layout="constrained")
        axes = figure.subplots()
        for key, label, marker in (("loss", "training", ""), ("validation_loss", "validation", "o")):
            if points := [(row["step"], row[key]) for row in read_rows(self.path) if key in row]:
                axes.plot(*zip(*points), label=label, marker=marker if len(points) > 1 else "o", linewidth=1)
                axes.legend()
        lowest, highest = axes.dataLim.intervaly
        axes.set(xlabel="step", ylabel="loss", yscale="log" if 0 < LOG_SCALE_RANGE * lowest < highest else "linear")
        axes.grid(alpha=0.3)
        with write_atomically(self.plot_path) as stream:
            figure.savefig(stream, format="png")

    def close(self) -> None:
        self._file.close()


def _line(row: Row) -> bytes:
    return json.dumps(row).encode() + b"\n"
