"""What eager mode requires of the values that an op is given. The device would move a position into range instead."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from ttc.frontends.checks import DIVISION_BY_ZERO, Failure, out_of_range
from ttc.frontends.torch import arrays
from ttc.frontends.torch.steps import Condition

Conditions = Iterator[Condition]
Rule = Callable[..., Conditions]
_RULES: dict[str, Rule] = {}


def conditions_of(op: Any, args: Sequence[Any], kwargs: Any) -> Conditions:
    """The ops that this calls become part of the trace."""
    return _RULES[op._opname](*args, **kwargs)


def has_conditions(op: Any) -> bool:
    return op.namespace == "aten" and op._opname in _RULES


def _checks(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def _holds(truth: Any, failure: Failure) -> Condition:
    return Condition(truth.bool() if torch.is_tensor(truth) else torch.tensor(bool(truth)), None, failure)


def _positions(index: Tensor, size: int, *, from_end: bool = False) -> Condition:
    return Condition(index, (-size * from_end, size - 1), out_of_range(size))


def _size(x: Tensor, dim: int) -> int:
    return x.shape[dim] if x.dim() else 1


@_checks("_assert_async", "_functional_assert_async", "_assert_scalar", "_functional_assert_scalar")
def _assertion(truth: Any, message: str = "", *token: Any, **named: Any) -> Conditions:
    yield _holds(truth, Failure("assertion", message or "an assertion failed"))


@_checks("_linalg_check_errors")
def _factorised(info: Tensor, function: str, **named: Any) -> Conditions:
    cause = "is not positive-definite" if "cholesky" in function else "is singular"
    yield Condition(info, (0, 0), Failure("matrix", f"{function}: the input matrix {cause}"))


@_checks("embedding")
def _tokens(table: Tensor, index: Tensor, *rest: Any, **named: Any) -> Conditions:
    failure = Failure("position", f"is out of range for an embedding of {len(table)} rows", "index")
    yield Condition(index, (0, len(table) - 1), failure)


@_checks("_embedding_bag", "_embedding_bag_forward_only")
def _bags(table: Tensor, index: Tensor, offsets: Tensor, *rest: Any, **named: Any) -> Conditions:
    yield from _tokens(table, index)
    yield Condition(offsets[:1], (0, 0), Failure("value", "stands first, where 0 must", "offset"))
    yield Condition(offsets, (0, len(index)), Failure("value", f"is outside the {len(index)} indices", "offset"))


@_checks("histc")
def _finite_range(x: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Conditions:
    if min == max and x.is_floating_point():
        yield _holds(x.isfinite(), Failure("value", "the range of the histogram is not finite"))


@_checks(
    "index_select", "gather", "scatter", "scatter_add", "scatter_reduce", "index_copy", "index_add", "index_reduce"
)
def _along(x: Tensor, dim: int, index: Tensor, *rest: Any, **named: Any) -> Conditions:
    yield _positions(index, _size(x, dim))


@_checks("index_fill")
def _filled(x: Tensor, dim: int, index: Tensor, value: Any) -> Conditions:
    yield _positions(index, _size(x, dim), from_end=True)


@_checks("take", "put")
def _flat(x: Tensor, index: Tensor, *rest: Any, **named: Any) -> Conditions:
    yield _positions(index, x.numel(), from_end=True)


@_checks("index", "index_put")
def _subscripts(x: Tensor, indices: Sequence[Tensor | None], values: Tensor | None = None, *rest: Any) -> Conditions:
    given = [index for index in indices if index is not None]
    if not x.numel() or not all(index.numel() for index in given):
        return
    dim = 0
    for index in indices:
        if index is None:
            dim += 1
        elif index.dtype not in (torch.bool, torch.uint8):
            yield _positions(index, x.shape[dim], from_end=True)
            dim += 1
        else:
            dim += index.dim()
            if values is not None and len(given) == 1:
                yield from _a_row_for_each(index, values, x.dim() - dim)


def _a_row_for_each(mask: Tensor, values: Tensor, row_rank: int) -> Conditions:
    if values.dim() > row_rank and (rows := values.shape[-row_rank - 1]) != 1:
        failure = Failure("value", f"shape mismatch: the mask does not choose {rows} places, one for each value")
        yield Condition(mask.sum(), (rows, rows), failure)


@_checks("max_unpool2d", "max_unpool3d")
def _unpooled(x: Tensor, index: Tensor, sizes: Sequence[int], *rest: Any) -> Conditions:
    yield _positions(index, math.prod(sizes))


def _labels(labels: Tensor, classes: int, ignored: int | None = None) -> Condition:
    return Condition(
        labels, (0, classes - 1), Failure("position", f"is out of bounds for {classes} classes", "label"), ignored
    )


@_checks("nll_loss_forward", "nll_loss2d_forward")
def _likelihood(x: Tensor, labels: Tensor, weight: Any, reduction: int, ignored: int) -> Conditions:
    yield _labels(labels, x.shape[min(1, x.dim() - 1)], ignored)


@_checks("multi_margin_loss")
def _margin(x: Tensor, labels: Tensor, *rest: Any, **named: Any) -> Conditions:
    yield _labels(labels, _size(x, -1))


@_checks("multilabel_margin_loss_forward")
def _margins(x: Tensor, labels: Tensor, reduction: int) -> Conditions:
    yield _labels(labels, _size(x, -1), -1)


@_checks("one_hot")
def _one_hot(labels: Tensor, num_classes: int = -1) -> Conditions:
    if num_classes > 0:
        yield _labels(labels, num_classes)


def _probabilities(x: Tensor) -> Condition:
    return Condition(x, (0, 1), Failure("value", "is not between 0 and 1", "probability"))


@_checks("binary_cross_entropy")
def _binary_entropy(x: Tensor, target: Tensor, *rest: Any, **named: Any) -> Conditions:
    yield from map(_probabilities, (x, target))


@_checks("bernoulli")
def _coin(x: Tensor, p: Any = None, **named: Any) -> Conditions:
    if torch.is_tensor(given := x if p is None else p):
        yield _probabilities(given)


@_checks("multinomial")
def _weights(weights: Tensor, *rest: Any, **named: Any) -> Conditions:
    failure = Failure("value", "probability tensor contains either `inf`, `nan` or element < 0")
    yield Condition(weights, (0, torch.finfo(weights.dtype).max), failure)
    yield _holds(weights.amax(-1) > 0, Failure("value", "invalid multinomial distribution: its probabilities sum to 0"))


@_checks("normal")
def _deviation(mean: Any, std: Any = 1, *rest: Any, **named: Any) -> Conditions:
    if torch.is_tensor(std) and not std.is_complex():
        yield Condition(std, (0, math.inf), Failure("value", "is not 0 or more", "standard deviation"))


@_checks("floor_divide", "remainder", "fmod")
def _divisor(x: Any, y: Any) -> Conditions:
    if arrays.is_integer(torch.result_type(x, y)):
        yield _holds(y != 0, DIVISION_BY_ZERO)


@_checks("div")
def _rounded_divisor(x: Any, y: Any, rounding_mode: str | None = None) -> Conditions:
    if rounding_mode:
        yield from _divisor(x, y)


@_checks("masked_scatter")
def _enough(x: Tensor, mask: Tensor, source: Tensor) -> Conditions:
    places = torch.broadcast_tensors(x, mask)[1]
    if source.numel() < places.numel():
        failure = Failure("value", f"the mask chooses more places than the {source.numel()} elements of the source")
        yield Condition(mask.sum(), (0, source.numel() // (places.numel() // mask.numel())), failure)


@_checks("repeat_interleave")
def _repeats(counts: Tensor, *rest: Any, output_size: int | None = None, **named: Any) -> Conditions:
    if output_size is not None and not rest:
        yield Condition(
            counts, (0, output_size), Failure("value", f"is not from 0 to {output_size}", "count of repeats")
        )
        failure = Failure("value", f"the repeats do not add up to the output_size of {output_size}")
        yield Condition(counts.sum(), (output_size, output_size), failure)
