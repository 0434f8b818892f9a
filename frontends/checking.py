"""`ttc.check` and `ttc.tune`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from ttc.compiler.accuracy import DEFAULT_PCC, CheckReport, check_program, compile_paired
from ttc.compiler.accuracy.recording import PairedProgram
from ttc.compiler.failures import Compilation
from ttc.compiler.tuning import DEFAULT_RUNS, Tuning, tune_formats
from ttc.frontends.api import example_arrays, read_arguments
from ttc.frontends.functions import plain_array, tokens_for
from ttc.hardware.errors import InputError
from ttc.runtime.conversion import as_array, as_input
from ttc.runtime.devices import device_for
from ttc.runtime.executor import check_input_count
from ttc.runtime.logs import logger
from ttc.runtime.naming import input_label


def check(
    model: Callable[..., Any] | Any, *args: Any, pcc: float = DEFAULT_PCC, device: str | None = None, **options: Any
) -> CheckReport:
    """Run a model, compiled, beside a float64 reference. Print the result to see where accuracy is lost.

    The result is true where every output reaches `pcc`. `model` and the options are those of `ttc.compile`.
    """
    paired, inputs, names = _trial(model, args, options)
    return check_program(paired, inputs, device_for(paired.program, device), pcc, names)


def tune(
    model: Callable[..., Any] | Any,
    *args: Any,
    min_pcc: float = DEFAULT_PCC,
    runs: int = DEFAULT_RUNS,
    device: str | None = None,
    **options: Any,
) -> Tuning:
    """Find the fastest format for each weight with which every output keeps `min_pcc`, in at most so many runs.

    Give the result's `weight_formats` to the option of that name. `model` and the options are those of `ttc.compile`.
    """
    paired, inputs, _ = _trial(model, args, options)
    return tune_formats(paired, inputs, device_for(paired.program, device), min_pcc, runs, logger.info)


def _trial(
    model: Any, args: Sequence[Any], options: Mapping[str, Any]
) -> tuple[PairedProgram, list[np.ndarray], list[str]]:
    """The program, its inputs, and the names of its outputs."""
    leaves = example_arrays(model, args)
    if any(isinstance(leaf, jax.ShapeDtypeStruct) for leaf in leaves):
        raise InputError("a check needs values, not shapes", remedy="Give arrays like those of a real call.")
    source, resolved, trees = read_arguments(model, args, options)
    paired = compile_paired(Compilation(source.source, source.name, resolved, source.shapes))
    program, names = paired.program, []
    tokens = tokens_for(len(program.inputs), len(leaves)) if trees else []
    arrays = [*tokens, *source.state.values(), *(as_array(plain_array(leaf)) for leaf in leaves)]
    check_input_count(program, len(arrays))
    inputs = [as_input(x, spec, input_label(program, i)) for i, (x, spec) in enumerate(zip(arrays, program.inputs))]
    if trees:
        paths = (path for path, _ in jax.tree.leaves_with_path(trees.lowered.out_info))
        names = ["token"] * len(tokens) + ["output" + jax.tree_util.keystr(path) for path in paths]
    return paired, inputs, names
