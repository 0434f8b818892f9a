"""Moves a reshape or permute past elementwise ops, towards the one that undoes it."""

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.passes.simplify.movement import long_dimensions, only_moves_ones

MAX_DISTANCE = 12


def _start(tensor: Tensor) -> Tensor:
    """What a few elementwise ops of one shape lead back to."""
    for _ in range(MAX_DISTANCE):
        if not isinstance(tensor, ttir.Elementwise):
            break
        whole = [operand for operand in tensor.operands if operand.shape == tensor.shape and operand.producer]
        tensor = next((operand for operand in whole if not isinstance(operand, ttir.Full)), tensor.operands[0])
    return tensor


def sink_reshape_of_reduction(op: ttir.Elementwise) -> Tensor | None:
    """A reduction's dimensions are dropped, and added again a few ops later."""
    varying = [x for x in op.operands if not isinstance(x, ttir.Full)]
    if (
        isinstance(op, ttir.Retype)
        or not varying
        or not isinstance(first := varying[0], ttir.Reshape)
        or first.shape != op.shape
    ):
        return None
    shape = first.input.shape
    if len(shape) <= op.rank or not only_moves_ones(first) or not isinstance(_start(first.input), ttir.Reduction):
        return None
    if any(x.shape != op.shape for x in varying):
        return None
    inner = op.clone(lambda x: build.reshape(x, shape if x in varying else (1,) * len(shape)))
    return build.reshape(inner, op.shape)


def sink_permute_of_image(op: ttir.Elementwise) -> Tensor | None:
    """Channels-first models: each convolution's result is permuted, and the next one's input permuted back."""
    first = next((x for x in op.operands if isinstance(x, ttir.Permute) and x.shape == op.shape), None)
    if not first or not is_image(first.input):
        return None
    order = first.permutation
    for x in op.operands:
        places = [order[d] for d in long_dimensions(x.shape)]
        if places != sorted(places) and not (isinstance(x, ttir.Permute) and x.permutation == order):
            return None
    inner = op.clone(
        lambda x: x.input if isinstance(x, ttir.Permute) and x.permutation == order else build.unpermute(x, order)
    )
    return build.permute(inner, order)


def is_image(tensor: Tensor) -> bool:
    """Whether it is the result of a convolution or a pool, perhaps joined with others."""
    start = _start(tensor)
    parts = start.inputs if isinstance(start, ttir.Concat) else [start]
    return any(isinstance(_start(part), ttir.Conv2d | ttir.Pool2d) for part in parts)


def sink_permute_past_concat(op: ttir.Concat) -> Tensor | None:
    """Skip connections join images along their channels."""
    parts = [x for x in op.inputs if isinstance(x, ttir.Permute)]
    if (
        len(parts) < len(op.inputs)
        or len({x.permutation for x in parts}) != 1
        or not any(is_image(x.input) for x in parts)
    ):
        return None
    order = parts[0].permutation
    return build.permute(ttir.Concat(tuple(x.input for x in parts), order[op.dim]), order)


def sink_permute_past_pooling(op: ttir.Sum | ttir.Max) -> Tensor | None:
    """A global pool, which would otherwise be the only reason to permute the whole image."""
    x = op.input
    if not isinstance(x, ttir.Permute) or x.rank != 4 or not op.keep_dim or not is_image(x.input):
        return None
    dimensions = tuple(sorted(x.permutation[d] for d in op.dim_arg))
    return build.permute(type(op)(x.input, dimensions), x.permutation) if dimensions == (1, 2) else None


def absorb_padding(op: ttir.Conv2d) -> Tensor | None:
    """Zeros around an image, which PyTorch's models add with an op of its own where the sides differ."""
    padded, order = (
        (op.input.input, op.input.permutation) if isinstance(op.input, ttir.Permute) else (op.input, range(4))
    )
    if not isinstance(padded, ttir.Pad) or padded.value != 0:
        return None
    batch, rows, columns, channels = (padded.pairs[d] for d in order)
    edges = tuple(own + more for own, more in zip(op.padding, (*rows, *columns)))
    if any((*batch, *channels)) or any(edge >= op.weight.shape[2 + side // 2] for side, edge in enumerate(edges)):
        return None
    return op.clone(input=build.permute(padded.input, order), padding=edges)


def postpone_scalar_factor(op: ttir.Permute) -> Tensor | None:
    """A factor between two moves, as on a query between its reshape and its transpose, comes after both."""
    match op.input:
        case ttir.Multiply(ttir.Reshape() as x, ttir.Full() as factor) | ttir.Div(
            ttir.Reshape() as x, ttir.Full() as factor
        ):
            scaled = op.input
            return type(scaled)(op.clone(input=x), factor) if len(scaled.users) == 1 and factor.size == 1 else None
    return None


PATTERNS = (
    sink_reshape_of_reduction,
    sink_permute_of_image,
    sink_permute_past_concat,
    sink_permute_past_pooling,
    absorb_padding,
    postpone_scalar_factor,
)
