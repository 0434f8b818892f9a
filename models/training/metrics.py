"""A run's figures: a line of JSON for each step, and a plot of the losses."""

import gc
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ttc.runtime.files import write_atomically

Row = dict[str, Any]
METRICS, PLOT = "metrics.jsonl", "loss.png"
LOG_SCALE_RANGE = 100
_IN_EVERY_ROW = {"step", "loss", "lr", "seconds"}
_ROW_START = b'{"step": '


def _lines(path: Path) -> Iterator[bytes]:
    """Without the half of a row that a killed run left."""
    if path.exists():
        with path.open("rb") as file:
            for line in (line for part in file for line in part.splitlines(keepends=True)):
                is_torn = not line.endswith(b"\n") and _ROW_START.startswith(line[: len(_ROW_START)])
                if not is_torn or line.endswith(b"}"):
                    yield line.rstrip(b"\r\n") + b"\n"


def _row_in(line: bytes) -> Row:
    """Empty for a line that is no step's."""
    try:
        row = json.loads(line)
    except ValueError:
        return {}
    return row if isinstance(row, dict) and isinstance(row.get("step"), int) and row.keys() >= _IN_EVERY_ROW else {}


def read_rows(path: Path) -> Iterator[Row]:
    return filter(None, map(_row_in, _lines(path)))


def is_metrics(path: Path) -> bool:
    """Whether a run wrote the file, and not some other program."""
    return any(read_rows(path)) or not any(_lines(path))


class Metrics:
    def __init__(self, folder: Path, step: int) -> None:
        """Drops the rows after `step`, which the run is about to repeat."""
        self.path, self.plot_path = folder / METRICS, folder / PLOT
        with write_atomically(self.path) as kept:
            kept.writelines(line for line in _lines(self.path) if _row_in(line).get("step", 0) <= step)
        self._file = self.path.open("ab")

    def add(self, row: Row) -> None:
        self._file.write(json.dumps(row).encode() + b"\n")
        self._file.flush()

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
