"""Which arguments are weights, and which tensors depend on nothing else."""

from collections.abc import Callable, Iterable

import numpy as np

from ttc.dialects import ttcore, ttir
from ttc.dialects.kit import Function, Op, Tensor
from ttc.hardware import dtypes
from ttc.passes.context import PassContext
from ttc.runtime import host

MAX_EVALUATED = 1 << 26  # elements
_LAYERS = ttir.Matmul | ttir.ExpertMatmul | ttir.Conv2d | ttir.Embedding | ttir.Norm


def can_prepare(op: Op) -> bool:
    return isinstance(op, ttcore.LoadCached | ttir.MeshPartition) or (
        host.runs(op.name) and not isinstance(op, ttir.Matmul)
    )


class Statics:
    """`tensor in statics` where it is made of constants and weights by ops that a prepare function may hold.

    An argument is a weight if it reaches only weight, bias, gain and table operands. One that the program updates
    reaches a result, and so is none. One that is marked as a parameter is a weight whatever it reaches. Level 0 has no
    weights.
    """

    def __init__(self, function: Function, context: PassContext) -> None:
        self._ops = [op for op in function.block.walk() if not isinstance(op.block.parent, ttcore.LoadCached)]
        self._static: dict[Tensor, bool] = {}
        weights: set[Tensor] = {
            argument
            for argument in function.block.arguments
            if context.level > 0 and argument.index not in function.donated and argument.size > 1
            if dtypes.is_float(argument.dtype) and argument.dtype not in dtypes.HOST_ONLY
        }
        weights |= self._of_quantised_weights(function) if context.level > 0 else set()
        marked = {function.block.arguments[index] for index in function.parameters if context.level > 0}
        marked -= {function.block.arguments[index] for index in function.donated}
        while rejected := self._misused(weights | marked) & (weights - marked):
            weights -= rejected

    def __contains__(self, tensor: object) -> bool:
        assert isinstance(tensor, Tensor)
        if tensor not in self._static:
            op = tensor.producer
            self._static[tensor] = bool(op and can_prepare(op) and all(x in self for x in op.operands))
        return self._static[tensor]

    def _of_quantised_weights(self, function: Function) -> set[Tensor]:
        """Integers and scalars are weights only as the levels, zero points and scales of a right operand."""
        arguments: set[Tensor] = {x for x in function.block.arguments if x.index not in function.donated}
        if not any(map(is_narrow_matrix, arguments)):
            return set()
        self._static = dict.fromkeys(arguments, True)
        found: set[Tensor] = set()
        for op in self._ops:
            if op.results and op.results[0] in self:  # asked in order, so that the recursion stays shallow
                continue
            if isinstance(op, ttir.Matmul | ttir.ExpertMatmul) and op.b in _weight_operands(op, set()) and op.b in self:
                given = arguments.intersection(in_order(op.b, lambda x: x.producer.operands if x.producer else ()))
                found |= given if any(map(is_narrow_matrix, given)) else set()
        return found

    def _misused(self, weights: set[Tensor]) -> set[Tensor]:
        """All that reaches another kind of operand, supposing that these are the weights."""
        self._static = dict.fromkeys(weights, True)
        after_layer: set[Tensor] = set()
        pending = []
        for op in self._ops:
            if op.results and op.results[0] in self:
                continue
            if isinstance(op, _LAYERS) or op.blocks or not after_layer.isdisjoint(op.operands):
                after_layer.update(op.results)
            if static := [x for x in op.operands if x in self]:
                for x in _weight_operands(op, after_layer):
                    if x in static:
                        static.remove(x)
                pending += static
        reached = set()
        while pending:
            if (tensor := pending.pop()) not in reached:
                reached.add(tensor)
                pending += tensor.producer.operands if tensor.producer else ()
        return reached


def in_order(root: Tensor, inputs: Callable[[Tensor], Iterable[Tensor]]) -> list[Tensor]:
    """`root` and all that `inputs` leads to from it: each once, and after its own inputs."""
    done: dict[Tensor, None] = {}
    pending = [(root, False)]
    while pending:
        tensor, is_ready = pending.pop()
        if is_ready:
            done[tensor] = None
        elif tensor not in done:
            pending += [(tensor, True), *((x, False) for x in inputs(tensor))]
    return list(done)


def evaluate(tensor: Tensor) -> np.ndarray | None:
    """The values of a tensor that is made of constants alone."""
    values: dict[Tensor, np.ndarray] = {}
    pending = [tensor]
    while pending:
        op = pending[-1].producer
        if not op or not host.runs(op.name) or isinstance(op, ttir.Matmul) or pending[-1].size > MAX_EVALUATED:
            return None
        if missing := [x for x in op.operands if x not in values]:
            pending += missing
        else:
            (values[pending.pop()],) = host.run(op.record(), [values[x] for x in op.operands])
    return values[tensor]


def is_narrow_matrix(tensor: Tensor) -> bool:
    """Whether it may hold quantised values, one in each element or packed."""
    is_narrow = dtypes.is_integer(tensor.dtype) or dtypes.bit_width(tensor.dtype) <= 8
    return is_narrow and tensor.dtype != "bool" and not is_vector(tensor)


def is_vector(tensor: Tensor) -> bool:
    return tensor.size in (1, *tensor.shape)


def _weight_operands(op: Op, after_layer: set[Tensor]) -> Iterable[Tensor]:
    match op:
        case ttir.Matmul(_, b):
            return op.operands[1 if b.rank == 2 else 2 :]
        case ttir.ExpertMatmul(_, b):
            return [b]
        case ttir.Conv2d() | ttir.Embedding() | ttir.Norm():
            return op.operands[1:]
        case ttir.Add(ttir.Embedding() | ttir.Reshape(ttir.Embedding()), positions):
            return [positions]
        case ttir.Add() | ttir.Subtract() | ttir.Multiply() | ttir.Div():
            return [x for x, other in (op.operands, op.operands[::-1]) if is_vector(x) and other in after_layer]
    return []
