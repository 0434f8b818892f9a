"""From TTNN IR to the runtime's program."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Mapping
from typing import Any

from ttc.compiler.cpp import kernel_sources
from ttc.dialects import ttnn
from ttc.dialects.kit import Block, Module, Tensor
from ttc.dialects.kit.locations import describe
from ttc.hardware.program import Program, Region, Value
from ttc.passes.context import PassContext


def write_program(module: Module, context: PassContext, options: Mapping[str, Any]) -> Program:
    numbers: dict[Tensor, int] = collections.defaultdict(itertools.count().__next__)
    source_line = functools.cache(describe)

    def region(block: Block) -> Region:
        arguments = tuple(Value(numbers[argument], argument.spec) for argument in block.arguments)
        operations = []
        for op in block.body:
            record = op.record(numbers.__getitem__)
            regions, location = tuple(map(region, op.blocks)), source_line(op.location)
            more: dict[str, Any] = (
                {"sources_": kernel_sources(op.kernel.kernel)} if isinstance(op, ttnn.GenericOp) else {}
            )
            operations.append(dataclasses.replace(record, regions=regions, location=location, **more))
        return Region(arguments, tuple(operations), tuple(Value(numbers[value], value.spec) for value in block.results))

    function = module.functions[0]
    main, notes = region(function.block), tuple(context.notes)
    described = function.argument_names, function.donated, options, notes
    shardings = context.input_shardings, context.output_shardings
    return Program(module.name, context.target.name, main, *described, context.mesh, *shardings)
