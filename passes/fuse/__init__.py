"""Finds layers in the mathematics. A look-alike that means something else never matches."""

import functools

from ttc.dialects import ttir
from ttc.dialects.kit import Function, Op, Pattern, rewrite
from ttc.hardware.program import Note
from ttc.passes.context import PassContext
from ttc.passes.fuse import (
    activation_gradients,
    activations,
    attention,
    barriers,
    blind_rows,
    convolution,
    decoding,
    experts,
    head_gradients,
    labels,
    linear,
    norms,
    precision,
    random_masks,
    residuals,
    softmax,
    stacks,
    transposes,
    used_rows,
)
from ttc.passes.fuse.caches import find_writes, fuse_caches
from ttc.passes.fuse.calls import fuse_calls
from ttc.passes.fuse.heads import fuse_any_concatenation, fuse_heads
from ttc.passes.fuse.images import arrange_images
from ttc.passes.fuse.padded_heads import pad_heads
from ttc.passes.fuse.pixel_sums import sum_pixels
from ttc.passes.fuse.stems import fold_stem
from ttc.passes.simplify import NORMAL_FORM
from ttc.passes.statics import Statics

__all__ = [
    "arrange_images",
    "pad_heads",
    "sum_pixels",
    "find_writes",
    "fold_layers",
    "fuse_caches",
    "fuse_calls",
    "fuse_heads",
    "fuse_layers",
]

_FUSED = (
    *(ttir.Linear, ttir.Conv2d, ttir.Pool2d, ttir.Norm, ttir.Softmax, ttir.LogSoftmax, ttir.Gelu, ttir.GeluTanh),
    *(ttir.Silu, ttir.Attention, ttir.SplitHeads, ttir.ConcatenateHeads, ttir.RotaryEmbedding, ttir.WriteCache),
    ttir.ExpertMatmul,
)


def fuse_layers(function: Function, context: PassContext) -> None:
    block = function.block
    experts.choose_experts(function)
    attending = functools.partial(attention.fuse_attention, {}), attention.fuse_concatenate_heads
    layers: tuple[Pattern, ...] = (*activations.PATTERNS, *softmax.PATTERNS, *norms.PATTERNS, *attending)
    layers = *(layers if context.layer_fusion else softmax.PATTERNS), *decoding.PATTERNS, *linear.PATTERNS
    tables = {op.weight.shape for op in block.walk() if isinstance(op, ttir.Embedding)}
    embedding = functools.partial(labels.fuse_embedding_gradient, tables, context)
    gradients: tuple[Pattern, ...]
    gradients = *labels.PATTERNS, embedding, activation_gradients.fuse_gelu_gradient, stacks.choose_layer
    gradients += random_masks.PATTERNS
    residuals.keep_relu_results(block)
    rewrite(block, (*NORMAL_FORM, *barriers.PATTERNS, precision.fuse_casts, *layers, *gradients))
    _turn_products(function, context, changed=context.layer_fusion and residuals.recompute_attention(block))
    if used_rows.drop_unused_rows(block):
        rewrite(block, NORMAL_FORM)


def _turn_products(function: Function, context: PassContext, *, changed: bool) -> None:
    """After the attentions, whose products must still be plain when they are matched."""
    block, statics = function.block, Statics(function, context)
    tidying = *NORMAL_FORM, attention.fuse_concatenate_heads, *head_gradients.PATTERNS
    if transposes.turn_results(block, statics) or changed:
        rewrite(block, tidying)
    if transposes.turn_operands(block, statics):
        rewrite(block, tidying)


def fold_layers(function: Function, context: PassContext) -> None:
    """What must know the weights, or would hide a larger layer if it came first."""
    head_gradients.split_remaining_heads(function.block)
    statics = Statics(function, context)
    folds = convolution.fold_channel_arithmetic, fold_stem, linear.fuse_transposes
    on_weights = [functools.partial(fold, statics) for fold in folds]
    others = convolution.fuse_average_pool, precision.fuse_mean, precision.fuse_casts
    images = convolution.fuse_convolution_activation, convolution.fuse_global_mean
    joining = fuse_any_concatenation, functools.partial(blind_rows.zero_rows_after_joining, context)
    rewrite(function.block, (*on_weights, *others, *images, *joining))
    context.notes.extend(Note("fused", _describe(op)) for op in function.block.walk() if isinstance(op, _FUSED))


def _describe(op: Op) -> str:
    parts = [name for name in ("weight", "bias", "is_causal", "attention_mask") if getattr(op, name, None)]
    parts = parts[isinstance(op, ttir.Conv2d) :] + [getattr(op, "activation", None) or ""]
    return " + ".join([op.name.removeprefix("ttir."), *filter(None, parts)])
