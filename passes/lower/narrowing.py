"""Spends what the option `precision` allows on calls of many rows: their formats, their sums and their functions.

A product of one row of tiles waits for its weight, and would gain nothing. One that takes all four passes may stand
for a gather or for a product of integers, and stays exact.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ttc.dialects import ttcore, ttnn
from ttc.dialects.kit import Function, Op, Tensor
from ttc.hardware.dtypes import BLOCK_FLOATS, NATIVE_FLOATS
from ttc.hardware.formats import BLOCK_FLOAT_GROUP
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import has_padding
from ttc.passes.context import PassContext
from ttc.passes.lower.partial_sums import narrow_sum
from ttc.passes.native import FEW_CHANNELS

PRODUCTS_PER_CAST = 3  # so many narrow results pay for widening one tensor again
_LOADS = ttcore.Load | ttcore.LoadCached


def narrow_calls(function: Function, context: PassContext) -> None:
    precision = context.precision
    narrowed: set[Tensor] = set()
    for op in function.block.walk() if precision.activations else ():
        if _is_layer(op) and op.results[0] not in narrowed:
            group = _sharing_a_format(op.results[0])
            narrowed.update(group)
            _narrow(group, precision.activations)
    for op in list(function.block.walk()) if precision.activations and precision.is_rough else ():
        if isinstance(op, ttnn.AllReduce | ttnn.ReduceScatter):
            narrow_sum(op, precision.activations)
    for op in function.block.walk() if precision.is_rough or precision.roughens_encoders else ():
        if isinstance(op, ttnn.Attention) and (precision.is_rough or _is_an_encoders(op)):
            _roughen_attention(op)
        elif precision.is_rough and _is_layer(op):
            _roughen_layer(op, context)


def _is_compressed(op: Any) -> bool:
    if isinstance(op, ttnn.Conv2d):
        return bool(op.conv_config and op.conv_config.weights_dtype)
    return bool(op.input_tensor_b.dtype in BLOCK_FLOATS)


def _settings(op: Any) -> str:
    return "compute_config" if isinstance(op, ttnn.Conv2d) else "compute_kernel_config"


def _is_thin(op: Any) -> bool:
    """Whether its matrix has few rows or few columns."""
    depth = op.in_channels * math.prod(op.kernel_size) if isinstance(op, ttnn.Conv2d) else op.operands[0].shape[-1]
    return bool(min(depth, op.shape[-1]) <= FEW_CHANNELS)


def _is_layer(op: Any) -> bool:
    """A product or a convolution of many rows, whose weight is compressed or too thin for that."""
    if not isinstance(op, ttnn.Conv2d | ttnn.Matmul) or op.size <= TILE * op.shape[-1]:
        return False
    has_weight = isinstance(op, ttnn.Conv2d) or (op.input_tensor_b.rank == 2 and not op.transpose_a)
    is_loaded = isinstance(op.operands[1], _LOADS)
    is_exact = getattr(op, _settings(op)).math_fidelity == "HiFi4"
    return not is_exact and (_is_compressed(op) or (has_weight and is_loaded and _is_thin(op)))


def _scales_whole_rows(op: ttnn.Multiply) -> bool:
    """Then values that share an exponent keep their proportions."""
    first, *factors = op.operands
    return first.shape == op.shape and all(x.shape[-1:] == (1,) and x.dtype == "bfloat16" for x in factors)


def _passed_on(op: Any) -> list[Tensor]:
    """The operands whose format the call's results have, if it takes block floats."""
    if isinstance(op, ttnn.Multiply) and _scales_whole_rows(op):
        return op.operands[:1]
    if isinstance(op, ttnn.Add | ttnn.Multiply):  # not with a broadcast term, which may be a mask of huge numbers
        return op.operands if [x.shape for x in op.operands] == [op.shape] * 2 else []
    if isinstance(op, ttnn.Reshape):
        return op.operands if op.record().shares_storage else []
    carries = ttnn.Relu | ttnn.Clamp | ttnn.Pool2d | ttnn.SplitHeads | ttnn.ConcatenateHeads | ttnn.Attention
    return op.operands[:1] if isinstance(op, carries) else []


def _sharing_a_format(first: Tensor) -> list[Tensor]:
    group = {first: None}
    pending = [first]
    while pending:
        x = pending.pop()
        for op in (x.producer, *x.users):
            operands = _passed_on(op)
            if op and operands and (op is x.producer or x in operands):
                found = [each for each in (*operands, *op.results) if each not in group]
                group.update(dict.fromkeys(found))
                pending += found
    return list(group)


def _has_padded_keys(x: Tensor) -> bool:
    """Whether attention reads its padding, which must be finite, and cannot be filled in a block float."""
    readers = (op for op in x.users if isinstance(op, ttnn.Attention))
    return has_padding(x.spec) and any(x in (op.input_tensor_k, op.input_tensor_v) for op in readers)


def _projection(heads: Tensor) -> ttnn.Matmul | None:
    """The layer that made them, if their padded rows are its bias once those of its operand are filled with zeros."""
    layer = heads.producer.input_tensor if isinstance(heads.producer, ttnn.SplitHeads) else None
    if not isinstance(layer, ttnn.Matmul) or layer.transpose_a or layer.input_tensor_a.dtype not in NATIVE_FLOATS:
        return None
    return layer if all(isinstance(x, _LOADS) for x in layer.operands[1:]) else None


def _takes_block_floats(op: Any, x: Tensor) -> bool:
    if isinstance(op, ttnn.Attention):
        return x is not op.attn_mask and bool(not _has_padded_keys(x) or _projection(x))
    if isinstance(op, ttnn.Matmul):  # the weight's padding is zero, and so cancels that of `x`
        return (_is_compressed(op) or _is_layer(op)) and x not in op.operands[1:] and not op.transpose_a
    return x in _passed_on(op) or (isinstance(op, ttnn.Conv2d) and x is op.input_tensor)


def _can_be_narrow(x: Tensor) -> bool:
    """Padded columns must not share an exponent with real ones."""
    is_made_narrow = (_is_layer(x.producer) and x.shape[-1] > FEW_CHANNELS) or _passed_on(x.producer)
    return bool(is_made_narrow) and x.dtype in NATIVE_FLOATS and x.shape[-1] % BLOCK_FLOAT_GROUP == 0


def _refusing(x: Tensor) -> Iterator[Op]:
    return (op for op in dict.fromkeys(x.users) if not _takes_block_floats(op, x))


def _narrow(group: list[Tensor], device_format: str) -> None:
    """A residual stream that a norm reads after every sum stays as it is, and so keeps its outliers' neighbours."""
    refused = {x: users for x in group if (users := list(_refusing(x)))}
    products = sum(_is_layer(x.producer) for x in group)
    if not all(map(_can_be_narrow, group)) or products < PRODUCTS_PER_CAST * len(refused):
        return
    projections = dict.fromkeys(filter(None, map(_projection, filter(_has_padded_keys, group))))
    if any(layer.input_tensor_a in group for layer in projections):
        return
    wide = group[0].dtype
    for layer in projections:
        with layer.before():
            layer.swap_operand(layer.input_tensor_a, ttnn.FillPadding(layer.input_tensor_a, 0.0))
    for x in group:
        x.store_as(device_format)
    for x, users in refused.items():
        assert x.producer
        with x.producer.after():
            widened = ttnn.Typecast(x, wide)
        for op in users:
            op.swap_operand(x, widened)


def _is_an_encoders(op: ttnn.Attention) -> bool:
    """A decoder's keys are many, or give scores in the hundreds, for which 16 bits are too few."""
    return isinstance(op.input_tensor_k.producer, ttnn.SplitHeads) and not op.is_causal


def _roughen_attention(op: Any) -> None:
    if op.input_tensor_q.shape[2] > TILE:
        config = replace(op.compute_kernel_config, math_approx_mode=True, fp32_dest_acc_en=False)
        op.update(compute_kernel_config=config)


def _roughen_layer(op: Any, context: PassContext) -> None:
    if op.dtype != "float32":
        config = replace(getattr(op, _settings(op)), fp32_dest_acc_en=False)
        if context.math_fidelity == "auto" and not _is_thin(op):
            config = replace(config, math_fidelity="LoFi")
        activation = "gelu_rough" if op.activation in ("gelu", "gelu_tanh") else op.activation
        op.update(**{_settings(op): config}, activation=activation)
