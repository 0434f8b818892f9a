"""Quantised tensors, which are held as their integers."""

import re
from typing import Any

import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.kit.types import parse_type
from ttc.dialects.ttir import build
from ttc.hardware.tensors import TensorSpec
from ttc.passes.legalize.reader import Source, handles
from ttc.passes.legalize.tenstorrent.ttir.registry import reads

_TYPE = re.compile(r"!quant\.uniform<(?P<kind>[iu])(?P<bits>\d+):\w+(?::(?P<axis>\d+))?, \{?(?P<steps>[^{}<>]+)\}?>")


def stored_spec(tensor_type: Any) -> TensorSpec:
    return parse_type(
        _TYPE.sub(lambda found: f"{'ui' if found['kind'] == 'u' else 'i'}{found['bits']}", str(tensor_type))
    )


def _along(x: Tensor, values: Tensor, axis: int | None) -> Tensor:
    return build.reshape(build.cast(values, "float32"), () if axis is None else build.along(values.size, axis, x.rank))


@reads("quantize_unrolled")
def quantise(x: Tensor, scale: Tensor, zero: Tensor, *, axis: int | None = None) -> Tensor:
    """The cast to the result's type saturates."""
    steps = build.elementwise(ttir.Round, build.divide(build.cast(x, "float32"), _along(x, scale, axis)))
    return build.add(steps, _along(x, zero, axis))


@reads("dequantize_unrolled")
def dequantise(x: Tensor, scale: Tensor, zero: Tensor, *, axis: int | None = None) -> Tensor:
    return build.multiply(build.subtract(build.cast(x, "float32"), _along(x, zero, axis)), _along(x, scale, axis))


@handles("ttir.quantize", "ttir.dequantize", "ttir.requantize")
def convert(op: Source) -> Tensor:
    (x,) = op.operands
    for value, change in (op.handle.operands[0], dequantise), (op.handle.result, quantise):
        if found := _TYPE.search(str(value.type)):
            pairs = np.array([(*step.split(":"), 0)[:2] for step in found["steps"].split(",")], np.float32)
            x = change(x, *map(build.constant, pairs.T.copy()), axis=found["axis"] and int(found["axis"]))
    return build.cast(x, op.spec.dtype)
