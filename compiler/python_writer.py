"""`--emit python`: a program as a ttnn script that needs neither ttc nor JAX, for an expert to go on tuning."""

from ttc.compiler.script.statements import Script
from ttc.compiler.script.support import host_source, support_source
from ttc.compiler.script.text import INDENT, call_lines, comment, literal
from ttc.hardware.mesh import Sharding
from ttc.hardware.program import Program
from ttc.hardware.targets import target_named
from ttc.runtime.devices.ttnn.refusals import VERSION


def write_python(program: Program) -> str:
    target, script = target_named(program.target), Script(program.mesh)
    results = script.forward.run(program.main, [f"inputs[{index}]" for index in range(len(program.inputs))])
    splitting = []
    if on_mesh := program.mesh.size > 1:
        splitting = [f"{INDENT}inputs = [split(x, *cut) for x, cut in zip(inputs, INPUT_SHARDINGS)]"]
        results = [f"join({name}, {_cut(cut)[1:-1]})" for name, cut in zip(results, program.output_shardings)]
    header = f'''"""A program for {target.name} ({target.chip.arch}), written by ttc for ttnn {VERSION}.

    python SCRIPT [IN.npy ...] [-o OUT.npz]

Without a card, `eval "$(ttc devices --mock-env {target.name})"` first makes it run on ttnn's mock device.
"""

import types

import numpy as np
import ttnn
'''
    opening = f"l1_small_size={target.chip.l1_small_bytes}" + f", mesh={literal(program.mesh.shape)}" * on_mesh
    parts = [
        "\n".join([header, *_inputs(program)]),
        "\n".join(script.configs),
        _function(
            "prepare(device, inputs)",
            "The work on weights and constants, which need not be repeated for each call.",
            [
                f"{INDENT}weights = types.SimpleNamespace()",
                *splitting,
                *script.prepare.lines,
                f"{INDENT}return weights",
            ],
        ),
        _function(
            "forward(device, inputs, weights)",
            "One call. ttnn frees a tensor when its last name is deleted.",
            splitting + script.forward.lines + call_lines("return [", results, INDENT, "]"),
        ),
        support_source(),
        host_source() if script.has_host_ops else "",
        "\n".join(script.constants),
        f'if __name__ == "__main__":\n{INDENT}run_script(INPUTS, prepare, forward, {opening})',
    ]
    return "\n\n\n".join(filter(None, parts)) + "\n"


def _inputs(program: Program) -> list[str]:
    lines = [comment(f"The inputs of {program.name}."), "INPUTS = ["]
    for index, spec in enumerate(program.inputs):
        name = program.input_names[index] if index < len(program.input_names) else ""
        lines.append(f"{INDENT}{literal((spec.dtype, tuple(spec.shape)))},  {comment(f'{index} {name}'.strip())}")
    if program.mesh.size > 1:
        lines += [
            "]",
            comment(
                f"For each, its blocks along each dimension, and the block on each chip of the {program.mesh} mesh."
            ),
        ]
        lines += ["INPUT_SHARDINGS = [", *(f"{INDENT}{_cut(sharding)}," for sharding in program.input_shardings)]
    return [*lines, "]"]


def _cut(sharding: Sharding) -> str:
    return literal((tuple(sharding.splits), tuple(sharding.blocks)))


def _function(signature: str, docstring: str, lines: list[str]) -> str:
    return "\n".join([f"def {signature}:", f'{INDENT}"""{docstring}"""', *lines])
