"""Partitions and legalises a module. The result names its mesh in an attribute, so its text compiles again."""

import dataclasses

from jaxlib.mlir import ir

from ttc.dialects.kit import Module
from ttc.dialects.kit.attributes import decode, spell
from ttc.hardware.errors import CompileError
from ttc.hardware.mesh import Partition
from ttc.hardware.targets import Target
from ttc.passes.context import PassContext
from ttc.passes.legalize.entry import entry_as_main
from ttc.passes.legalize.module import to_ttir
from ttc.passes.partition.shardy import partition, require_chips

_ATTRIBUTE = "ttcore.partition"


def legalize_part(source: ir.Module, target: Target) -> Module:
    with entry_as_main(source):
        parts = partition(source, target)
    module = to_ttir(source, parts.mesh)
    if parts.mesh.size > 1:
        module.handle.operation.attributes[_ATTRIBUTE] = ir.Attribute.parse(spell(parts.encode()))
    return module


def on_mesh_of(module: Module, context: PassContext) -> PassContext:
    attributes = module.handle.operation.attributes
    if _ATTRIBUTE not in attributes:
        return context
    try:
        parts = Partition.decode(decode(attributes[_ATTRIBUTE]))
    except (TypeError, ValueError) as error:
        raise CompileError(f"'{_ATTRIBUTE}' is malformed: {error}") from error
    require_chips(parts.mesh.size, context.target)
    return dataclasses.replace(context, mesh=parts.mesh, input_shardings=parts.inputs, output_shardings=parts.outputs)
