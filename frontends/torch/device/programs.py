"""One eager op as one program, which is kept for the next op of its kind and shapes."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from ttc.frontends.torch.compiled import CompiledGraph
from ttc.frontends.torch.storage import memory
from ttc.frontends.torch.storage.layouts import Layout, read_view
from ttc.frontends.torch_options import Settings
from ttc.hardware.errors import CompileError

MOST_PROGRAMS = 2048
_FLOATS = torch.float32, torch.bfloat16, torch.float16
# These take their numbers as inputs, since an optimizer gives other ones at each step.
_FORMULAS: dict[str, Callable[..., Tensor]] = {
    "add": lambda x, other, alpha=1: x + other * alpha,
    "sub": lambda x, other, alpha=1: x - other * alpha,
    "mul": lambda x, other: x * other,
    "div": lambda x, other: x / other,
    "addcmul": lambda x, first, second, value=1: x + value * first * second,
    "addcdiv": lambda x, first, second, value=1: x + value * first / second,
    "lerp": lambda x, end, weight: torch.lerp(x, end, weight),
}


class _Operand(NamedTuple):
    """A view of one of the program's inputs."""

    position: int
    view: Layout


class _Number(NamedTuple):
    position: int


class _Fixed(NamedTuple):
    """An argument that is compiled in. Its spelling tells 1 from 1.0 and True, and 0.0 from -0.0."""

    value: Hashable
    spelling: str


class _Program:
    def __init__(self, function: Any, shape: pytree.TreeSpec, leaves: Sequence[Any], count: int) -> None:
        self._function, self._shape, self._leaves, self._returned = function, shape, leaves, shape
        self.refusal: CompileError | None = None
        graph = torch.fx.Graph()
        inputs = tuple(graph.placeholder(f"input{position}") for position in range(count))
        graph.output(graph.create_node("call_function", self, inputs, name="op"))
        name, module = function.__name__.replace(".", "_"), torch.fx.GraphModule({}, torch.fx.Graph())
        module._graph = graph  # it is only ever interpreted
        self._compiled = CompiledGraph(module, name, Settings.resolve({}), on_device=True)

    def __str__(self) -> str:
        return self._function.__name__  # type: ignore[no-any-return]

    def __call__(self, *inputs: Tensor) -> list[Any]:
        """The graph's one node, which the tracer calls."""

        def given(leaf: Any, *, is_input: bool = False) -> Any:
            if isinstance(leaf, _Operand):
                x = read_view(inputs[leaf.position], leaf.view)
                return x.float() if is_input else x
            return leaf.value if isinstance(leaf, _Fixed) else inputs[leaf.position] if is_input else 1.0

        args, kwargs = pytree.tree_unflatten([given(leaf) for leaf in self._leaves], self._shape)
        result = self._function(*args, **kwargs)
        if any(isinstance(leaf, _Number) for leaf in self._leaves):
            args, kwargs = pytree.tree_unflatten([given(leaf, is_input=True) for leaf in self._leaves], self._shape)
            result = _FORMULAS[self._function._opname](*args, **kwargs).to(result.dtype)
        results, self._returned = pytree.tree_flatten(result)
        return [x.clone() if isinstance(x, Tensor) else x for x in results]

    def run(self, inputs: Sequence[Tensor]) -> Any:
        if self.refusal:
            raise self.refusal.with_traceback(None)
        try:
            results = self._compiled(*inputs)
        except CompileError as error:
            self.refusal = error
            raise
        # What follows from no value is worked out when the op is traced.
        moved = [memory.to_device(x) if isinstance(x, Tensor) and x.is_cpu else x for x in results]
        return pytree.tree_unflatten(moved, self._returned)


@functools.lru_cache(maxsize=MOST_PROGRAMS)
def _program(function: Any, shape: pytree.TreeSpec, leaves: Sequence[Any], bases: Sequence[Layout]) -> _Program:
    return _Program(function, shape, leaves, len(bases))


def _takes_numbers(function: Any, leaves: Sequence[Any]) -> bool:
    is_plain = getattr(function, "_opname", "") in _FORMULAS and "mode" not in function._overloadname
    return (
        is_plain and isinstance(leaves[0], Tensor) and all(x.dtype in _FLOATS for x in leaves if isinstance(x, Tensor))
    )


def _base_and_view(x: Tensor) -> tuple[Tensor, Layout]:
    """A part of what came from the host is cut there, so that each batch of a data set takes the same program."""
    if x.is_cpu:
        x = memory.to_device(x.clone())
    elif (held := memory.memory_of(x)).is_from_host and not Layout.of(x).reaches_all(held.nbytes):
        x = memory.to_device(memory.on_host(x).clone())
    return memory.base_of(x), Layout.of(x)


def run_program(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """`function` changes none of its arguments."""
    given, shape = pytree.tree_flatten((tuple(args), kwargs), is_leaf=lambda x: isinstance(x, Layout))
    takes_numbers, inputs, leaves = _takes_numbers(function, given), list[Tensor](), list[Any]()
    for x in given:
        if isinstance(x, Tensor):
            base, view = _base_and_view(x)
            leaves.append(_Operand(len(inputs), view))
            inputs.append(base)
        elif takes_numbers and type(x) in (int, float):
            leaves.append(_Number(len(inputs)))
            inputs.append(memory.to_device(torch.tensor(x, dtype=torch.float32)))
        else:
            x = torch.device("cpu") if isinstance(x, torch.device) else x
            leaves.append(_Fixed(x, repr(x)))
    return _program(function, shape, tuple(leaves), tuple(map(Layout.of, inputs))).run(inputs)
