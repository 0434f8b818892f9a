"""Convolution and pooling."""

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.hardware.tensors import DRAM, TensorSpec
from ttc.passes.lower.forms import Forms, lowers
from ttc.passes.native import window_call, window_operands


@lowers(ttir.Conv2d, ttir.MaxPool2d, ttir.AvgPool2d)
def sliding_window(forms: Forms, op: ttir.Conv2d | ttir.Pool2d) -> Tensor:
    flat, *staged = window_operands(op)
    if forms.is_argument(op.input):  # a picture's three channels would be padded to a tile's 32
        image = forms.load(op.input, TensorSpec(op.input.shape, op.dtype, "row_major", DRAM))
    else:
        image = forms.get(op.input, flat)
    return window_call(op, forms.context, image, *(forms.load(x, spec) for x, spec in zip(op.operands[1:], staged)))
