"""Masks, attention and experts of static shapes, through the interfaces that transformers has for replacing them."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS, batched_mm_experts_forward
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import ALL_MASK_ATTENTION_FUNCTIONS
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from ttc.models.llm.tracing import ops


@contextlib.contextmanager
def layers_for(positions: Tensor) -> Iterator[None]:
    """Within this, the queries of a model stand at `positions`, which are [rows, tokens]."""
    replacements = [
        (ALL_MASK_ATTENTION_FUNCTIONS, "sdpa", functools.partial(_visible, positions)),
        (ALL_MASK_ATTENTION_FUNCTIONS, "eager", functools.partial(_added_mask, positions)),
        (ALL_ATTENTION_FUNCTIONS, "sdpa", _attention),
        # It spells a product with `weights[chosen]`, for which the compiler reads only the chosen experts.
        *((ALL_EXPERTS_FUNCTIONS, name, batched_mm_experts_forward) for name in {*ALL_EXPERTS_FUNCTIONS, "eager"}),
    ]
    with contextlib.ExitStack() as undo:
        for interface, name, function in replacements:
            interface[name] = function
            undo.callback(interface.__delitem__, name)
        yield


def _visible(positions: Tensor, *, kv_length: int, mask_function: Callable[..., Tensor], **rest: Any) -> Tensor:
    """The model's own rule says which keys a query sees, so windows and chunks need no code here."""
    count = functools.partial(torch.arange, dtype=torch.int32)
    rows, tokens = positions.shape
    heads, keys = count(1).view(1, 1, 1, 1), count(kv_length).view(1, 1, 1, -1)
    visible = mask_function(count(rows).view(-1, 1, 1, 1), heads, positions[:, None, :, None], keys)
    return visible.expand(rows, 1, tokens, kv_length)


def _added_mask(positions: Tensor, *, dtype: torch.dtype, **rest: Any) -> Tensor:
    return torch.where(_visible(positions, **rest), positions.new_zeros((), dtype=dtype), torch.finfo(dtype).min)


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **named: Any
) -> tuple[Tensor, None]:
    is_plain = named.get("position_bias") is None and named.get("softcap") is None
    if not is_plain or attention_mask is None or attention_mask.dtype != torch.bool:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **named)
    scale = named.get("scaling") or query.shape[-1] ** -0.5
    return ops.attend(query, key, value, attention_mask, scale).transpose(1, 2).contiguous(), None
