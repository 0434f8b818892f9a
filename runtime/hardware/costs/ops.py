"""The cost of one op."""

import functools

from ttc.runtime.errors import CompileError
from ttc.runtime.hardware.costs import (
    collectives,
    elementwise,
    generic,
    layouts,
    matmul,
    movement,
    reductions,
    transformer,
    windows,
)
from ttc.runtime.hardware.costs.constants import FITTED, Constants
from ttc.runtime.hardware.costs.cost import FREE, Cost
from ttc.runtime.hardware.costs.kernel import Machine
from ttc.runtime.hardware.targets import Chip
from ttc.runtime.program import Operation

MODELS = {
    name: model
    for family in (collectives, elementwise, generic, layouts, matmul, movement, reductions, transformer, windows)
    for name, model in family.MODELS.items()
}

_machine = functools.lru_cache(maxsize=64)(Machine)


def estimate(op: Operation, chip: Chip, constants: Constants = FITTED) -> Cost:
    """The executor's own ops are free, and the host's are not modelled."""
    if model := MODELS.get(op.name):
        return model(op, _machine(chip, constants))
    if op.name.startswith("ttnn."):
        raise CompileError(f"{op.name} has no cost model", location=op.location)
    return FREE
