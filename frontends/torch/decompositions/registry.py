"""The table of decompositions: ours, then PyTorch's."""

from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table

aten = torch.ops.aten
Decomposition = Callable[..., Any]
_OWN: dict[Any, Decomposition] = {}


def is_composite(op: Any) -> bool:
    """Whether eager mode too runs it as other ops."""
    return bool(op._can_decompose() and not op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CPU))


def decomposition_for(op: Any) -> Decomposition | None:
    if own := _OWN.get(op) or _OWN.get(op.name()):
        return own
    composite = op.decompose if op._can_decompose() else None
    if is_composite(op):
        return composite
    return decomposition_table.get(op) or composite or getattr(op, "impl_aten", None)


def decomposes(*ops: Any) -> Callable[[Decomposition], Decomposition]:
    """The op of a package that may be absent is given by its name."""

    def register(function: Decomposition) -> Decomposition:
        _OWN.update(dict.fromkeys(ops, function))
        return function

    return register
