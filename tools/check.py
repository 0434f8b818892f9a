"""Run a model, compiled, beside a float64 reference. Compare each output, and find the op where accuracy is lost."""

import argparse

import numpy as np

from ttc.compiler.accuracy import DEFAULT_PCC, check_program, compile_paired
from ttc.compiler.accuracy.recording import PairedProgram
from ttc.compiler.failures import Compilation
from ttc.frontends.files import Model
from ttc.hardware.errors import InputError
from ttc.runtime.bundle import Wiring
from ttc.runtime.conversion import as_input
from ttc.runtime.devices import device_for
from ttc.tools.flags import add_model_flags, read_given_model, read_options
from ttc.tools.inputs import add_input_flags, read_inputs


def threshold(text: str) -> float:
    try:
        if -1 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"'{text}' is not a number from -1 to 1, such as 0.99")


def add_trial_flags(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    add_input_flags(parser)
    parser.add_argument("--device", choices=("sim", "ttnn"), help="default: a card if there is one, else sim")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trial_flags(parser)
    parser.add_argument(
        "--pcc", type=threshold, default=DEFAULT_PCC, help="exit 1 if an output is under this (default %(default)s)"
    )


def read_trial(arguments: argparse.Namespace) -> tuple[Model, PairedProgram, list[np.ndarray]]:
    options, model = read_options(arguments), read_given_model(arguments)
    paired = compile_paired(Compilation(model.source, model.name, options, model.shapes))
    program = Wiring(paired.program, model.state).outline()
    if program.inputs and not arguments.inputs and not arguments.random:
        raise InputError("the model has inputs, and none are given", remedy="Give .npy or .npz files, or --random.")
    first = [as_input(x, spec, name) for (name, x), spec in zip(model.state.items(), paired.program.inputs)]
    return model, paired, [*first, *read_inputs(arguments, program)]


def run(arguments: argparse.Namespace) -> int:
    _, paired, inputs = read_trial(arguments)
    report = check_program(paired, inputs, device_for(paired.program, arguments.device), arguments.pcc)
    print(report)
    return 0 if report.passed else 1
