"""The table of decompositions: ours, then PyTorch's."""

from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table

aten = torch.ops.aten
Decomposition = Callable[..., Any]
_OWN: dict[Any, Decomposition] = {}


def decomposition_for(op: Any) -> Decomposition | None:
    if op in _OWN:
        return _OWN[op]
    if op._can_decompose():
        return op.decompose
    return decomposition_table.get(op) or getattr(op, "impl_aten", None)


def decomposes(*ops: Any) -> Callable[[Decomposition], Decomposition]:
    def register(function: Decomposition) -> Decomposition:
        _OWN.update(dict.fromkeys(ops, function))
        return function

    return register
