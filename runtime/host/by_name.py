"""The way in for the scripts of `--emit python`, which carry this file and those that it imports."""

from collections.abc import Sequence
from typing import Any

from ttc.hardware.program import HostOp, Value
from ttc.hardware.tensors import Shape, TensorSpec
from ttc.runtime.host.interpreter import run

Form = tuple[str, Shape]  # an element type and a shape


def run_by_name(name: str, results: Sequence[Form], operands: dict[str, Any], attributes: dict[str, Any]) -> list[Any]:
    """Runs one TTIR op in NumPy."""

    def described(given: Any) -> Any:
        if isinstance(given, list):
            return [described(array) for array in given]
        return Value(0, TensorSpec(given.shape, given.dtype.name))

    arrays = [array for given in operands.values() for array in (given if isinstance(given, list) else [given])]
    values = tuple(Value(0, TensorSpec(shape, dtype)) for dtype, shape in results)
    op = HostOp(name, {key: described(given) for key, given in operands.items()}, attributes, results=values)
    return run(op, arrays)
