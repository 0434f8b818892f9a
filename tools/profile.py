"""Show where a .ttnn binary's time and memory go, by op and by source line. Times are estimates."""

import argparse
from pathlib import Path

from ttc.hardware.errors import InputError
from ttc.runtime import binary
from ttc.runtime.api import load
from ttc.runtime.buffer import Buffer
from ttc.tools.inputs import add_entry_flag, add_input_flags, input_files, positive, read_inputs
from ttc.tools.outputs import is_standard_output, refuse_overwriting, write_text
from ttc.tools.profiler.comparison import compare
from ttc.tools.profiler.measured import measure, measured_csv
from ttc.tools.profiler.ops_csv import ops_csv
from ttc.tools.profiler.page import report_html
from ttc.tools.profiler.profile import Profile
from ttc.tools.profiler.terminal import summary
from ttc.tools.profiler.trace import trace_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("binary", metavar="MODEL.ttnn")
    add_entry_flag(parser)
    parser.add_argument("-o", "--output", metavar="DIR", help="write report.html, ops.csv and trace.json")
    parser.add_argument("--against", metavar="OTHER.ttnn", help="compare with another build")
    parser.add_argument("--top", type=positive, default=10, metavar="N", help="rows of each table to print (10)")
    parser.add_argument("--device", choices=("ttnn",), help="also time each op on the card; -o then adds measured.csv")
    add_input_flags(parser)


def _write(folder: Path, files: dict[str, str], sources: list[str]) -> None:
    for name in files:
        refuse_overwriting(folder / name, sources)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}", remedy="Give -o a folder.") from error
    for name, text in files.items():
        write_text(folder / name, text)


def run(arguments: argparse.Namespace) -> int:
    entry = load(arguments.binary).entry(arguments.entry)
    profile = Profile.of(entry.program, arguments.binary)
    comparison = None
    if arguments.against is not None:
        comparison = compare(profile, Profile.of(binary.load(arguments.against, arguments.entry), arguments.against))
    measurements = None
    if arguments.device:
        arguments.random |= not arguments.inputs
        inputs = entry.with_state(list(map(Buffer.from_host, read_inputs(arguments, entry.outline))))
        measurements = measure(profile, [buffer.numpy() for buffer in inputs])
    elif arguments.inputs or arguments.random:
        raise InputError("an estimate needs no inputs", remedy="Add --device ttnn to time the ops on them.")
    text = summary(profile, comparison, arguments.top, measurements)
    if arguments.output and not is_standard_output(arguments.output):
        files = {
            "report.html": report_html(profile, comparison),
            "ops.csv": ops_csv(profile),
            "trace.json": trace_json(profile),
        }
        if measurements:
            files["measured.csv"] = measured_csv(profile, measurements)
        sources = [arguments.binary, *filter(None, [arguments.against]), *input_files(arguments)]
        _write(Path(arguments.output), files, sources)
        text += f"\n\nWrote {', '.join(str(Path(arguments.output, name)) for name in files)}"
    print(text)
    return 0
