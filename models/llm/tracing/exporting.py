"""An entry as StableHLO. Its weights are named arguments, so no copy of them passes through the compiler."""

import dataclasses
import inspect
import os
import re
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind

from ttc.frontends.torch import integers
from ttc.frontends.torch.exported import without_mutation
from ttc.frontends.torch.stablehlo import Signature, write_stablehlo
from ttc.frontends.torch.tracing import trace_graph
from ttc.hardware.errors import CompileError
from ttc.models.llm.tracing.entries import Entry
from ttc.models.llm.tracing.sharding import Layout
from ttc.models.llm.tracing.weights import Weights

_OWN_FRAME = re.compile(rf'File "{re.escape(os.path.dirname(__file__))}.*')


class _Exported(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, entry: Entry) -> None:
        super().__init__()
        self.model, self.entry = model, entry
        self.updated: set[str] = set()

    def forward(self, *tensors: torch.Tensor) -> Sequence[torch.Tensor]:
        state = dict(zip(self.entry.state, tensors))
        results, updates = self.entry.function(state, **dict(zip(self.entry.inputs, tensors[len(state) :])))
        self.updated.update(updates)
        return [*results, *(updates[name] for name in state if name in updates)]


def stablehlo_of(entry: Entry, weights: Weights, layout: Layout | None, largest: int) -> bytes:
    """No token or position is above `largest`."""
    given = {**entry.state, **entry.inputs}
    program, updated = _export(entry, weights.model)
    stored, user_names = {**program.state_dict, **program.constants}, iter(given)
    arguments, names, constants = [], [], []
    for spec, node in zip(program.graph_signature.input_specs, program.graph.find_nodes(op="placeholder")):
        if spec.kind == InputKind.USER_INPUT:
            names.append(next(user_names))
            arguments.append(given[names[-1]])
            continue
        arguments.append(stored[spec.target])
        if node.users and (name := weights.name_of(arguments[-1])):
            names.append(name)
        else:
            constants.append(len(arguments) - 1)

    trace = trace_graph(program.graph_module, arguments, constants)
    if trace.draws:
        raise trace.draws[0].origin.refuse("draws random numbers", "")
    trace.checks.clear()  # they are of tokens and positions, which the runtime holds in range before any call
    signature = Signature(
        entry.name,
        trace.outputs,
        donated=[names.index(name) for name in updated],
        parameters={position for position, name in enumerate(names) if name not in given},
        input_names=names,
        shardings=layout.shardings(names, [""] * (len(trace.outputs) - len(updated)) + updated) if layout else None,
        mesh_rows=layout.rows if layout else None,
    )
    widths = integers.choose_widths(trace, [largest] * len(trace.inputs))
    signs = {id(x): torch.int2 for x, name in zip(trace.inputs, names) if name in weights.ternary}
    return write_stablehlo(trace, dataclasses.replace(widths, others=signs), signature)


def _export(entry: Entry, model: Any) -> tuple[torch.export.ExportedProgram, list[str]]:
    """Also gives the names of the states whose new values end its results."""
    module = _Exported(model, entry)
    with torch.no_grad(), torch.compiler.set_stance("force_eager"), warnings.catch_warnings(action="ignore"):
        program = without_mutation(torch.export.export(module, (*entry.state.values(), *entry.inputs.values())))
    for spec in program.graph_signature.output_specs:
        if spec.kind != OutputKind.USER_OUTPUT:
            raise CompileError(f"it changes {spec.target} as it runs, which all users would share")
    for node in program.graph.find_nodes(op="call_function", target=torch.ops.aten._assert_tensor_metadata.default):
        program.graph.erase_node(node)
    program.graph.eliminate_dead_code()
    for node in program.graph.nodes:  # so that an op of the model has its line there
        if os.path.dirname(inspect.getfile(type(model))) in (node.stack_trace or ""):
            node.stack_trace = _OWN_FRAME.sub("", node.stack_trace)
    if entry.is_batched and program.graph.find_nodes(op="call_function", target=torch.ops.ttc.shared_position.default):
        cause = "it takes positions from the length of its cache, so all users would have to be at the same one"
        raise CompileError(cause, remedy="Compile it for one user.")
    return program, [name for name in entry.state if name in module.updated]
