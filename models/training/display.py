"""What a run shows in the terminal."""

import contextlib
from collections.abc import Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from ttc.hardware.wording import size_text, time_text
from ttc.models.training.metrics import Row
from ttc.models.training.trainer import Trainer

LINES_IN_A_LOG = 20


class Display:
    def __init__(self, *, quiet: bool = False) -> None:
        self._console = Console(markup=False, highlight=False, emoji=False, quiet=quiet)  # samples are the user's text

    def say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    def describe(self, trainer: Trainer) -> None:
        """Compiles the step."""
        mesh, dataset = trainer.layout.mesh, trainer.dataset
        device = mesh.devices.flat[0]
        where = "the CPU" if device.platform == "cpu" else device.target
        what = "parameters in adapters" if trainer.config.lora else "parameters"
        if mesh.size > 1:
            where += f" ({' × '.join(f'{axis} {size}' for axis, size in mesh.shape.items())})"
        self.say(
            f"{trainer.parameter_count:,} {what}, {dataset.examples:,} examples, {dataset.steps:,} steps on {where}"
        )
        with self._console.status("Compiling the step"):
            program = trainer.program
        if device.platform != "cpu":
            peak, seconds = program.memory_analysis().peak_memory_in_bytes, program.cost_analysis()["estimated_seconds"]
            size, time = size_text(peak, "MiB"), time_text(seconds * 1e6, "ms")
            self.say(f"Peak DRAM a chip: {size}. Estimated time a step: {time}.")

    @contextlib.contextmanager
    def progress(self, trainer: Trainer) -> Iterator[None]:
        self._config, self._steps = trainer.config, trainer.dataset.steps
        columns = TextColumn("step"), MofNCompleteColumn(), BarColumn(), TextColumn("{task.description}")
        with Progress(*columns, TimeRemainingColumn(), console=self._console, speed_estimate_period=600) as self._bar:
            self._task = self._bar.add_task("", total=self._steps, completed=trainer.step)
            yield

    def show(self, row: Row) -> None:
        step, loss = row["step"], f"loss {row['loss']:.5g}"
        self._bar.update(self._task, completed=step, description=loss)
        if "validation_loss" in row:
            self.say(f"step {step}: {loss}, validation loss {row['validation_loss']:.5g}")
        elif not self._console.is_terminal and step % max(self._steps // LINES_IN_A_LOG, 1) == 0:
            self.say(f"step {step}: {loss}")  # a file shows the bar only at the end
        if "sample" in row:
            text = "".join(letter if letter.isprintable() or letter in "\n\t" else "\ufffd" for letter in row["sample"])
            self.say(f"Sample at step {step}:\n{text}\n")
        if "predictions" in row and self._config.sample:
            for inputs, prediction in zip(self._config.sample.inputs or [], row["predictions"]):
                self.say(f"Prediction at [{', '.join(f'{number:g}' for number in inputs)}]: {prediction:.4f}")
