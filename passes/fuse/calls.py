"""Merges neighbouring ttnn calls that one call can do."""

import functools

from ttc.dialects import ttnn
from ttc.dialects.kit import Function, Op, Tensor, rewrite
from ttc.hardware import dtypes
from ttc.hardware.targets import TILE, Chip
from ttc.passes.context import PassContext


def _activation(op: ttnn.Unary) -> str | None:
    is_one = isinstance(op, ttnn.Relu | ttnn.Silu | ttnn.Sigmoid | ttnn.Gelu) and dtypes.is_float(op.dtype)
    return op.record().function_name if is_one else None


def _only_for(x: Tensor, user: Op) -> bool:
    return len(x.users) == 1 and x.owner is user.block


def fuse_result_activation(op: ttnn.Relu | ttnn.Silu | ttnn.Sigmoid | ttnn.Gelu) -> Tensor | None:
    x, name = op.input_tensor, _activation(op)
    return (
        x.clone(activations=(name,))
        if name and isinstance(x, ttnn.Arithmetic) and not x.activations and _only_for(x, op)
        else None
    )


def fuse_gate(op: ttnn.Multiply) -> Tensor | None:
    """silu(a) * b, as in SwiGLU"""
    if op.input_tensor_a_activations or len(op.operands) < 2:
        return None
    for gate, other in op.operands, op.operands[::-1]:
        if isinstance(gate, ttnn.Unary) and (name := _activation(gate)) and _only_for(gate, op):
            return op.clone(input_tensor_a=gate.input_tensor, input_tensor_b=other, input_tensor_a_activations=(name,))
    return None


def fuse_clamp(op: ttnn.Minimum) -> Tensor | None:
    match op.input_tensor_a, op.input_tensor_b:
        case ttnn.Maximum(x, int() | float() as low) as inner, int() | float() as high if low <= high and _only_for(
            inner, op
        ):
            return ttnn.Clamp(x, low, high)
    return None


def fuse_relu6(op: ttnn.Minimum | ttnn.Clamp) -> Tensor | None:
    """A convolution, or a product with a plain matrix, clips its own result to [0, 6]."""
    match op:
        case ttnn.Minimum(x, 6):
            applied: tuple[str | None, ...] = ("relu",)
        case ttnn.Clamp(x, 0, 6):
            applied = ("relu", None)
        case _:
            return None
    is_layer = isinstance(x, ttnn.Conv2d) or (isinstance(x, ttnn.Matmul) and x.input_tensor_b.rank == 2)
    return x.clone(activation="relu6") if is_layer and x.activation in applied and _only_for(x, op) else None


def fuse_output_heads(op: ttnn.ConcatenateHeads) -> Tensor | None:
    x = op.input_tensor
    return (
        ttnn.Reshape(x.clone(output_concat_heads=True), op.shape)
        if isinstance(x, ttnn.Attention) and _only_for(x, op)
        else None
    )


def join_decoded_heads(chip: Chip, op: ttnn.Reshape) -> Tensor | None:
    """[1, 32 users, heads, size] to one row of tiles, in a third of a reshape's time."""
    x = op.input_tensor
    if not isinstance(x, ttnn.AttentionDecode) or op.shape[-2:] != (TILE, x.size // TILE):
        return None
    _, users, count, size = x.shape
    if users != TILE or count > TILE or size % TILE or x.dtype not in dtypes.NATIVE_FLOATS:
        return None
    by_user, by_head = ttnn.ConcatenateHeadsDecode.definition.memories(count, size, chip)
    sharded = ttnn.ToMemoryConfig(x).place(by_user)
    joined = ttnn.ToMemoryConfig(ttnn.ConcatenateHeadsDecode(sharded, count).place(by_head))
    return joined if joined.shape == op.shape else ttnn.Reshape(joined, op.shape)


def merge_reshapes(op: ttnn.Reshape) -> Tensor | None:
    x = op.input_tensor
    if isinstance(x, ttnn.Reshape):
        return x.input_tensor if x.input_tensor.spec == op.spec else ttnn.Reshape(x.input_tensor, op.shape)
    return None


def fuse_calls(function: Function, context: PassContext) -> None:
    activations = fuse_result_activation, fuse_gate, fuse_clamp, fuse_relu6
    heads = fuse_output_heads, functools.partial(join_decoded_heads, context.chip)
    rewrite(function.block, (*activations, merge_reshapes, *heads))
