"""One definition for each call of ttnn. The mock device is the judge of its rule, and ttsim of its values."""

from collections.abc import Mapping, Sequence
from typing import Any

from ttc.hardware.errors import DeviceError
from ttc.hardware.ops import (  # noqa: F401 (they declare the calls)
    attention,
    collectives,
    convolution,
    elementwise,
    experts,
    generic,
    heads,
    indexing,
    layouts,
    matmul,
    movement,
    normalization,
    pooling,
    reductions,
    rotary,
)
from ttc.hardware.ops.definition import DeviceOp
from ttc.hardware.program import DECLARED, HostOp, Operands, Operation, Region, Value

CALLS = {name: kind for name, kind in DECLARED.items() if issubclass(kind, DeviceOp)}


def operation(
    name: str,
    operands: Operands,
    attributes: Mapping[str, Any],
    results: Sequence[Value],
    regions: tuple[Region, ...] = (),
    location: str = "",
) -> Operation:
    """Any op, from its plain form."""
    if name.startswith("ttir."):
        return HostOp(name, operands, attributes, results=tuple(results), regions=regions, location=location)
    if name not in DECLARED:
        raise DeviceError(f"{name} is not an op that this runtime knows", location=location, remedy="Upgrade ttc.")
    try:
        return DECLARED[name].read(operands, attributes, results, regions=regions, location=location)
    except DeviceError as error:
        raise DeviceError(f"{name}: {error.cause}", location=location, remedy=error.remedy) from None
