"""Convolution and pooling."""

import numpy as np

from ttc.dialects import ttir, ttnn
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware.arrangement import Arrangement
from ttc.hardware.costs.constants import LINKS
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import DRAM, TensorSpec
from ttc.passes.lower.forms import Forms, lowers
from ttc.passes.native import compute_config, is_mean_by_product, window_call, window_operands


@lowers(ttir.Regroup)
def regroup(forms: Forms, op: ttir.Regroup) -> Tensor:
    return _load(forms, op, TensorSpec((1, 1, op.size // op.shape[-1], op.shape[-1]), op.dtype, "tile", DRAM))


def _load(forms: Forms, x: Tensor, spec: TensorSpec) -> Tensor:
    if isinstance(x, ttir.Regroup):
        return forms.load(x.input, spec, Arrangement(shape=x.split, order=x.order))
    return forms.load(x, spec)


@lowers(ttir.Conv2d, ttir.MaxPool2d, ttir.AvgPool2d)
def sliding_window(forms: Forms, op: ttir.Conv2d | ttir.Pool2d) -> Tensor:
    flat, *staged = window_operands(op)
    if isinstance(op, ttir.AvgPool2d) and is_mean_by_product(op):
        return _global_mean(forms, op, forms.get(op.input, flat))
    weights = [forms.load(x, spec) for x, spec in zip(op.operands[1:], staged)]
    if not isinstance(op.input, ttir.Regroup) and not forms.is_argument(op.input):
        return window_call(op, forms.context, forms.get(op.input, flat), *weights)
    # Tiles would pad a picture's few channels to 32. But Blackhole reads rows into shards one at a time.
    if flat.shape[-1] >= TILE or LINKS[forms.context.chip.arch].bounces_dram_rows:
        call = window_call(op, forms.context, _load(forms, op.input, flat), *weights)
        if call.record().fits(forms.context.chip, at_once=True):
            return call
    rows = TensorSpec(op.input.shape, op.dtype, "row_major", DRAM)
    return window_call(op, forms.context, _load(forms, op.input, rows), *weights)


def _global_mean(forms: Forms, op: ttir.AvgPool2d, pixels: Tensor) -> Tensor:
    """On the matrix unit, zero times an infinity or a NaN is zero, so no image spoils another."""
    batch, count = op.shape[0], pixels.shape[2]
    chosen = build.constant(np.arange(count) // (count // batch) == np.arange(batch)[:, None])
    selector = forms.load(chosen, TensorSpec((1, 1, batch, count), op.dtype, "tile", DRAM))
    config = compute_config(forms.context)
    sums = ttnn.Matmul(selector, pixels, op.dtype, compute_kernel_config=config)
    return ttnn.Div(sums, float(op.divisor)) if op.divisor != 1 else sums
