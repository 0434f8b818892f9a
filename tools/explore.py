"""Show the graph of a model, a dumped stage or a binary in Google's Model Explorer, on this computer alone."""

import argparse
import contextlib
import json
import os
import re
import threading
import webbrowser
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ttc.hardware.errors import InputError
from ttc.runtime import binary
from ttc.runtime.binary.envelope import IDENTIFIER
from ttc.tools.explorer.graph import Stage, graph_of
from ttc.tools.explorer.server import Explorer, find_web_app
from ttc.tools.explorer.stages import stages_of
from ttc.tools.flags import add_model_flags, read_given_model, read_options
from ttc.tools.outputs import refuse_overwriting, write_text

HIGHEST_PORT = 65535


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > HIGHEST_PORT:
        raise argparse.ArgumentTypeError(f"'{text}' is not a port from 0 to {HIGHEST_PORT}")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    parser.add_argument(
        "--stage", action="append", default=[], help="input, ttir, ttnn, the name of a pass, or all; may be repeated"
    )
    parser.add_argument("-o", "--output", metavar="GRAPH.json", help="write the graphs, and serve nothing")
    parser.add_argument("--port", type=_port, default=0, help="a free one by default")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")


def _is_binary(path: str) -> bool:
    if os.path.isfile(path):  # not a pipe, which a look would empty
        with contextlib.suppress(OSError), open(path, "rb") as file:
            return file.read(8)[4:] == IDENTIFIER
    return False


def _compiled_with(path: str, output: str | None) -> Mapping[str, Any]:
    """A dumped stage does not name its target and options, but the binary that was kept beside it does."""
    kept = Path(path).parent / "program.ttnn"
    if not re.fullmatch(r"\d+-.*\.mlir", Path(path).name) or not kept.is_file():
        return {}
    refuse_overwriting(output, [kept])
    return binary.load(kept).options


def _stages(arguments: argparse.Namespace) -> list[Stage]:
    if _is_binary(arguments.model):
        flags = arguments.target, arguments.level, arguments.option, arguments.shape, arguments.dim, arguments.dtype
        if set(arguments.stage) - {"ttnn", "all"} or any(flags) or arguments.constant:
            remedy = "For other stages and options, give the model that it was compiled from."
            raise InputError("a binary holds only the last stage", location=arguments.model, remedy=remedy)
        entries = binary.load_bundle(arguments.model).entries
        return [Stage(name if len(entries) > 1 else "ttnn", program) for name, program in entries.items()]
    arguments.option = [*_compiled_with(arguments.model, arguments.output).items(), *arguments.option]
    options, model = read_options(arguments), read_given_model(arguments)
    refuse_overwriting(arguments.output, model.weight_files)
    return stages_of(model, arguments.stage, options)


def run(arguments: argparse.Namespace) -> int:
    file, output = arguments.model, arguments.output
    refuse_overwriting(output, [file])
    web_app = None if output else find_web_app()
    label, graphs = os.path.basename(file), [graph_of(stage) for stage in _stages(arguments)]
    if web_app:
        _serve(Explorer(web_app, label, graphs, arguments.port), not arguments.no_browser)
    else:
        write_text(output, json.dumps({"label": label, "graphs": graphs}))
    return 0


def _serve(server: Explorer, open_browser: bool) -> None:
    with server, contextlib.suppress(KeyboardInterrupt):
        print(f"Model Explorer is at {server.url}\nPress Ctrl-C to stop.", flush=True)
        if open_browser:  # opening may wait for the browser, which waits for the server
            threading.Thread(target=webbrowser.open, args=(server.url,), daemon=True).start()
        server.serve_forever()
