"""The kernels of the device `tt` in PyTorch's dispatcher. Importing this registers them."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ttc.frontends.import_hooks import after_import
from ttc.frontends.torch.device import KEY, autocast, eager
from ttc.frontends.torch.storage import NAME, memory
from ttc.frontends.torch.storage.layouts import Layout

aten = torch.ops.aten
_VIEWS = (
    *(aten.view.default, aten.as_strided.default, aten._reshape_alias.default, aten.unfold.default),
    *(aten.view_as_real.default, aten.view_as_complex.default, aten.is_set_to.default),
    *(aten.set_.source_Storage_storage_offset, aten.set_.source_Storage, aten.set_.source_Tensor),
)
# PyTorch would take these apart, or ask for a kernel of another name.
_WHOLE = (
    *(aten.convolution.default, aten.convolution_backward.default, aten.native_layer_norm.default),
    *(aten.native_group_norm.default, aten.embedding.default, aten.index_put.default, aten.index_put_.default),
    *(aten.index.Tensor, aten.constant_pad_nd.default, aten.slice_backward.default, aten.select_backward.default),
)


def allocate(name: str, size: Sequence[int], *args: Any, device: torch.device, **kwargs: Any) -> Tensor:
    if device.index:
        raise RuntimeError(f"there is no device {device}: PyTorch's tensors lie on one chip, {NAME}:0")
    # Autograd counts its threads at the first backward pass, which may have come before the device.
    torch._C._set_multithreading_enabled(False)
    function: Any = torch.empty_strided if name == "empty_strided" else torch.empty
    kwargs.pop("pin_memory", None)
    return memory.empty_like(function(size, *args, device="meta", **kwargs))


def _emptied(x: Tensor) -> Tensor:
    return memory.point_at(x, memory.new_storage(0, x.dtype), Layout((0,), (1,), 0, x.dtype))


def _may_swap(first: Tensor, second: Tensor) -> bool:
    """So `model.to` moves each parameter within its object, and tied weights and optimizers keep hold of it."""
    return all(x.layout == torch.strided and x.device.type in ("cpu", NAME) for x in (first, second))


def _allow_flex_attention() -> None:
    """PyTorch has a fixed list of the devices that may call it."""
    flex: Any = sys.modules["torch.nn.attention.flex_attention"]
    validate = flex._validate_device

    def validate_others(query: Tensor, key: Tensor, value: Tensor) -> None:
        if query.device.type != NAME:
            validate(query, key, value)

    flex._validate_device = validate_others


_aten, _others = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
_others.fallback(eager.run, KEY)
for _op, _kernel in {
    **{op: functools.partial(op.redispatch, memory.METADATA) for op in _VIEWS},
    **{op: functools.partial(eager.run, op) for op in _WHOLE},
    **dict.fromkeys((aten.fill_.Scalar, aten.fill_.Tensor, aten.zero_.default), eager.fill),
    aten.copy_.default: eager.copy,
    aten.resize_.default: eager.resize,
    aten.set_.default: _emptied,
    aten.native_batch_norm.default: eager.batch_norm,
    aten._has_compatible_shallow_copy_type.default: _may_swap,
}.items():
    _aten.impl(_op, _kernel, KEY)
_aten.impl(aten._has_compatible_shallow_copy_type.default, _may_swap, f"Autograd{KEY}")
autocast.register(_aten, _others)
after_import("torch.nn.attention.flex_attention", _allow_flex_attention)
