"""What `torch.export` gives, as StableHLO."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind

from ttc.frontends.torch import integers
from ttc.frontends.torch.stablehlo import Signature, write_stablehlo
from ttc.frontends.torch.tracing import trace_graph
from ttc.frontends.torch.weights import is_quantised
from ttc.hardware.errors import InputError
from ttc.hardware.tensors import Shape


def to_stablehlo(
    program: torch.export.ExportedProgram,
    shapes: Sequence[Shape] | None = None,
    *,
    hold_weights: bool = True,
    names: Sequence[str] = (),
    weight_names: Mapping[str, str] | None = None,
) -> bytes:
    """MLIR bytecode of a function from the user's tensors to the user's results; int64 ones become int32.

    `shapes`, one for each of those tensors, fix dynamic dimensions, and `names` replace their names, as
    `weight_names` do those of weights. Float weights that are not held come first among the arguments. Updates of
    buffers and inputs are dropped, so that each call starts from the saved state.
    """
    if not _is_functional(program.graph):
        program = program.run_decompositions({})
    specs, state = program.graph_signature.input_specs, {**program.state_dict, **program.constants}
    examples = [node.meta.get("val") for node in program.graph.find_nodes(op="placeholder")]
    given = [n for n, spec in enumerate(specs) if spec.kind == InputKind.USER_INPUT and torch.is_tensor(examples[n])]
    if shapes is not None and len(shapes) != len(given):
        raise InputError(f"the program takes {len(given)} tensors, but {len(shapes)} shapes are given")
    arguments: list[Any] = [
        example if spec.kind == InputKind.USER_INPUT else state.get(spec.target)
        for spec, example in zip(specs, examples)
    ]
    for number, position in enumerate(given):
        arguments[position] = _example(specs[position].arg.name, examples[position], shapes[number] if shapes else None)
    tensors = [position for position, x in enumerate(arguments) if torch.is_tensor(x)]
    tables = [n for n in tensors if n not in given and not arguments[n].is_floating_point()]
    tables = [n for n in tables if not (hold_weights and is_quantised(arguments[n]))]  # or they would be unpacked now
    inputs = [position for position in tensors if position not in tables]

    trace = trace_graph(program.graph_module, arguments, constants=tables)
    if trace.draws:
        raise trace.draws[0].origin.refuse("draws random numbers", "Call model.eval() before you export it.")
    held = {n: arguments[position] for n, position in enumerate(inputs) if hold_weights and position not in given}
    targets = {n: str(specs[inputs[n]].target) for n in held}
    held_names = {n: (weight_names or {}).get(target, target) for n, target in targets.items()}
    renamed = dict(zip(given, names))
    names = [renamed.get(position, specs[position].arg.name) for n, position in enumerate(inputs) if n not in held]
    results = [
        x if torch.is_tensor(x) else torch.tensor(x)
        for x, spec in zip(trace.outputs, program.graph_signature.output_specs)
        if spec.kind == OutputKind.USER_OUTPUT and x is not None
    ]
    masks = [x for x, name in zip((x for n, x in enumerate(trace.inputs) if n not in held), names) if "mask" in name]
    widths = integers.declare_widths(trace, masks)
    return write_stablehlo(
        trace, widths, Signature("main", results, held=held, input_names=names, held_names=held_names)
    )


def _is_functional(graph: torch.fx.Graph) -> bool:
    return not any(
        isinstance(node.target, torch._ops.HigherOrderOperator)
        or (isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable)
        for node in graph.nodes
    )


def _example(name: str, declared: torch.Tensor, shape: Shape | None) -> torch.Tensor:
    sizes = [size if isinstance(size, int) else str(size) for size in declared.shape]
    if shape is None and any(isinstance(size, str) for size in sizes):
        raise InputError(f"the input '{name}' has the dynamic shape {sizes}", remedy="Give its sizes.")
    if shape is not None and (
        len(shape) != len(sizes) or any(isinstance(old, int) and old != new for old, new in zip(sizes, shape))
    ):
        raise InputError(f"the input '{name}' has the shape {sizes}, which cannot be {list(shape)}")
    return torch.empty(declared.shape if shape is None else shape, dtype=declared.dtype, device="meta")
