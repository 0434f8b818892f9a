"""Calls the ops of a saved graph, which may name only PyTorch's tensor ops and arithmetic on sizes."""

import functools
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._export.serde import serialize
from torch.fx import traceback
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.utils import _pytree as pytree

from ttc.frontends.torch.steps import Origin
from ttc.frontends.torch.tracing import origin_of
from ttc.hardware.errors import TtcError

Json = Mapping[str, Any]
LARGEST_BFLOAT16 = torch.finfo(torch.bfloat16).max

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    f"{function.__module__}.{function.__name__}": function
    for module, names in (
        (operator, "eq ne le ge lt gt neg pos add sub mul truediv floordiv mod pow and_ or_ lshift rshift"),
        (math, "trunc floor ceil"),
        (torch, "sym_not sym_int sym_float sym_ite sym_max sym_min sym_sqrt"),
    )
    for function in (getattr(module, name) for name in names.split())
}
_TENSOR_OP = re.compile(r"torch\.ops\.(aten|prims|quantized_decomposed)\.(\w+)\.(\w+)")
_WITH_EFFECTS = ("from_file", "_print")
# They have no form in bfloat16, or their scales must keep their digits.
_IN_FLOAT32 = re.compile(
    r"view_as_complex|complex|polar|_?fft_\w+|i?stft|_?linalg_(?!\w*norm|vecdot|matmul|cross|diagonal)\w+|"
    r"inverse|det|s?logdet|cholesky\w*|_?cdist\w*|_?pdist\w*|\w*quantize_per_\w+|\w*choose_qparams\w*"
)
_HIGHER_ORDER = "torch.ops.higher_order."
_ENUMS: dict[str, Mapping[int, Any]] = {
    "as_scalar_type": serialize._SERIALIZE_TO_TORCH_DTYPE,
    "as_layout": serialize._SERIALIZE_TO_TORCH_LAYOUT,
    "as_memory_format": serialize._SERIALIZE_TO_TORCH_MEMORY_FORMAT,
}
_PLAIN = re.compile(r"as_((int|float|bool|string)s?|(int|float)_lists)")
_REMEDY = "Write it with other ops, and export the model again."


def names_in(argument: Json) -> Any:
    """The name of the value that an argument stands for, or a list of them; None for a constant."""
    ((kind, content),) = argument.items()
    if kind in ("as_name", "name"):
        return content
    if kind in ("as_tensors", "as_optional_tensors"):
        return [names_in(item) for item in content]
    return names_in(content) if isinstance(content, dict) and len(content) == 1 else None


def _tensor_op(target: str) -> Any:
    """TorchScript's own ops, some of which write files, have no kernel in the dispatcher."""
    parts = _TENSOR_OP.fullmatch(target)
    if not parts or parts[2] in _WITH_EFFECTS:
        return None
    op = getattr(getattr(getattr(torch.ops, parts[1]), parts[2], None), parts[3], None)
    return op if isinstance(op, torch._ops.OpOverload) and torch._C._dispatch_has_kernel(op.name()) else None


@dataclass(frozen=True)
class Replay:
    """With `floats`, an op that meets a tensor of that type computes in it. The rest stays as it was exported."""

    floats: torch.dtype | None

    def run(self, graph: Json, inputs: Sequence[Any]) -> list[Any]:
        values: dict[str, Any] = {}
        _bind(values, [names_in(argument) for argument in graph["inputs"]], inputs)
        for node in graph["nodes"]:
            trace = node["metadata"].get("stack_trace", "")
            origin = origin_of(node["target"].removeprefix("torch.ops."), trace)
            traceback.set_stack_trace([trace])
            try:
                results = self._call(node, values, origin)
            except TtcError:
                raise
            except GuardOnDataDependentSymNode:
                raise origin.refuse("needs a size that depends on a tensor's values", "Shapes are static.") from None
            except Exception as error:  # PyTorch's ops raise all kinds
                cause = str(error).strip().partition("\n")[0]
                raise origin.refuse(f"fails: {cause}", "Check the shapes given for the model's inputs.") from error
            names = [names_in(argument) for argument in node["outputs"]]
            is_one = len(names) == 1 and (isinstance(names[0], list) or not isinstance(results, list | tuple))
            _bind(values, names[0] if is_one else names, results)
        return [self._argument(argument, values) for argument in graph["outputs"]]

    def _call(self, node: Json, values: Mapping[str, Any], origin: Origin) -> Any:
        target = node["target"]
        op: Any = _ARITHMETIC.get(target) or _tensor_op(target)
        if not op and not target.startswith(_HIGHER_ORDER):
            raise origin.refuse("is not supported", _REMEDY)
        given = [(entry, self._argument(entry["arg"], values)) for entry in node["inputs"]]
        if not op:
            return self._nested(target.removeprefix(_HIGHER_ORDER), [value for _, value in given], origin)
        if target in _ARITHMETIC:
            return op(*(value for _, value in given))
        if op is torch.ops.aten._assert_tensor_metadata.default:  # of types and devices, which may be others now
            return None
        if op in (torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default):
            return given[0][1].reshape(given[1][1])  # strides differ between devices, and with the sizes
        named = {entry["name"]: value for entry, value in given}
        if op is torch.ops.aten.type_as.default and named["other"].dtype == self.floats != named["self"].dtype:
            return named["self"].float()  # as positions are, which must keep their digits until they meet such floats
        if not self.floats or not _IN_FLOAT32.fullmatch(op._opname):
            return _apply(op, self._converted(named, op._schema.is_mutable))
        results = _apply(op, pytree.tree_map_only(torch.Tensor, self._widened, named))
        if "dequantize" not in op._opname and not any(getattr(x, "dtype", None) == self.floats for x in named.values()):
            return results
        return results if "choose" in op._opname else pytree.tree_map_only(torch.Tensor, self._narrowed, results)

    def _widened(self, x: torch.Tensor) -> torch.Tensor:
        return x.float() if x.dtype == self.floats else x

    def _narrowed(self, x: torch.Tensor) -> torch.Tensor:
        return x.to(self.floats) if x.is_floating_point() else x

    def _nested(self, name: str, arguments: Sequence[Any], origin: Origin) -> list[Any]:
        call: list[Any] = [name, *arguments]
        match call:
            case "wrap_with_set_grad_enabled", _, graph, *operands:
                return self.run(graph, operands)
            case "invoke_subgraph", graph, _, *operands:
                return self.run(graph, operands)
            case "wrap_with_autocast", _, dtype, enabled, _, graph, *operands:
                with torch.autocast("cpu", dtype, enabled):
                    return self.run(graph, operands)
            case "cond", bool(condition), then, otherwise, operands:
                return self.run(then if condition else otherwise, operands)
            case "cond", torch.Tensor() as condition, then, otherwise, operands:
                branches = (functools.partial(self._branch, graph) for graph in (then, otherwise))
                return list(torch.ops.higher_order.cond(condition, *branches, tuple(operands)))
        raise origin.refuse("is not supported", _REMEDY)

    def _branch(self, graph: Json, *operands: Any) -> tuple[Any, ...]:
        """Both branches must give the same types, although the requested one may reach the results of only one."""
        results = self.run(graph, operands)
        return tuple(self._converted({"operands": operands, "results": results}, updates_first=False)["results"])

    def _argument(self, argument: Json, values: Mapping[str, Any]) -> Any:
        ((kind, content),) = argument.items()
        if kind in ("as_name", "name"):
            return values[content]
        if kind in ("as_float", "as_floats"):  # infinities are spelt as text
            return pytree.tree_map(float, content)
        if kind in _ENUMS:
            return _ENUMS[kind][content]
        match kind:
            case "as_none":
                return None
            case "as_device":
                return torch.device("cpu")
            case "as_graph":
                return content["graph"]
            case "as_complex":
                return complex(content["real"], content["imag"])
        if _PLAIN.fullmatch(kind):
            return content
        return (
            [self._argument(x, values) for x in content]
            if isinstance(content, list)
            else self._argument(content, values)
        )

    def _converted(self, named: dict[str, Any], updates_first: bool) -> dict[str, Any]:
        if not self.floats:
            return named
        floats = self.floats
        is_reached = any(getattr(x, "dtype", None) == floats for x in pytree.tree_leaves(named))
        kept = next(iter(named.values())) if updates_first else None

        def convert(x: Any) -> Any:
            if isinstance(x, float) and LARGEST_BFLOAT16 < abs(x) < math.inf:  # a mask's fill must stay finite
                return math.copysign(LARGEST_BFLOAT16, x)
            if is_reached and isinstance(x, torch.dtype) and x.is_floating_point:
                return floats
            is_other_float = isinstance(x, torch.Tensor) and x.is_floating_point() and x.dtype != floats
            return x.to(floats) if is_reached and is_other_float and x is not kept else x

        return pytree.tree_map(convert, named)


def _apply(op: Any, named: dict[str, Any]) -> Any:
    leading = []
    for parameter in op._schema.arguments:
        if parameter.kwarg_only or parameter.name not in named:
            break
        leading.append(named.pop(parameter.name))
    return op(*leading, **named)


def _bind(values: dict[str, Any], names: Any, results: Any) -> None:
    if isinstance(names, list):
        for name, result in zip(names, results if results is not None else ()):
            _bind(values, name, result)
    elif names is not None:
        values[names] = results
