"""Compile StableHLO (text, bytecode or a jax.export artifact), TTIR, a .pt2 file or an ONNX model to a .ttnn binary."""

import argparse
import sys

from ttc.compiler.cpp import write_cpp
from ttc.compiler.pipeline import compile_source, emit_ir
from ttc.runtime.bundle import MAIN
from ttc.runtime.linking import link
from ttc.tools.flags import add_model_flags, read_given_model, read_options
from ttc.tools.outputs import STANDARD, open_output, refuse_overwriting, write_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    parser.add_argument(
        "-o", dest="output", metavar="OUT", help="a file, or - for standard output, which is the default with --emit"
    )
    parser.add_argument(
        "--emit", choices=("ttir", "ttnn", "ttkernel", "cpp", "python"), help="write this text instead of a binary"
    )


def run(arguments: argparse.Namespace) -> int:
    if not arguments.output and not arguments.emit:
        print("ttc compile: error: give -o OUT.ttnn, or --emit", file=sys.stderr)
        return 2
    options, model = read_options(arguments), read_given_model(arguments)
    output = arguments.output or STANDARD
    refuse_overwriting(output, [arguments.model, *model.weight_files])
    if arguments.emit in ("ttir", "ttnn", "ttkernel"):
        text = emit_ir(model.source, options, arguments.emit, name=model.name, shapes=model.shapes)
    else:
        program = compile_source(model.source, options, name=model.name, shapes=model.shapes)
        if not arguments.emit:
            with open_output(output, is_text=False) as stream:
                link({MAIN: program}, state=model.state).write(stream)
            return 0
        from ttc.compiler.python_writer import write_python

        text = write_cpp(program) if arguments.emit == "cpp" else write_python(program)
    write_text(output, text)
    return 0
