"""Compile and run whole models, each in a process of its own, and compare them with the CPU.

The exit status is 1 if a model fails or has regressed.
"""

import argparse
import dataclasses
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ttc.frontends.extras import needs_extra
from ttc.frontends.request import DTYPES
from ttc.models.zoo.catalog import LISTS, expand
from ttc.models.zoo.history import History
from ttc.models.zoo.processes import run_job
from ttc.models.zoo.results import Job, Setup
from ttc.tools.flags import add_option_flags, dimension, read_options
from ttc.tools.outputs import refuse_overwriting


def _within(kind: type, low: float, high: float = math.inf) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not low < (value := kind(text)) <= high:
            raise argparse.ArgumentTypeError(f"{text} is not above {low}" + f" and at most {high}" * (high < math.inf))
        return value

    return number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "models",
        nargs="*",
        metavar="MODEL",
        help=f"a Hugging Face id, a folder, an ONNX file, or a built-in list: {' or '.join(LISTS)} (default: both)",
    )
    add("--list", action="store_true", help="print the models, and run none")
    add("--history", type=Path, default=Path("zoo-history.jsonl"), metavar="FILE", help="default: %(default)s")
    add("--timeout", type=_within(float, 0), default=1800, metavar="SECONDS", help="of a model (default %(default)s)")
    add("--min-pcc", type=_within(float, -1, 1), default=Job.min_pcc, help="to pass (default %(default)s)")
    add("--dtype", choices=DTYPES, default=Setup.dtype, help="to compute in (default %(default)s)")
    add("--length", type=_within(int, 0), default=Setup.length, help="of a text, in tokens (default %(default)s)")
    add("--dim", action="append", default=[], type=dimension, metavar="NAME=SIZE", help="of an ONNX model's inputs")
    add("--no-mock", action="store_true", help="do not ask the mock device, although ttnn is installed")
    add("--json", action="store_true", help="print the history's new lines as a JSON list, instead of the table")
    add_option_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    models, options = expand(arguments.models), read_options(arguments)
    if arguments.list:
        print("\n".join(models))
        return 0
    with needs_extra("zoo"):
        from ttc.models.zoo.display import Ticker, print_table

    refuse_overwriting(arguments.history, models)
    setup = Setup(arguments.dtype, arguments.length, dict(arguments.dim), dataclasses.asdict(options))
    history, ticker, rows, lines = History(arguments.history), Ticker(len(models)), [], []
    try:
        for model in models:
            with ticker.following(model) as on_stage:
                result = run_job(
                    Job(model, setup, arguments.min_pcc, not arguments.no_mock), arguments.timeout, on_stage
                )
            ticker.finished(result)
            rows.append((result, regressions := history.regressions(result, setup)))
            lines.append(history.append(result, setup, regressions))
    finally:  # also after Ctrl-C
        if arguments.json:
            print(json.dumps(lines, indent=2))
        elif rows:
            print_table(rows, f"{setup.dtype} on {options.target}, against the CPU. Device times are estimates.")
    return int(any(result.status != "ok" or regressions for result, regressions in rows))
