"""Run a .ttnn binary. Needs neither JAX nor MLIR."""

import argparse
import sys

import numpy as np

from ttc.hardware import dtypes
from ttc.hardware.errors import InputError
from ttc.runtime.api import load
from ttc.runtime.buffer import Buffer
from ttc.runtime.entry import Entry
from ttc.tools.inputs import add_device_flag, add_entry_flag, add_input_flags, input_files, positive, read_inputs
from ttc.tools.outputs import is_standard_output, open_output, refuse_overwriting
from ttc.tools.timing import rate_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("binary", metavar="MODEL.ttnn")
    add_entry_flag(parser)
    add_input_flags(parser)
    parser.add_argument(
        "-o", dest="output", metavar="OUT.npz", help="save the results, as output_0 and so on; - is standard output"
    )
    add_device_flag(parser)
    parser.add_argument("--repeat", type=positive, metavar="N", help="then time N calls, and print calls a second")


def _savable(array: np.ndarray) -> np.ndarray:
    """.npy has no bfloat16, 8-bit floats or 4-bit integers; a wider type holds them exactly."""
    if dtypes.is_numpys_own(array.dtype):
        return array
    return array.astype(np.float32 if dtypes.is_float(array.dtype.name) else np.int8)


def run(arguments: argparse.Namespace) -> int:
    refuse_overwriting(arguments.output, [arguments.binary, *input_files(arguments)])
    program = load(arguments.binary, arguments.device)
    if len(program.entries) > 1 and arguments.entry is None and arguments.random and not arguments.output:
        for entry in program.entries.values():
            print(f"{entry.name}:")
            _run_entry(entry, arguments)
    else:
        _run_entry(program.entry(arguments.entry), arguments)
    return 0


def _run_entry(entry: Entry, arguments: argparse.Namespace) -> None:
    program = entry.outline
    given = None if arguments.random and not arguments.inputs else read_inputs(arguments, program)
    device = entry.executable.device
    if arguments.output and not device.has_values:
        raise InputError(f"the {device.name} device computes no values to save", remedy="Drop -o, or use --device sim.")
    arrays = read_inputs(arguments, program, needs_values=device.has_values) if given is None else given
    results = entry.run(list(map(Buffer.from_host, arrays)), program.donated)
    if not device.has_values:
        print(f"the real ttnn accepts every op of {arguments.binary}, on its mock {program.target}")
    elif arguments.output:
        named = {f"output_{index}": _savable(result.numpy()) for index, result in enumerate(results)}
        with open_output(arguments.output, is_text=False) as stream:
            np.savez(stream, allow_pickle=False, **named)
    else:
        for index, result in enumerate(results):
            print(f"output_{index}: {result.spec}\n{np.array2string(_savable(result.numpy()), threshold=64)}")
    if arguments.repeat:
        is_piped = arguments.output and is_standard_output(arguments.output)
        buffers = entry.with_state(list(map(Buffer.from_host, arrays)))
        print(rate_text(entry.executable, buffers, arguments.repeat), file=sys.stderr if is_piped else sys.stdout)
        entry.state.reset()  # those calls took it over
