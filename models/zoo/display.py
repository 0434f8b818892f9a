"""What the zoo shows: progress on standard error, and the table on standard output."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

from ttc.models.zoo.results import Result

_HEADINGS = ("PCC", "Ops", "Host ops", "Compile s", "Estimate ms")
UNLIMITED_WIDTH = 1000


def _console(*, stderr: bool) -> Console:
    """Names and errors are the user's text. A file has no width to wrap at."""
    width = None if Console(stderr=stderr).is_terminal else UNLIMITED_WIDTH
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


class Ticker:
    def __init__(self, count: int) -> None:
        self._console, self._count, self._done = _console(stderr=True), count, 0

    @contextlib.contextmanager
    def following(self, model: str) -> Iterator[Callable[[str], None]]:
        """Gives a function that takes the model's stage."""
        if not self._console.is_terminal:
            self._console.print(f"[{self._done + 1}/{self._count}] {model} ...")
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
        with Progress(*columns, console=self._console, transient=True, disable=not self._console.is_terminal) as bar:
            task = bar.add_task(model, total=self._count, completed=self._done)
            yield lambda stage: bar.update(task, description=f"{model}: {stage}")

    def finished(self, result: Result) -> None:
        self._done += 1
        pcc = "" if result.pcc is None else f", PCC {result.pcc:.4f}"
        self._console.print(f"[{self._done}/{self._count}] {result.model}: {result.status}{pcc}", soft_wrap=True)


def print_table(rows: Sequence[tuple[Result, Sequence[str]]], title: str) -> None:
    """Each result with its regressions. It reads as Markdown too."""
    console, table = _console(stderr=False), Table(box=box.MARKDOWN)
    for heading in ("Model", "Status", *_HEADINGS, "Mock"):
        table.add_column(heading, justify="right" if heading in _HEADINGS else "left", overflow="fold")
    for result, regressions in rows:
        estimate = None if result.estimated_us is None else result.estimated_us / 1000
        figures = zip((result.pcc, result.ops, result.host_ops, result.compile_seconds, estimate), (4, 0, 0, 1, 2))
        cells = ["-" if figure is None else f"{figure:.{digits}f}" for figure, digits in figures]
        table.add_row(result.model, result.status + ", REGRESSED" * bool(regressions), *cells, result.mock or "-")
    console.print(title, soft_wrap=True)
    console.print(table)
    for result, regressions in rows:
        notes = [result.error] * bool(result.error) + [f"regression: {text}" for text in regressions]
        if (result.graphs or 0) > 1:
            notes.append(f"{result.graphs} graphs: what lies between them runs in PyTorch, and is not counted")
        for note in notes:
            console.print(f"{result.model}: {note}", soft_wrap=True)
