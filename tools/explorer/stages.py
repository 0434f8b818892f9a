"""A model as chosen passes leave it."""

import dataclasses
from collections.abc import Mapping, Sequence

from ttc.compiler.options import Options
from ttc.compiler.pipeline import LEGALIZE, PASSES, TTIR_PASSES, compile_source, pass_context
from ttc.compiler.program_writer import write_program
from ttc.dialects.context import mlir_context
from ttc.dialects.kit import Module
from ttc.frontends.files import Model
from ttc.hardware.errors import CompileError, InputError, TtcError, choices
from ttc.passes.context import PassContext
from ttc.passes.legalize.entry import is_ttir, module_name
from ttc.passes.legalize.tenstorrent.modules import parse_unwrapped
from ttc.passes.partition import on_mesh_of
from ttc.tools.explorer.graph import INPUT, Stage
from ttc.tools.explorer.stablehlo import read_functions


class _Reached(TtcError):
    """Ends a compilation at the last stage that is wanted, so that a model which fails later can be looked at."""


def stages_of(model: Model, asked: Sequence[str], options: Options) -> list[Stage]:
    """The latest first. By default: StableHLO and what it compiles to, or a file of our own dialects as it is."""
    with mlir_context():
        parsed = parse_unwrapped(model.source, model.name)
        names = _by_pass(asked or ([INPUT] if is_ttir(parsed) else [INPUT, "ttnn"]), options.optimization_level)
        if not names.pop(INPUT, None):
            as_given = []
        elif is_ttir(parsed):
            module = Module.adopt(parsed)
            module.name = module_name(parsed)
            as_given = [_stage(INPUT, module, on_mesh_of(module, pass_context(options)), options)]
        else:
            as_given = read_functions(parsed, options.target)
    return (_compiled(model, names, options) if names else []) + as_given


def _stage(name: str, module: Module, context: PassContext, options: Options) -> Stage:
    return Stage(name, write_program(module, context, dataclasses.asdict(options)))


def _compiled(model: Model, names: Mapping[str, str], options: Options) -> list[Stage]:
    stages: list[Stage] = []

    def keep(name: str, module: Module, context: PassContext) -> None:
        if name in names:
            stages.append(_stage(names[name], module, context, options))
        if len(stages) == len(names):
            raise _Reached(name)

    try:
        compile_source(model.source, options, name=model.name, shapes=model.shapes, watch=keep)
    except _Reached:
        pass
    except CompileError as error:
        error.remedy = f"{error.remedy} `--stage input` shows the file without compiling it.".lstrip()
        raise
    return stages[::-1]


def _by_pass(asked: Sequence[str], level: int) -> dict[str, str]:
    """The passes after which a graph is wanted, with the name of each graph."""
    levels = {INPUT: 0, LEGALIZE: 0} | {step.name: step.level for step in PASSES}
    run = [name for name, lowest in levels.items() if level >= lowest]
    aliases = {"ttir": [step.name for step in TTIR_PASSES if step.name in run][-1], "ttnn": run[-1]}
    for name in asked:
        if name not in (*levels, *aliases, "all"):
            raise InputError(f"unknown stage '{name}'", remedy=choices(name, [*aliases, "all", *levels]))
        if level < levels.get(name, 0):
            raise InputError(f"the pass {name} does not run at -O{level}", remedy=f"Give -O {levels[name]}.")
    return {aliases.get(name, name): name for name in (run if "all" in asked else asked)}
