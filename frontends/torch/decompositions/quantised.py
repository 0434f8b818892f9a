"""The ops that PT2E quantisation leaves in a graph, and those that train a model for it. All compute in float32."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.ao.quantization.fx._decomposed  # (registers its ops)
from torch import Tensor

from ttc.frontends.torch.decompositions.registry import aten, decomposes

ops = torch.ops.quantized_decomposed


def _float(x: Any) -> Any:
    return x.float() if isinstance(x, Tensor) else x


def _levels(x: Tensor, scale: Any, zero: Any) -> Tensor:
    return (x.float() * (1 / _float(scale))).round() + _float(zero)


def _values(levels: Tensor, scale: Any, zero: Any, dtype: torch.dtype | None) -> Tensor:
    centred = levels.float() - _float(zero) if isinstance(zero, Tensor) or zero else levels.float()
    return (centred * _float(scale)).to(dtype or torch.float32)


def _along(x: Tensor, axis: int, *vectors: Tensor | None) -> list[Tensor | None]:
    return [v if v is None else v.reshape(-1, *[1] * (x.dim() - 1 - axis % x.dim())) for v in vectors]


def _in_groups(x: Tensor, scale: Tensor, zero: Tensor | None) -> list[Any]:
    return [v if v is None else v.reshape(len(x), scale.numel() // len(x), -1) for v in (x, scale, zero)]


def _overloads(packet: Any) -> Sequence[Any]:
    return packet.default, packet.tensor, packet.tensor2


@decomposes(*_overloads(ops.quantize_per_tensor))
def quantise(x: Tensor, scale: Any, zero: Any, low: Any, high: Any, dtype: torch.dtype) -> Tensor:
    return _levels(x, scale, zero).clamp(_float(low), _float(high)).to(dtype).reshape(x.shape)


@decomposes(*_overloads(ops.dequantize_per_tensor))
def dequantise(x: Tensor, scale: Any, zero: Any, *grid: Any, out_dtype: torch.dtype | None = None) -> Tensor:
    return _values(x, scale, zero, out_dtype).reshape(x.shape)


@decomposes(ops.quantize_per_channel.default)
def quantise_channels(x: Tensor, scale: Tensor, zero: Tensor, axis: int, *grid: Any) -> Tensor:
    return quantise(x, *_along(x, axis, scale, zero), *grid)


@decomposes(ops.dequantize_per_channel.default)
def dequantise_channels(x: Tensor, scale: Tensor, zero: Tensor | None, axis: int, *grid: Any, **named: Any) -> Tensor:
    return dequantise(x, *_along(x, axis, scale, zero), **named)


@decomposes(ops.quantize_per_token.default)
def quantise_rows(x: Tensor, scale: Tensor, zero: Tensor, low: int, high: int, dtype: torch.dtype) -> Tensor:
    """This one rounds after it has added the zero point, which decides a tie otherwise."""
    return (x.float() * (1 / scale.float()) + zero.float()).round().clamp(low, high).to(dtype)


@decomposes(ops.dequantize_per_token.default)
def dequantise_rows(x: Tensor, scale: Tensor, zero: Tensor, *rest: Any) -> Tensor:
    return _values(x, scale, zero, rest[-1])


@decomposes(ops.quantize_per_channel_group.default)
def quantise_groups(x: Tensor, scale: Tensor, zero: Tensor, *rest: Any) -> Tensor:
    return quantise_rows(*_in_groups(x, scale, zero), *rest[:3]).reshape(x.shape)


@decomposes(ops.dequantize_per_channel_group.default)
def dequantise_groups(x: Tensor, scale: Tensor, zero: Tensor | None, *rest: Any) -> Tensor:
    return dequantise_rows(*_in_groups(x, scale, zero), *rest).reshape(x.shape)


@decomposes(ops.choose_qparams.tensor)
def choose_grid(x: Tensor, low: int, high: int, least: float, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    smallest, largest = x.float().min().clamp(max=0), x.float().max().clamp(min=0)
    scale = ((largest - smallest) / (high - low)).clamp(min=least)
    return scale.reshape(1), (low - (smallest / scale).round()).long().clamp(low, high).reshape(1)


@decomposes(ops.choose_qparams_symmetric.tensor)
def choose_symmetric_grid(x: Tensor, low: int, high: int, least: float, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    scale = (x.float().abs().max() / ((high - low) / 2)).clamp(min=least)
    return scale.reshape(1), torch.tensor([128 * (dtype == torch.uint8)])


@decomposes(ops.choose_qparams_per_token.default)
def choose_row_grids(x: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    scale = x.float().abs().amax(-1, keepdim=True).clamp(min=1e-5) / torch.iinfo(dtype).max
    return scale, torch.zeros_like(scale)


@decomposes(ops.choose_qparams_per_token_asymmetric.default)
def choose_asymmetric_row_grids(x: Tensor, dtype: torch.dtype) -> Any:
    scale, zero = ops._choose_qparams_per_token_asymmetric_impl(x.float(), dtype)
    return scale, zero.clamp(-128, 127)  # changes no value, and shows that 32 bits hold them


@decomposes(aten.fake_quantize_per_tensor_affine_cachemask.default)
def round_to_grid(x: Tensor, scale: Any, zero: Any, low: int, high: int) -> tuple[Tensor, Tensor]:
    """With where the gradient passes."""
    levels = _levels(x, scale, zero)
    return _values(levels.clamp(low, high), scale, zero, x.dtype), (levels >= low) & (levels <= high)


@decomposes(aten.fake_quantize_per_channel_affine_cachemask.default)
def round_channels_to_grid(x: Tensor, scale: Tensor, zero: Tensor, axis: int, *ends: int) -> tuple[Tensor, Tensor]:
    return round_to_grid(x, *_along(x, axis, scale, zero), *ends)


@decomposes(aten._fake_quantize_per_tensor_affine_cachemask_tensor_qparams.default)
def round_if_enabled(x: Tensor, scale: Tensor, zero: Tensor, enabled: Tensor, *ends: int) -> tuple[Tensor, Tensor]:
    rounded, passes = round_to_grid(x, scale.reshape(()), zero.reshape(()), *ends)
    is_off = enabled.reshape(()) == 0
    return torch.where(is_off, x, rounded), passes | is_off


@decomposes(aten._weight_int8pack_mm.default)
def product_with_bytes(x: Tensor, levels: Tensor, scale: Tensor) -> Tensor:
    return x @ (levels.to(x.dtype) * scale[:, None]).T
