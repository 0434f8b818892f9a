"""StableHLO as it is written, in the records that the graph is drawn from."""

import collections
import functools
import itertools
from typing import Any

from jaxlib.mlir import ir

from ttc.dialects.kit.locations import describe
from ttc.dialects.kit.module import read_argument_attributes
from ttc.dialects.kit.types import parse_type
from ttc.hardware.errors import CompileError
from ttc.hardware.program import HostOp, Operation, Program, Region, Value
from ttc.hardware.tensors import TensorSpec
from ttc.passes.legalize.entry import entry_function, functions_of, module_name
from ttc.tools.explorer.graph import INPUT, Stage

MAX_SHOWN_ELEMENTS = 16


def read_functions(module: ir.Module, target: str) -> list[Stage]:
    """The entry function, and then the others."""
    entry = entry_function(module)
    functions = {INPUT: entry}
    callees = {}
    for symbol, function in functions_of(module).items():
        if function.regions[0].blocks:
            callees[f"@{symbol}"] = name = INPUT if function == entry else f"{INPUT} @{symbol}"
            functions[name] = function
    reader, stages = _Reader(), []
    for name, function in functions.items():
        body, (arguments, _) = reader.region(function.regions[0]), read_argument_attributes(function)
        stages.append(Stage(name, Program(module_name(module), target, body, arguments), callees))
    return stages


def _spec(text: str) -> TensorSpec:
    try:
        return parse_type(text)
    except CompileError:  # a dynamic shape, a tuple or a quantised type: shown as it is spelled
        return TensorSpec((), text)


def _spelled(op: Any, name: str) -> str:
    try:
        attribute = op.attributes[name]
    except TypeError:  # the bindings have no class for an array of complex numbers
        return "dense<...>"
    if isinstance(attribute, ir.DenseElementsAttr) and not attribute.is_splat and len(attribute) > MAX_SHOWN_ELEMENTS:
        return str(attribute.type)
    return f"@{attribute.value}" if isinstance(attribute, ir.FlatSymbolRefAttr) else str(attribute)


class _Reader:
    def __init__(self) -> None:
        self._numbers: dict[Any, int] = collections.defaultdict(itertools.count().__next__)
        self._source_line = functools.cache(describe)

    def _values(self, values: Any) -> tuple[Value, ...]:
        return tuple(Value(self._numbers[ir.Value(value)], _spec(str(value.type))) for value in values)

    def region(self, region: Any) -> Region:
        if not region.blocks:
            return Region((), (), ())
        ops = [self._operation(view.operation) for block in region.blocks for view in block.operations]
        arguments = self._values(argument for block in region.blocks for argument in block.arguments)
        return Region(arguments, tuple(ops[:-1]), tuple(ops[-1].inputs) if ops else ())

    def _operation(self, op: Any) -> Operation:
        attributes = {name: _spelled(op, name) for name in op.attributes}
        operands, regions = {"": list(self._values(op.operands))}, tuple(map(self.region, op.regions))
        results, location = self._values(op.results), self._source_line(op.location)
        return HostOp(op.name, operands, attributes, results=results, regions=regions, location=location)
