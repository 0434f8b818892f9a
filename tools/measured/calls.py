"""The column `call`: a whole ttnn call as JSON, so that it is priced exactly as the compiler prices it."""

import json
from typing import Any

from ttc.hardware.errors import DeviceError
from ttc.hardware.ops import CALLS, DeviceOp
from ttc.hardware.program import Value
from ttc.hardware.targets import Chip
from ttc.hardware.tensors import Memory, TensorSpec
from ttc.tools.measured.table import Row


def call_text(op: DeviceOp) -> str:
    operands = {
        name: {"each": [value.spec for value in given]} if isinstance(given, list) else given.spec
        for name, given in op.operands.items()
    }
    attributes = {name: value for name, value in op.attributes.items() if name != "sources"}  # a kernel's C++
    whole = {"operands": operands, "attributes": attributes, "results": [value.spec for value in op.results]}
    return json.dumps(whole, separators=(",", ":"))


def _value(spec: Any) -> Value:
    shape, dtype, layout, (buffer, sharding, grid, cores, shard) = spec
    return Value(0, TensorSpec(tuple(shape), dtype, layout, Memory(buffer, sharding, tuple(grid), cores, tuple(shard))))


def call_of(row: Row, chip: Chip) -> DeviceOp:
    try:
        whole = json.loads(row["call"])
        operands: dict[str, Value | list[Value]] = {
            name: list(map(_value, given["each"])) if isinstance(given, dict) else _value(given)
            for name, given in whole["operands"].items()
        }
        op = CALLS[row["op"]].read(operands, whole["attributes"], list(map(_value, whole["results"])))
        op.scratch(chip)
    except (DeviceError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
        raise row.refuse("call", "Leave it, `op` and `arch` as `ttc profile --device ttnn` wrote them.") from None
    return op
