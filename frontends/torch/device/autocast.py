"""`torch.autocast("tt")`: products in the narrow type, and in float32 what would lose too much in it."""

import functools
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ttc.frontends.torch.storage import NAME

_KEY = torch._C.DispatchKey.AutocastPrivateUse1
_NARROW = (
    *("linear", "matmul", "mm", "bmm", "mv", "addmm", "addmv", "addbmm", "baddbmm", "einsum", "prelu", "convolution"),
    *("conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d.input", "conv_transpose3d.input"),
    "scaled_dot_product_attention",
)
_WIDE = (
    *("softmax.int", "log_softmax.int", "layer_norm", "group_norm", "logsumexp", "exp", "log", "pow.Tensor_Scalar"),
    *("sum", "sum.dim_IntList", "cumsum", "linalg_vector_norm", "cross_entropy_loss", "nll_loss_nd", "kl_div"),
    *("mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss", "binary_cross_entropy_with_logits"),
)


def register(aten: torch.library.Library, others: torch.library.Library) -> None:
    others.fallback(torch.library.fallthrough_kernel, _KEY.name)
    for name in *_NARROW, *_WIDE:
        packet, _, overload = name.partition(".")
        op = getattr(getattr(torch.ops.aten, packet), overload or "default")
        aten.impl(op, functools.partial(_cast, op, name in _NARROW), _KEY.name)


def _cast(op: Any, is_narrow: bool, *args: Any, **kwargs: Any) -> Any:
    dtype = torch.get_autocast_dtype(NAME) if is_narrow else torch.float32

    def cast(x: torch.Tensor) -> torch.Tensor:
        return x.to(dtype) if x.device.type == NAME and x.is_floating_point() and x.dtype != torch.float64 else x

    with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(_KEY)):
        args, kwargs = pytree.tree_map_only(torch.Tensor, cast, (args, kwargs))
        return op(*args, **kwargs)
