"""Custom calls to jaxlib's own kernels, which JAX emits for the CPU and GPUs where a portable op would do."""

from collections.abc import Iterable
from typing import Any

from jaxlib.mlir import ir

PORTABLE = {
    **{f"{platform}_{name}_ffi": f"chlo.{name}" for platform in ("cpu", "cu", "hip") for name in ("lgamma", "digamma")},
    "dce_sink": None,  # only keeps its operand from XLA's removal of dead code
}


def make_portable(ops: Iterable[Any]) -> None:
    for op in ops:
        if op.name == "stablehlo.custom_call" and (target := op.attributes["call_target_name"].value) in PORTABLE:
            if name := PORTABLE[target]:  # a second operand would be a dynamic result's shape
                x = op.operands[0]
                new = ir.Operation.create(name, [x.type], [x], loc=op.location, ip=ir.InsertionPoint(op))
                op.result.replace_all_uses_with(new.result)
            op.erase()
