"""Find the fastest format for each weight that keeps an accuracy on your inputs, and write them for weight_formats."""

import argparse
import sys

from ttc.compiler.accuracy import DEFAULT_PCC
from ttc.compiler.tuning import DEFAULT_RUNS, tune_formats
from ttc.runtime.devices import device_for
from ttc.tools.check import add_trial_flags, read_trial, threshold
from ttc.tools.inputs import input_files, positive
from ttc.tools.outputs import STANDARD, refuse_overwriting, write_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trial_flags(parser)
    parser.add_argument(
        "--min-pcc", type=threshold, default=DEFAULT_PCC, help="what every output must keep (default %(default)s)"
    )
    parser.add_argument("--runs", type=positive, default=DEFAULT_RUNS, help="the most to try (default %(default)s)")
    parser.add_argument("-o", dest="output", default=STANDARD, metavar="OUT", help="default: standard output")


def run(arguments: argparse.Namespace) -> int:
    model, paired, inputs = read_trial(arguments)
    refuse_overwriting(arguments.output, [arguments.model, *model.weight_files, *input_files(arguments)])
    device = device_for(paired.program, arguments.device)
    tuning = tune_formats(paired, inputs, device, arguments.min_pcc, arguments.runs, _tell)
    write_text(arguments.output, f"{tuning}\n")
    if arguments.output != STANDARD:
        _tell(f"{tuning.summary}\nCompile with --option weight_formats={arguments.output}")
    return 0


def _tell(line: str) -> None:
    print(line, file=sys.stderr)
