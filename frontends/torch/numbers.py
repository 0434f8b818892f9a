"""A Python integer that changes from call to call and decides no shape, such as a position, is an input of the program.

Dynamo makes it a symbol. Each op that reads the symbol gets a new argument, which Python works out at each call.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_symbols
from torch.utils import _pytree as pytree

from ttc.frontends.arguments import with_defaults
from ttc.frontends.torch.assignments import Call

aten = torch.ops.aten
_SYMBOLIC = torch.SymInt, torch.SymFloat, torch.SymBool
_ARITHMETIC = (
    "add",
    "sub",
    "rsub",
    "mul",
    "div",
    "floor_divide",
    "remainder",
    "fmod",
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
)


class _Form(NamedTuple):
    """An op as `function(*kept, make(*given))`. Python calls `make` at each call, with numbers for symbols."""

    function: Callable[..., Tensor]
    kept: Sequence[Any]
    given: Sequence[Any]
    make: Callable[..., Tensor]
    named: Mapping[str, Any] = MappingProxyType({})


def _scalar(number: float) -> Tensor:
    return torch.tensor(number, dtype=torch.float64 if isinstance(number, float) else torch.int64)


def _span(size: int, start: int | None = None, end: int | None = None, step: int = 1) -> Tensor:
    span = range(size)[start:end:step]
    return span.start + torch.arange(len(span)) * span.step


def _place(size: int, index: int) -> Tensor:
    return torch.tensor([range(size)[index]])


def _sliced(x: Tensor, dim: int, positions: Tensor) -> Tensor:
    """With the order in memory of a slice, on which later views rely."""
    return aten.copy(x.narrow(dim, 0, len(positions)), x.index_select(dim, positions))


def _selected(x: Tensor, dim: int, position: Tensor) -> Tensor:
    return _sliced(x, dim, position).squeeze(dim)


def _with_slice(x: Tensor, source: Tensor, dim: int, positions: Tensor) -> Tensor:
    return aten.copy(x, x.index_copy(dim, positions, source.to(x.dtype)))


def _with_row(x: Tensor, source: Tensor, dim: int, position: Tensor) -> Tensor:
    return _with_slice(x, source.unsqueeze(dim), dim, position)


def _filled(dtype: torch.dtype, shape: Sequence[int], number: Tensor) -> Tensor:
    return number.to(dtype).expand(shape).clone(memory_format=torch.contiguous_format)


def _filled_like(dtype: torch.dtype, x: Tensor, number: Tensor) -> Tensor:
    return aten.copy(x.to(dtype), number)


def _value(x: Any) -> Any:
    return x.meta.get("val") if isinstance(x, Node) else x


def _promotes_alike(x: Tensor, number: Any) -> bool:
    """Whether a tensor of rank 0 in the number's place leaves the op's type as it is."""
    if isinstance(number, torch.SymInt):
        return x.is_floating_point() or x.dtype == torch.int64
    return isinstance(number, torch.SymFloat) and x.is_floating_point() and x.dim() > 0


def _form(node: Node) -> _Form | None:
    name, args, result = getattr(node.target, "_opname", ""), list(node.args), _value(node)
    if not torch.is_tensor(result) or getattr(node.target, "namespace", "") != "aten":
        return None
    if name in _ARITHMETIC and len(args) == 2:
        x, number = map(_value, args)
        if torch.is_tensor(x) and _promotes_alike(x, number):
            return _Form(getattr(torch, name), args[:1], args[1:], _scalar, node.kwargs)
    if name == "scalar_tensor":
        return _Form(_filled, [result.dtype, []], args, _scalar)
    if name == "full":
        return _Form(_filled, [result.dtype, args[0]], args[1:], _scalar)
    if name in ("fill", "full_like") and isinstance(_value(args[1]), _SYMBOLIC):
        return _Form(_filled_like, [result.dtype, args[0]], args[1:], _scalar)
    if name == "arange":
        return _Form(torch.clone, [], args, functools.partial(torch.arange, dtype=result.dtype))
    if name in ("slice", "select", "slice_scatter", "select_scatter"):
        count = 2 if name.endswith("scatter") else 1
        dim, *ends = with_defaults(args[count:], [0])
        function: Any = {"slice": _sliced, "select": _selected, "slice_scatter": _with_slice}.get(name, _with_row)
        given = [_value(args[0]).shape[dim], *ends]
        return _Form(function, [*args[:count], dim], given, _span if name.startswith("slice") else _place)
    return None


def _symbols(*trees: Any) -> set[Any]:
    values = map(_value, pytree.arg_tree_leaves(*trees))
    return {symbol for x in values if isinstance(x, _SYMBOLIC) for symbol in free_symbols(x)}


def _formula(x: Any) -> Callable[[dict[Any, int]], Any]:
    value = _value(x)
    if not isinstance(value, _SYMBOLIC):
        return lambda known: value
    expression, kind = value.node.expr, value.node.pytype
    return lambda known: kind(expression.xreplace(known))


def _fixed_symbols(graph: torch.fx.Graph, given: set[Any]) -> Iterator[Any]:
    """Those that a program must know: of shapes, of the views that the caller sees, and of other ops' numbers."""
    outputs = set(graph.output_node().all_input_nodes)
    for node in graph.nodes:
        tensors = [x for x in pytree.tree_leaves(_value(node)) if torch.is_tensor(x)]
        yield from _symbols([(*x.shape, *x.stride()) for x in tensors])
        if node in outputs or node.op == "placeholder":
            yield from _symbols([x.storage_offset() for x in tensors])
        if (
            node.op != "output"
            and not isinstance(_value(node), _SYMBOLIC)
            and (read := _symbols(node.args, node.kwargs))
        ):
            form = _form(node)
            yield from _symbols(form.kept, node.kwargs) if form and _symbols(form.given) <= given else read
    if not _symbols(list(outputs)) <= given:
        yield from given


def with_numbers_as_inputs(graph: torch.fx.GraphModule, compile_graph: Callable[[torch.fx.GraphModule], Call]) -> Call:
    inputs = graph.graph.find_nodes(op="placeholder")
    integers = {n: x.node.expr for n, x in enumerate(map(_value, inputs)) if isinstance(x, torch.SymInt)}
    symbols = {n: expression for n, expression in integers.items() if expression.is_Symbol}
    free = {*symbols.values()}.difference(_fixed_symbols(graph.graph, {*symbols.values()})) if symbols else set()
    if not free:
        return compile_graph(graph)

    added, last = list[tuple[Any, list[Any]]](), inputs[-1]
    for node in list(graph.graph.nodes):
        if node.op == "call_function" and _symbols(node.args) & free and (form := _form(node)):
            with graph.graph.inserting_after(last):
                last = graph.graph.placeholder(f"number{len(added)}")
            added.append((form.make, [*map(_formula, form.given)]))
            node.target, node.args, node.kwargs = form.function, (*form.kept, last), {**form.named}
    returned = {n: _formula(x) for n, x in enumerate(graph.graph.output_node().args[0]) if _symbols(x) & free}
    compiled, first = compile_graph(graph), dict[int, int]()

    def call(*arguments: Any) -> list[Any]:
        known = {symbol: arguments[n] for n, symbol in symbols.items()}
        tensors = [make(*(formula(known) for formula in formulas)) for make, formulas in added]
        # No tensor follows from these any more, so their first values serve for all calls.
        same = [first.setdefault(n, x) if symbols.get(n) in free else x for n, x in enumerate(arguments)]
        return [returned[n](known) if n in returned else x for n, x in enumerate(compiled(*same, *tensors))]

    return call
