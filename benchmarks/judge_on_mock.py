"""Lets the real ttnn judge the compiler, on its mock device.

    python benchmarks/judge_on_mock.py [--match REGEX] [--target T]... [-O LEVEL]... [--no-scripts] [--programs FILE]

For each model of workloads.py: ttnn accepts the binary, its `--emit python` script runs, and the planned peak L1 is
not below what ttnn reports. Exits 1 where one of these fails.
"""

import argparse
import itertools
import os
import re
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
from workloads import DONATE, WORKLOADS

from ttc.compiler.options import Options
from ttc.compiler.pipeline import compile_source
from ttc.compiler.python_writer import write_python
from ttc.hardware.errors import TtcError
from ttc.hardware.plan import plan_memory
from ttc.hardware.program import Program
from ttc.hardware.targets import TARGETS
from ttc.runtime import binary
from ttc.runtime.devices import device_for
from ttc.runtime.devices.ttnn.mock import MockDevice, script_environment
from ttc.runtime.devices.ttnn.mock_process import ttnn_python, without_ttnn_settings
from ttc.runtime.executor import run_on_zeros

SCRIPT_TIMEOUT_SECONDS = 1800


def cases(file: Path | None) -> Iterator[tuple[str, Callable[[], Any], tuple[int, ...]]]:
    """The name, the builder of the function and its arguments, and which of them are donated."""
    for name, build in WORKLOADS.items():
        yield name, build, DONATE.get(name, ())
    programs = runpy.run_path(str(file)) if file else {}
    for key, build in programs.items():
        name = key.removeprefix("case_")
        if name != key and name not in (*programs.get("SHARDED", ()), "host_callbacks"):
            yield name, build, programs.get("DONATE", {}).get(name, ())


def real_peak_l1_bytes(program: Program) -> int:
    device = device_for(program, "mock")
    assert isinstance(device, MockDevice)
    with device.measuring_l1() as usage:
        run_on_zeros(program, device)
    return usage.peak_bytes


def run_script(program: Program) -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "script.py").write_text(write_python(program), encoding="utf-8")
        environment = without_ttnn_settings() | script_environment(TARGETS[program.target])
        command = [ttnn_python(), "script.py"]
        done = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, timeout=SCRIPT_TIMEOUT_SECONDS
        )
    if done.returncode:
        last_lines = done.stderr.partition("backtrace:")[0].strip().splitlines()[-3:]
        raise TtcError(f"the script ended with status {done.returncode}: {' '.join(last_lines)}")


def judge(source: str, options: Options, name: str, with_script: bool) -> str:
    program = binary.deserialize(binary.serialize(compile_source(source, options, name=name)))
    planned, real = plan_memory(program).peak_l1_bytes, real_peak_l1_bytes(program)
    figures = f"L1 planned {planned:,}, real {real:,}"
    if with_script:
        run_script(program)
    if planned < real:
        raise TtcError(figures)
    return figures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--programs", type=Path, help="a file with more such builders, each named case_NAME")
    parser.add_argument("--match", default="", help="only the cases whose names match this regular expression")
    parser.add_argument("--target", action="append", choices=TARGETS, help="default: n150 and p150")
    parser.add_argument("-O", dest="levels", action="append", type=int, choices=(0, 1, 2), help="default: all")
    parser.add_argument("--no-scripts", action="store_true", help="judge only the binaries")
    arguments = parser.parse_args()
    jax.config.update("jax_platforms", os.environ.get("JAX_PLATFORMS") or "cpu")

    verdicts = []
    for name, build, donated in cases(arguments.programs):
        if not re.search(arguments.match, name):
            continue
        function, examples = build()
        source = jax.jit(function, donate_argnums=donated).lower(*examples).as_text()
        for target, level in itertools.product(arguments.target or ("n150", "p150"), arguments.levels or (0, 1, 2)):
            try:
                verdict = "ok    " + judge(source, Options(target, level), name, not arguments.no_scripts)
            except TtcError as error:
                verdict = f"FAIL  {error.cause}"
            except Exception as error:  # a fault in one case must not hide the verdicts on the others
                verdict = f"FAIL  {error!r}"
            verdicts.append(verdict)
            print(f"{name:<28} {target} -O{level}  {verdict}", flush=True)
    passed = sum(verdict.startswith("ok") for verdict in verdicts)
    print(f"{passed} of {len(verdicts)} pass")
    return int(not verdicts or passed < len(verdicts))


if __name__ == "__main__":
    sys.exit(main())
