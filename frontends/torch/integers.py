"""PyTorch's integers have 64 bits and the device's have 32. This finds the values for which 32 are enough.

It follows the largest magnitude of each value, from limits on the inputs that each call checks. The other values keep
64 bits, and so the ops on them run on the host.
"""

import bisect
import dataclasses
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

from ttc.frontends.checks import Failure
from ttc.frontends.torch import arrays
from ttc.frontends.torch.steps import Check, Condition, Origin, Step, Trace, is_constant

INT32_MAX, _UNBOUNDED = 2**31 - 1, 2**63
_USUAL_LIMIT = 2**19  # above any token id or position, so that new values need no new program
_MASK_LIMIT = 127
_STATE_LIMIT = 2**30  # of a counter that a saved program keeps, so that adding to it needs no more than 32 bits

# Their int64 results are positions in a tensor.
_POSITIONS = {
    *("argmax", "argmin", "sort", "topk", "max", "min", "cummax", "cummin", "searchsorted"),
    *("max_pool2d_with_indices", "max_pool3d_with_indices", "adaptive_max_pool2d", "adaptive_max_pool3d"),
}
_COPIES = ("_to_copy", "convert_element_type", "clone", "alias")
_MOVES = (*_COPIES, "view", "_unsafe_view", "unsqueeze", "squeeze", "expand", "permute", "transpose", "slice", "select")
_READS = ("embedding", "index", "_unsafe_index", "index_select", "gather")  # their other tensors are positions
_PRODUCTS = ("mm", "bmm", "mv", "dot", "addmm", "baddbmm", "convolution", "_int_mm")


def _power(base: int, exponent: int) -> int:
    return _UNBOUNDED if base > 1 and exponent > 63 else base ** min(exponent, 63) + (base == 0)


def _terms(step: Step) -> int:
    """How many elements go into each one of a reduction's result."""
    x, result = step.args[0], step.results[0]
    if step.op._opname.startswith("cum"):
        return x.shape[step.args[1]] if x.dim() else 1
    return x.numel() // max(result.numel(), 1) if result is not None else 0


def _product(step: Step, bounds: Sequence[int]) -> int:
    """The tensors come first, and then any numbers that scale the product and its bias."""
    count = sum(isinstance(x, torch.Tensor) for x in step.args)
    return max(bounds[:count]) ** 2 * (step.args[1].numel() + 1) * max([1, *bounds[count:]])


def _window_sum(step: Step, bounds: Sequence[int]) -> int:
    """An average is no larger than its terms, but the sum that it is made from must fit as well."""
    window = step.args[1]  # one size stands for all
    return bounds[0] * (math.prod(window) if len(window) > 1 else window[0] ** (3 if "3d" in step.op._opname else 2))


def _scatter(step: Step, bounds: Sequence[int]) -> int:
    updates = max(x.numel() for x in pytree.tree_leaves(step.args[1:]) if isinstance(x, torch.Tensor))
    return (
        _UNBOUNDED
        if {"prod", "multiply"} & {*step.args[4:], step.kwargs.get("reduce")}
        else max(bounds) * (updates + 1)
    )


# For ops that can give more than their largest operand. `bounds` are those of the operands, in order.
_GROWTH: dict[str, Callable[[Step, Sequence[int]], int]] = {
    **dict.fromkeys(("add", "sub", "rsub"), lambda step, bounds: sum(bounds[:2]) * math.prod(bounds[2:])),
    "mul": lambda step, bounds: math.prod(bounds),
    "pow": lambda step, bounds: _power(*bounds),
    **dict.fromkeys(("sum", "cumsum"), lambda step, bounds: bounds[0] * _terms(step)),
    **dict.fromkeys(("prod", "cumprod"), lambda step, bounds: _power(bounds[0], _terms(step))),
    **dict.fromkeys(("bitwise_left_shift", "__lshift__"), lambda step, bounds: bounds[0] * _power(2, bounds[1])),
    **dict.fromkeys(
        ("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not"), lambda step, bounds: 2 * max(bounds) + 1
    ),
    **dict.fromkeys(_PRODUCTS, _product),
    **dict.fromkeys(("avg_pool2d", "avg_pool3d"), _window_sum),
    **dict.fromkeys(("scatter_add", "scatter_reduce"), _scatter),
    "index_put": lambda step, bounds: _scatter(step, bounds) if True in step.args[3:] else max(bounds),
    "scatter": lambda step, bounds: _scatter(step, bounds) if "reduce" in step.kwargs else max(bounds),
    "remainder": lambda step, bounds: bounds[1],
    "view": lambda step, bounds: _UNBOUNDED if step.op._overloadname == "dtype" else bounds[0],
}


@dataclass(frozen=True)
class Widths:
    limits: Sequence[int]  # on the magnitude of each input
    wide: frozenset[int]  # the ids of the int64 values that need all their bits
    others: Mapping[int, torch.dtype]  # by id, the values that take yet another type

    def covers(self, magnitudes: Sequence[int]) -> bool:
        return all(magnitude <= limit for magnitude, limit in zip(magnitudes, self.limits))

    def dtype_of(self, tensor: torch.Tensor) -> torch.dtype:
        if tensor.dtype != torch.int64 or id(tensor) in self.others:
            return self.others.get(id(tensor), tensor.dtype)
        is_wide = magnitude(arrays.compact(tensor)) > INT32_MAX if is_constant(tensor) else id(tensor) in self.wide
        return torch.int64 if is_wide else torch.int32


def magnitude(tensor: torch.Tensor) -> int:
    """The largest absolute value in a tensor of integers, or else 0."""
    if not arrays.is_integer(tensor.dtype) or not tensor.numel():
        return 0
    return max(abs(int(extreme)) for extreme in torch.aminmax(tensor.long()))


def choose_widths(trace: Trace, magnitudes: Sequence[int]) -> Widths:
    """For inputs of these magnitudes and, where that costs nothing, for much larger ones."""
    tight = [1 if size <= 1 else (1 << size.bit_length()) - 1 for size in magnitudes]
    masks_tight = [limit if limit == 1 else max(limit, _USUAL_LIMIT) for limit in tight]
    choices = [_UNBOUNDED if limit > INT32_MAX else max(limit, _USUAL_LIMIT) for limit in tight], masks_tight, tight
    best = min((_widths_within(trace, limits) for limits in choices), key=lambda widths: len(widths.wide))
    return dataclasses.replace(best, others=_numbers_to_round(trace))


class Kept(NamedTuple):
    """A state of a saved program."""

    name: str
    first: torch.Tensor
    old: torch.Tensor  # an input of the trace
    new: torch.Tensor | None  # None where it is only read


def declare_widths(trace: Trace, users: Mapping[str, torch.Tensor], state: Sequence[Kept] = ()) -> Widths:
    """For a saved program, which takes the user's int64 inputs as int32, and limits masks and positions if that helps.

    An int64 state is int32 too, unless one call can outgrow that. Checks of these limits are added to the trace.
    """
    counters = [each for each in state if each.old.dtype == torch.int64]
    limits = {id(x.old): _STATE_LIMIT if magnitude(x.first) <= _STATE_LIMIT else _UNBOUNDED for x in counters}

    def within(limits: Mapping[int, int]) -> Widths:
        return _widths_within(trace, [limits.get(id(x), INT32_MAX) for x in trace.inputs])

    for name, limit in _helpful_limits(trace, users, lambda tried: within({**limits, **tried})).items():
        limits[id(users[name])] = limit
        failure = Failure("position", f"of '{name}' is beyond {limit}, the most that this program takes", "value")
        trace.checks.insert(0, Check(Condition(users[name], (-limit, limit), failure), (), Origin("input")))
    while True:
        widths = within(limits)
        updated = [(x, x.new) for x in counters if x.new is not None]
        wide = {id(x.old): _UNBOUNDED for x, new in updated if widths.dtype_of(new) == torch.int64}
        if wide.items() <= limits.items():
            break
        limits |= wide
    others = {}
    for each, new in updated:
        if limits[id(each.old)] == _UNBOUNDED:
            others[id(new)] = torch.int64
        else:
            failure = Failure("value", f"the state '{each.name}' has grown past {_STATE_LIMIT}")
            trace.checks.append(Check(Condition(new, (-_STATE_LIMIT, _STATE_LIMIT), failure), (), Origin("state")))
    return dataclasses.replace(widths, others=others)


def _helpful_limits(
    trace: Trace, users: Mapping[str, torch.Tensor], within: Callable[[Mapping[int, int]], Widths]
) -> dict[str, int]:
    """For the inputs that must be limited to keep the most values in 32 bits, the highest powers of two that do."""
    wide = within({}).wide
    needs = {name: _largest_use(trace, x, wide) for name, x in users.items() if wide and arrays.is_integer(x.dtype)}
    limits = {name: 1 << need.bit_length() for name, need in needs.items() if need < _STATE_LIMIT}

    def count(limits: Mapping[str, int]) -> int:
        return len(within({id(users[name]): limit for name, limit in limits.items()}).wide)

    fewest = count(limits) if limits else 0
    for name in sorted(limits, key=lambda name: -limits[name]):
        higher = [*(1 << bits for bits in range(limits[name].bit_length() - 1, 31)), INT32_MAX]
        limits[name] = higher[bisect.bisect(higher, fewest, key=lambda x: count({**limits, name: x})) - 1]  # noqa: B023
    return {name: limit for name, limit in limits.items() if limit < INT32_MAX}


def _largest_use(trace: Trace, given: torch.Tensor, wide: Collection[int]) -> int:
    """The largest value that makes sense for an input, if the graph reads it as a mask or makes positions of it."""
    copies, derived, largest = {id(given)}, {id(given)}, _MASK_LIMIT
    for step in trace.steps:
        name, operands = step.op._opname, pytree.tree_leaves((step.args, step.kwargs))
        if not (read := [id(x) for x in operands if id(x) in derived]):
            continue
        results = [x for x in step.results if x is not None]
        is_from_one = name == "rsub" and len(operands) == 2 and isinstance(operands[1], int) and operands[1] == 1
        if id(operands[0]) in copies and (is_from_one or (name in _COPIES and results[0].dtype == torch.bool)):
            return _MASK_LIMIT
        if name in _READS and id(operands[0]) not in derived:
            largest = max(largest, *operands[0].shape, 0)
            continue
        if any(key in wide for key in read) and not all(id(x) in wide for x in results):
            largest = _UNBOUNDED  # as in a hash, whose large values come back into range
        derived.update(id(x) for x in results if arrays.is_integer(x.dtype))
        copies.update(id(x) for x in results if name in _MOVES and id(operands[0]) in copies and id(x) in derived)
    return _UNBOUNDED if any(id(x) in derived and id(x) in wide for x in trace.outputs) else largest


def _numbers_to_round(trace: Trace) -> dict[int, torch.dtype]:
    """Dynamo passes a Python float as a float64 tensor, which the graph then rounds."""
    sources = {id(x): id(x) for x in trace.inputs if x.dtype == torch.float64 and not x.dim()}
    exact: set[int | None] = {id(trace.inputs[position]) for position in trace.updates}
    for step in trace.steps if sources else ():
        read = {sources[id(x)] for x in pytree.tree_leaves((step.args, step.kwargs)) if id(x) in sources}
        if (
            read
            and step.op._opname in _COPIES
            and step.results[0] is not None
            and step.results[0].dtype == torch.float64
        ):
            sources[id(step.results[0])] = read.pop()
        elif any(x is None or x.dtype not in (torch.float32, torch.bfloat16, torch.float16) for x in step.results):
            exact |= read
    exact |= {sources.get(id(x)) for x in (*trace.outputs, *trace.updates.values())}
    return {key: torch.float32 for key, source in sources.items() if source not in exact}


def _widths_within(trace: Trace, limits: Sequence[int]) -> Widths:
    bounds = {id(x): limit for x, limit in zip(trace.inputs, limits)}
    int64 = [x for x in trace.inputs if x.dtype == torch.int64]
    for draw in trace.draws:
        int64 += [draw.result] * (draw.result.dtype == torch.int64)
        bounds[id(draw.result)] = _UNBOUNDED

    def bound(x: Any) -> int:
        if not isinstance(x, torch.Tensor):
            return math.ceil(min(abs(x), _UNBOUNDED)) if x == x else _UNBOUNDED
        if not arrays.is_integer(x.dtype):
            return 1 if x.dtype == torch.bool else _UNBOUNDED
        return magnitude(arrays.compact(x)) if is_constant(x) else min(bounds[id(x)], torch.iinfo(x.dtype).max + 1)

    for step in trace.steps:
        for position, result in enumerate(step.results):
            if result is not None and arrays.is_integer(result.dtype):
                bounds[id(result)] = _bound_of(step, position, bound)
                int64 += [result] * (result.dtype == torch.int64)
    wide = frozenset(id(x) for x in int64 if bounds[id(x)] > INT32_MAX)
    return Widths(limits, wide - _may_saturate(trace) if wide else wide, {})


def _may_saturate(trace: Trace) -> set[int]:
    """Floats that become integers only to be clamped or to serve as positions: int32's ends do as well as any."""
    roots: dict[int, int] = {}
    exact = set()
    for step in trace.steps:
        name, x, result = step.op._opname, next(iter(step.args), None), next(iter(step.results), None)
        chosen = step.args[1:] if name == "where" else [x] * (name in _MOVES and step.op._overloadname != "dtype")
        moved = [roots[id(y)] for y in chosen if id(y) in roots]
        if result is not None and result.dtype == torch.int64:
            if name in _COPIES and isinstance(x, torch.Tensor) and x.is_floating_point():
                roots[id(result)] = id(result)
            elif len(moved) == 1 and len(step.results) == 1 and all(id(y) in roots or _is_small(y) for y in chosen):
                roots[id(result)] = moved[0]
                continue
        harmless = [x] if _limits_of_clamp(step) else pytree.tree_leaves(step.args[1:]) if name in _READS else []
        harmless += pytree.tree_leaves(step.args[1]) if name.endswith("index_put") else []
        exact |= {
            roots.get(id(y)) for y in pytree.tree_leaves((step.args, step.kwargs)) if not any(y is z for z in harmless)
        }
    exact |= {roots.get(id(y)) for y in (*trace.outputs, *trace.updates.values())}
    return {key for key, root in roots.items() if root not in exact}


def _is_small(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and is_constant(x) and magnitude(arrays.compact(x)) <= INT32_MAX


def _limits_of_clamp(step: Step) -> list[int]:
    limits = [abs(x) for x in step.args[1:] if isinstance(x, int)] if step.op._opname == "clamp" else []
    return limits if len(limits) == 2 and max(limits) <= INT32_MAX else []


def _bound_of(step: Step, position: int, bound: Callable[[Any], int]) -> int:
    name, result = step.op._opname, step.results[position]
    if name in _POSITIONS and (position == 1 or name.startswith(("arg", "search"))):
        return step.args[0].numel()
    if limits := _limits_of_clamp(step):
        return max(limits)
    if name in _READS:
        return bound(step.args[0])
    if name == "copy":
        return bound(step.args[1])
    given = {**dict(zip((argument.name for argument in step.op._schema.arguments), step.args)), **step.kwargs}
    bounds = [
        bound(x)
        for argument in step.op._schema.arguments
        if "Tensor" in str(argument.type) or "number" in str(argument.type)
        for x in pytree.tree_leaves(given.get(argument.name))
        if x is not None
    ]
    found = _GROWTH[name](step, bounds) if name in _GROWTH else max(bounds)
    # A narrow type wraps round, and an unsigned one to its far end.
    assert result is not None
    return found if result.dtype.is_signed else _UNBOUNDED
