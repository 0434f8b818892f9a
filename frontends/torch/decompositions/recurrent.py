"""The form that PyTorch gives an LSTM on the CPU. It takes the other recurrent layers apart itself."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ttc.frontends.torch.decompositions.registry import aten, decomposes


@decomposes(aten.mkldnn_rnn_layer.default)
def lstm_layer(x: Tensor, weight: Tensor, recurrence: Tensor, *rest: Any) -> Sequence[Tensor]:
    """One direction of one layer, over [steps, batch, features]."""
    bias, recurrent_bias, first_hidden, first_cell, is_reversed, _, _, size, _, has_biases = rest[:10]
    hidden, cell, states = first_hidden.reshape(-1, size), first_cell.reshape(-1, size), []
    steps = functional.linear(x, weight, bias + recurrent_bias if has_biases else None).unbind()
    order = -1 if is_reversed else 1
    for step in steps[::order]:
        admit, keep, candidate, emit = (step + functional.linear(hidden, recurrence)).chunk(4, -1)
        cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
        hidden = emit.sigmoid() * cell.tanh()
        states.append(hidden)
    workspace = torch.empty(0, dtype=torch.uint8)
    return torch.stack(states[::order]), hidden.reshape(first_hidden.shape), cell.reshape(first_cell.shape), workspace
