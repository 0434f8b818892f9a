"""An ahead-of-time compiler for Tenstorrent chips."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

import ttc
from ttc.hardware.errors import TtcError

# Only the chosen one is imported, so that `ttc run` starts quickly and needs no JAX.
SUBCOMMANDS = {
    "compile": "compile StableHLO, TTIR, .pt2, ONNX or a language model to a .ttnn binary",
    "run": "run a binary on the simulator, the mock device or a card",
    "generate": "generate text with a language model's binary",
    "serve": "serve a language model's binary with OpenAI's API",
    "inspect": "show a binary's ops, memory and estimated time",
    "check": "compare a model with a precise reference, and find where accuracy is lost",
    "tune": "find the fastest formats of weights that keep an accuracy",
    "profile": "write a binary's costliest ops as a table, a trace and a page",
    "explore": "show a model's graph in Model Explorer",
    "train": "train a model from a YAML config",
    "zoo": "compile pretrained models and compare them with the CPU",
    "opt": "run single passes on MLIR text",
    "costs": "predict the times of profiled ops, and print the error",
    "devices": "list the real and simulated devices",
}
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names and samples may hold what the terminal lacks
    parser = argparse.ArgumentParser(prog="ttc", description=__doc__)
    parser.add_argument("--version", action="version", version=f"ttc {ttc.__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    try:
        for name, summary in SUBCOMMANDS.items():
            subparser = subparsers.add_parser(name, help=summary)
            if argv and argv[0] == name:
                module = importlib.import_module(f"ttc.tools.{name}")
                subparser.description = module.__doc__
                module.add_arguments(subparser)
                status = module.run(subparser.parse_intermixed_args(argv[1:]))
                print(end="", flush=True)
                return status
        parser.parse_args(argv)
        parser.error("the command must come first")
    except TtcError as error:
        print(error if error.location else f"ttc: {error}", file=sys.stderr)
    except MemoryError:
        print("ttc: error: this computer has too little memory for the model", file=sys.stderr)
    except BrokenPipeError:
        _drop_unwritten_output()
    except OSError as error:  # such as a full disk behind standard output
        print(f"ttc: error: {error.strerror or error}" + f": {error.filename}" * bool(error.filename), file=sys.stderr)
        _drop_unwritten_output()
    except KeyboardInterrupt:
        return INTERRUPTED
    return 1


def _drop_unwritten_output() -> None:
    """Or Python complains again at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
