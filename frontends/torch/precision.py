"""How exact PyTorch is set to make float32 products and convolutions, in JAX's words."""

from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

from ttc.frontends.torch.steps import Step

WIDENED = "ttc_widened"  # marks the nodes that PyTorch makes of an op on narrower floats
_NAMES = {"tf32": "high", "bf16": "default"}


class Precisions(NamedTuple):
    products: str
    convolutions: str

    def of(self, step: Step) -> str:
        if step.is_widened or is_narrow(step.args):
            return "default"
        return self.convolutions if step.op._opname.startswith("convolution") else self.products


def current_precisions() -> Precisions:
    """`torch.set_float32_matmul_precision` sets both backends' products, and leaves convolutions to cuDNN's switch."""
    backends = torch.backends
    looser = [x for x in (backends.mkldnn.matmul.fp32_precision, backends.cuda.matmul.fp32_precision) if x in _NAMES]
    convolutions = "default" if backends.cudnn.conv.fp32_precision in _NAMES else "highest"
    return Precisions(_NAMES[looser[0]] if looser else "highest", convolutions)


def is_narrow(operands: Any) -> bool:
    """The first float decides, since a mask or a scale that follows may be wider than the op."""
    floats = (x for x in pytree.tree_leaves(operands) if torch.is_tensor(x) and x.is_floating_point())
    return next((x.itemsize < torch.float32.itemsize for x in floats), False)
