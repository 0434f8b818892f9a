"""Compile StableHLO (text, bytecode or a jax.export artifact), TTIR, a .pt2 file or an ONNX model to a .ttnn binary."""

import argparse
import sys

from ttc.compiler.cpp import write_cpp
from ttc.compiler.pipeline import compile_source, emit_ir
from ttc.runtime import binary
from ttc.runtime.errors import InputError
from ttc.runtime.files import write_atomically
from ttc.tools.flags import add_model_flags, read_given_model, read_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    parser.add_argument("-o", dest="output", metavar="OUT", help="with --emit, standard output by default")
    parser.add_argument(
        "--emit", choices=("ttir", "ttnn", "ttkernel", "cpp", "python"), help="write this text instead of a binary"
    )


def run(arguments: argparse.Namespace) -> int:
    if not arguments.output and not arguments.emit:
        print("ttc compile: error: give -o OUT.ttnn, or --emit", file=sys.stderr)
        return 2
    options, model = read_options(arguments), read_given_model(arguments)
    if arguments.output and model.is_same_file(arguments.output):
        raise InputError(f"the output would overwrite the model, {arguments.model}", remedy="Give -o another name.")
    if arguments.emit in ("ttir", "ttnn", "ttkernel"):
        text = emit_ir(model.source, options, arguments.emit, name=model.name, shapes=model.shapes)
    else:
        program = compile_source(model.source, options, name=model.name, shapes=model.shapes)
        if not arguments.emit:
            binary.save(program, arguments.output)
            return 0
        from ttc.compiler.python_writer import write_python

        text = write_cpp(program) if arguments.emit == "cpp" else write_python(program)
    if arguments.output in (None, "-"):
        sys.stdout.write(text)
    else:
        with write_atomically(arguments.output) as stream:
            stream.write(text.encode())
    return 0
