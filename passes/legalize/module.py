"""A StableHLO module to one TTIR function."""

from collections.abc import Iterator, Sequence
from typing import Any

from jaxlib.mlir import ir

from ttc.dialects.kit import Module, Return, Tensor, remove_dead
from ttc.dialects.kit.attributes import decode
from ttc.dialects.kit.locations import describe
from ttc.dialects.kit.module import read_argument_attributes, read_parameters
from ttc.dialects.kit.types import dynamic_shape_error
from ttc.hardware.errors import CompileError
from ttc.hardware.mesh import ONE_CHIP, Mesh
from ttc.hardware.tensors import Shape
from ttc.passes.legalize import (  # noqa: F401  (each registers its ops)
    batch_norm,
    bits,
    collectives,
    control_flow,
    elementwise,
    indexing,
    movement,
    named_calls,
    products,
    reduce,
    sorting,
    windows,
)
from ttc.passes.legalize.entry import entry_function, functions_of, is_ttir, module_name
from ttc.passes.legalize.expand import expand, fix_shapes
from ttc.passes.legalize.reader import HANDLERS, Reader
from ttc.passes.naming import CONSTANT_NAMES


def supported_ops() -> list[str]:
    return sorted(HANDLERS)


def legalize_module(source: ir.Module, shapes: Sequence[Shape] | None = None) -> Module:
    """For one chip. A module that is TTIR already is verified, and kept."""
    return adopt_ttir(source) if is_ttir(source) else to_ttir(make_plain(source, shapes))


def adopt_ttir(source: ir.Module) -> Module:
    entry = entry_function(source)
    for function in functions_of(source).values():
        if function != entry:
            function.erase()
    module = Module.adopt(source)
    if any(value.spec.on_device for op in module.functions[0].block.walk() for value in op.results):
        raise CompileError("this is TTNN, which is compiled already", remedy="Give the StableHLO or TTIR.")
    return module


def make_plain(source: ir.Module, shapes: Sequence[Shape] | None) -> ir.Module:
    """StableHLO alone, with static shapes."""
    entry = entry_function(source)
    name = entry.attributes["sym_name"]
    entry.attributes["sym_name"] = ir.StringAttr.get("main")  # which StableHLO's passes look for
    if shapes is not None:
        fix_shapes(source, entry, shapes)
    elif dynamic := next((x.type for x in entry.arguments if not getattr(x.type, "has_static_shape", True)), None):
        raise dynamic_shape_error(str(dynamic), describe(entry.location))
    source = expand(source)
    entry_function(source).attributes["sym_name"] = name
    return source


def to_ttir(source: ir.Module, mesh: Mesh = ONE_CHIP) -> Module:
    entry, reader = entry_function(source), Reader(functions_of(source), {}, {}, mesh=mesh)
    block, module = entry.regions[0].blocks[0], Module(ir.Module.create(), module_name(source))
    name, specs = decode(entry.attributes["sym_name"]), [reader.spec_of(argument) for argument in block.arguments]
    function = module.add_function(
        name, specs, entry.location, *read_argument_attributes(entry), read_parameters(entry)
    )
    if CONSTANT_NAMES in entry.attributes:
        function.handle.attributes[CONSTANT_NAMES] = entry.attributes[CONSTANT_NAMES]
    with function.block.at_end(entry.location):
        Return(tuple(_flatten(reader.run(block, function.block.arguments))))
    remove_dead(function.block)
    return module


def _flatten(values: Sequence[Any]) -> Iterator[Tensor]:
    for value in values:
        yield from _flatten(value) if isinstance(value, tuple) else [value]
