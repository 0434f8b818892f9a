"""Run passes on MLIR text, in the order of their flags, and print the result. Made for lit tests."""

import argparse
import contextlib
import re
import sys
import time
from collections.abc import Iterator

from ttc.compiler.failures import Compilation, compiling
from ttc.compiler.pipeline import KERNEL_PASSES, LEGALIZE, PASSES, legalize, pass_context
from ttc.dialects.context import parse
from ttc.dialects.kit import Module
from ttc.frontends.files import read_model
from ttc.hardware.errors import CompileError, InputError
from ttc.passes.partition import on_mesh_of
from ttc.tools.flags import add_option_flags, read_options

_EXPECTATION = re.compile(r"//\s*expected-error\s*(?:@([+-]\d+))?\s*\{\{(.*)\}\}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="a file, or - for standard input")
    add_option_flags(parser)
    parser.add_argument("--split-input-file", action="store_true", help="treat the parts between `// -----` alone")
    parser.add_argument("--verify-diagnostics", action="store_true", help="expect `// expected-error @+1 {{text}}`")
    parser.add_argument("--print-locations", action="store_true")
    parser.add_argument("--print-ir-after-all", action="store_true", help="print the IR after each pass, to stderr")
    parser.add_argument("--timing", action="store_true", help="print the time of each pass, to stderr")
    group = parser.add_argument_group("passes, in the pipeline's order")
    group.add_argument("--pipeline", action="store_true", help="every pass that `ttc compile` runs at this level")
    for name in (LEGALIZE, *(step.name for step in PASSES + KERNEL_PASSES)):
        group.add_argument(f"--{name}", dest="passes", action="append_const", const=name, default=[])


def _parts(text: str) -> Iterator[str]:
    """Each behind as many blank lines as keep its line numbers."""
    lines = 0
    for part in re.split(r"(?m)^// -----.*$", text):
        yield "\n" * lines + part
        lines += part.count("\n")


def _transform(compilation: Compilation, arguments: argparse.Namespace, seconds: dict[str, float]) -> str:
    by_name, context = {step.name: step for step in PASSES + KERNEL_PASSES}, pass_context(compilation.options)

    @contextlib.contextmanager
    def stage(name: str) -> Iterator[None]:
        compilation.stage, start = name, time.perf_counter()
        yield
        seconds[name] = seconds.get(name, 0) + time.perf_counter() - start
        if arguments.print_ir_after_all and name in arguments.passes:
            text = module.text(locations=arguments.print_locations)
            print(f"// -----// IR Dump After {name} //----- //\n{text}", file=sys.stderr)

    with compiling(compilation):
        with stage("parse"):
            parsed = parse(compilation.source, compilation.name)
        with stage(LEGALIZE if LEGALIZE in arguments.passes else "parse"):
            module = legalize(parsed, context) if LEGALIZE in arguments.passes else Module.adopt(parsed)
            context = on_mesh_of(module, context)
        for step in (by_name[name] for name in arguments.passes if name != LEGALIZE):
            with stage(step.name):
                for function in module.functions:
                    step.run(function, context)
        with stage("print"):
            return module.text(locations=arguments.print_locations)


def _timing_report(seconds: dict[str, float]) -> str:
    total = sum(seconds.values())
    seconds = seconds | {"total": total}
    rows = [f"{spent:10.4f} {spent / (total or 1):7.1%}  {name}" for name, spent in seconds.items()]
    return "\n".join(["Execution time report", "   seconds   share  pass", *rows])


def _mismatch(text: str, error: CompileError | None) -> str:
    expected = [
        (number + int(found[1] or 0), found[2])
        for number, line in enumerate(text.splitlines(), 1)
        if (found := _EXPECTATION.search(line))
    ]
    met = [(line, words) for line, words in expected if error and f":{line}:" in error.location and words in str(error)]
    missing = [f"line {line}: expected an error with: {words}" for line, words in expected if (line, words) not in met]
    return "\n".join(missing + ([f"unexpected: {error}"] if error and not met else []))


def run(arguments: argparse.Namespace) -> int:
    options, model = read_options(arguments), read_model(arguments.file)
    if isinstance(model.source, bytes) and (arguments.split_input_file or arguments.verify_diagnostics):
        raise InputError("only text can be split, or hold expected errors", location=model.name)
    if arguments.pipeline and arguments.passes:
        raise InputError("give --pipeline or single passes, not both")
    if arguments.pipeline:
        arguments.passes = [LEGALIZE, *(step.name for step in PASSES if step.level <= options.optimization_level)]
    parts = _parts(str(model.source)) if arguments.split_input_file else [model.source]
    failed, seconds = False, dict[str, float]()
    for index, part in enumerate(parts):
        error = None
        compilation = Compilation(part, model.name, options, passes=arguments.passes)
        try:
            print("// -----\n" * bool(index) + _transform(compilation, arguments, seconds))
        except CompileError as raised:
            error = raised
        if problem := _mismatch(str(part), error) if arguments.verify_diagnostics else error:
            print(problem, file=sys.stderr)
            failed = True
    if arguments.timing:
        print(_timing_report(seconds), file=sys.stderr)
    return int(failed)
