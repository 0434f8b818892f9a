"""What `torch.export` gives, as StableHLO."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.export.graph_signature import InputKind, OutputKind

from ttc.frontends.torch import arrays, integers
from ttc.frontends.torch.stablehlo import Signature, write_stablehlo
from ttc.frontends.torch.tracing import trace_graph
from ttc.frontends.torch.weights import is_quantised
from ttc.hardware.errors import InputError
from ttc.hardware.tensors import Shape
from ttc.runtime.logs import logger


class Imported(NamedTuple):
    source: bytes  # MLIR bytecode
    state: dict[str, np.ndarray]  # the first values of its first inputs, by name
    constants: frozenset[str]  # the names of the other weights and buffers


def to_stablehlo(
    program: torch.export.ExportedProgram,
    shapes: Sequence[Shape] | None = None,
    *,
    hold_weights: bool = True,
    names: Sequence[str] = (),
    weight_names: Mapping[str, str] | None = None,
    shared: Collection[str] = (),
) -> Imported:
    """A function from the user's tensors to the user's results; int64 ones become int32.

    `shapes`, one for each of those tensors, fix dynamic dimensions, and `names` replace their names, as
    `weight_names` do those of weights. Float weights that are not held come first among the arguments. So do the
    buffers that it updates, which are donated, and whose new values end the results; and those that are `shared`.
    """
    program = without_mutation(program)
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
    stored = {
        n: (weight_names or {}).get(str(specs[n].target), str(specs[n].target)) for n in tensors if n not in given
    }
    updated = _updated(program)
    kept = [n for n, name in stored.items() if n in updated or name in shared]
    tables = [n for n in stored if n not in kept and not arguments[n].is_floating_point()]
    tables = [n for n in tables if not (hold_weights and is_quantised(arguments[n]))]  # or they would be unpacked now
    inputs = [position for position in tensors if position not in tables]

    trace = trace_graph(program.graph_module, arguments, constants=tables)
    if trace.draws:
        raise trace.draws[0].origin.refuse("draws random numbers", "Call model.eval() before you export it.")
    fixed = stored.keys() - kept if hold_weights else set()
    held = {n: arguments[position] for n, position in enumerate(inputs) if position in fixed}
    passed = [position for position in inputs if position not in fixed]
    renamed = dict(zip(given, names)) | {position: stored[position] for position in kept}
    names = [renamed.get(position, specs[position].arg.name) for position in passed]
    results = [
        x if torch.is_tensor(x) else torch.tensor(x)
        for x, spec in zip(trace.outputs, program.graph_signature.output_specs)
        if spec.kind == OutputKind.USER_OUTPUT and x is not None
    ]
    traced, new = dict(zip(inputs, trace.inputs)), {n: trace.outputs[updated[n]] for n in kept if n in updated}
    users = {name: traced[n] for n, name in zip(passed, names) if n in given}
    states = [integers.Kept(stored[n], arguments[n], traced[n], new.get(n)) for n in kept]
    signature = Signature(
        "main",
        [*results, *new.values()],
        donated=[passed.index(n) for n in new],
        held=held,
        input_names=names,
        held_names={n: stored[inputs[n]] for n in held},
    )
    source = write_stablehlo(trace, integers.declare_widths(trace, users, states), signature)
    first_values = {stored[n]: arrays.to_numpy(arguments[n].detach()) for n in kept}
    return Imported(source, first_values, frozenset(stored.values()).difference(first_values))


def without_mutation(program: torch.export.ExportedProgram) -> torch.export.ExportedProgram:
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # of PyTorch about itself
        return program if _is_functional(program.graph) else program.run_decompositions({})


def _updated(program: torch.export.ExportedProgram) -> dict[int, int]:
    """For the position of each buffer that the program updates, the position of its new value."""
    signature, found = program.graph_signature, {}
    positions = {spec.target: position for position, spec in enumerate(signature.input_specs)}
    for number, spec in enumerate(signature.output_specs):
        if spec.kind == OutputKind.USER_INPUT_MUTATION:
            logger.warning("ttc: the model updates an input, but a call leaves its caller's arrays as they are")
        elif spec.kind in (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION):
            found[positions[spec.target]] = number
    return found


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
    strides = [stride if isinstance(stride, int) else stride.node.hint or 0 for stride in declared.stride()]
    if all(isinstance(size, int) for size in (*sizes, declared.storage_offset())):
        return laid_out(declared.shape, declared.dtype, strides, int(declared.storage_offset()), device="meta")
    return laid_out(declared.shape if shape is None else shape, declared.dtype, strides, device="meta")


def laid_out(
    shape: Sequence[int], dtype: torch.dtype, strides: Sequence[int], offset: int | None = None, device: str = "cpu"
) -> torch.Tensor:
    """An input as the exported graph's views expect it. Without an offset, only the order of the strides counts."""
    if offset is None:
        order = sorted(range(len(shape)), key=lambda d: -strides[d])
        return torch.empty_permuted(shape, order, dtype=dtype, device=device)
    extent = offset + 1 + sum(max(size - 1, 0) * stride for size, stride in zip(shape, strides))
    return torch.empty(extent, dtype=dtype, device=device).as_strided(shape, strides, offset)
