"""Show where a .ttnn binary's time and memory go, by op and by source line. Times are estimates."""

import argparse
from pathlib import Path

from ttc.runtime import binary
from ttc.runtime.errors import InputError
from ttc.runtime.files import write_atomically
from ttc.runtime.profile.comparison import compare
from ttc.runtime.profile.ops_csv import ops_csv
from ttc.runtime.profile.page import report_html
from ttc.runtime.profile.profile import Profile
from ttc.runtime.profile.terminal import summary
from ttc.runtime.profile.trace import trace_json


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("binary", metavar="MODEL.ttnn")
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", help="write report.html, ops.csv and trace.json")
    parser.add_argument("--against", metavar="OTHER.ttnn", help="compare with another build")
    parser.add_argument("--top", type=_positive, default=10, metavar="N", help="rows of each table to print (10)")


def _write(folder: Path, files: dict[str, str]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}", remedy="Give -o a folder.") from error
    for name, text in files.items():
        with write_atomically(folder / name) as stream:
            stream.write(text.encode())


def run(arguments: argparse.Namespace) -> int:
    profile = Profile.of(binary.load(arguments.binary), arguments.binary)
    comparison = None
    if arguments.against is not None:
        comparison = compare(profile, Profile.of(binary.load(arguments.against), arguments.against))
    text = summary(profile, comparison, arguments.top)
    if arguments.output:
        files = {
            "report.html": report_html(profile, comparison),
            "ops.csv": ops_csv(profile),
            "trace.json": trace_json(profile),
        }
        _write(arguments.output, files)
        text += f"\n\nWrote {', '.join(str(arguments.output / name) for name in files)}"
    print(text)
    return 0
