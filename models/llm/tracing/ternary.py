"""Linear layers whose weights are -1, 0 or 1 times a scale, as BitNet's are. The compiler gets them as int2."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

_LEAST_SCALE = 1e-5  # as in transformers
_BITNET = "transformers.integrations.bitnet"  # it takes seconds to import, and is there if a model has its layers


class TernaryLinear(nn.Module):
    """`signs` only stands for what `find_signs` gives, so that no more than one layer's are in memory at a time."""

    def __init__(self, layer: Any, scale: Tensor, find_signs: Callable[[], Tensor]) -> None:
        super().__init__()
        self.find_signs, self.rounds_input = find_signs, type(layer) is not nn.Linear
        self.signs = nn.Buffer(torch.empty(layer.out_features, layer.in_features, dtype=torch.int8))
        self.scale = nn.Buffer(scale.detach().reshape(()).clone())
        self.bias = None if layer.bias is None else nn.Buffer(layer.bias.detach())
        self.rms_norm = getattr(layer, "rms_norm", None) or nn.Identity()

    @property
    def weight(self) -> Tensor:
        return self.signs.to(self.scale.dtype) * self.scale

    def forward(self, x: Tensor) -> Tensor:
        x = self.rms_norm(x)
        x = sys.modules[_BITNET].ActQuant.apply(x) if self.rounds_input else x
        x = nn.functional.linear(x, self.signs.to(x.dtype)) * self.scale.to(x.dtype)
        return x if self.bias is None else x + self.bias


@contextlib.contextmanager
def ternary_layers(model: Any) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for name, layer in list(model.named_modules()):
            if layer is not model.get_output_embeddings() and (ternary := _as_ternary(layer)):
                model.set_submodule(name, ternary)
                undo.callback(model.set_submodule, name, layer)
        yield


@torch.no_grad()
def _as_ternary(layer: Any) -> TernaryLinear | None:
    if type(layer) is not nn.Linear and type(layer).__module__ != _BITNET:
        return None
    weight = layer.weight.detach()
    if not weight.is_floating_point():
        unpack = torch.compiler.set_stance("force_eager")(sys.modules[_BITNET].unpack_weights)
        return TernaryLinear(layer, 1 / layer.weight_scale, lambda: unpack(weight, torch.int8))
    if getattr(layer, "online_quant", False):
        factor = 1 / weight.float().abs().mean().clamp(min=_LEAST_SCALE)
        return TernaryLinear(layer, (1 / factor).to(weight.dtype), lambda: (weight.float() * factor).round().sign())
    if len(weight[0].unique()) > 3 or not ((weight == 0) | (weight.abs() == (size := weight.abs().max()))).all():
        return None
    if hasattr(layer, "weight_scale") and layer.bias is not None:  # it scales its bias too
        return None
    return TernaryLinear(layer, size * getattr(layer, "weight_scale", 1), weight.sign)
