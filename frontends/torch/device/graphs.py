"""A captured graph whose tensors lie on the device `tt`. It is traced as one of the CPU, and takes them as they lie."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ttc.frontends.torch.storage import memory
from ttc.frontends.torch.storage.layouts import Layout, read_view

Views = tuple[tuple[int, Layout], ...]  # the arguments that are read from a storage of another layout, by position


class DeviceGraph:
    def __init__(self, graph: torch.fx.GraphModule, compiler: Callable[[torch.fx.GraphModule], Any]) -> None:
        self._graph, self._compiler, self._compiled = graph, compiler, dict[Views, Any]()
        inputs, outputs = graph.graph.find_nodes(op="placeholder"), graph.graph.output_node().args[0]
        written = {
            node.args[0] for node in graph.graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default)
        }
        self._written = {position for position, node in enumerate(inputs) if node in written}
        self._devices = [getattr(getattr(node, "meta", {}).get("val"), "device", None) for node in outputs]  # type: ignore[union-attr]

    def __call__(self, *arguments: Any) -> list[Any]:
        given, views, copies = list(arguments), [], []
        for position, x in enumerate(arguments):
            if not isinstance(x, Tensor) or x.is_cpu or (held := memory.memory_of(x)).layout.is_of(x):
                continue
            view = Layout.of(x)
            if position in self._written or not view.reaches_all(held.nbytes):
                given[position] = _copied(x)
                copies += [position] * (position in self._written)
            else:
                given[position] = memory.base_of(x)
                views.append((position, view))
        if (key := tuple(views)) not in self._compiled:
            self._compiled[key] = self._compiler(_for_the_cpu(self._graph, key))
        results = self._compiled[key](*given)
        for position in copies:
            arguments[position].data.copy_(given[position])
        return [
            x if device in (None, getattr(x, "device", None)) else x.to(device)
            for x, device in zip(results, self._devices)
        ]


def _copied(x: Tensor) -> Tensor:
    is_on_host = memory.memory_of(x).is_from_host or not x.numel()
    return memory.to_device(memory.on_host(x).clone()) if is_on_host else x.detach().clone()


def _for_the_cpu(module: torch.fx.GraphModule, views: Sequence[tuple[int, Layout]] = ()) -> torch.fx.GraphModule:
    graph, members = copy.deepcopy(module.graph), {}
    for node in graph.nodes:
        node.args, node.kwargs = torch.fx.node.map_aggregate((node.args, node.kwargs), _cpu_device)
        if node.op == "get_attr":
            member = getattr(module, node.target)
            is_graph = isinstance(member, torch.fx.GraphModule)
            members[node.target] = _for_the_cpu(member) if is_graph else memory.on_host(member)
    inputs = graph.find_nodes(op="placeholder")
    for position, layout in views:
        with graph.inserting_after(inputs[-1]):
            view = graph.call_function(_reader(layout), (inputs[position],))
        inputs[position].replace_all_uses_with(view, lambda user, view=view: user is not view)  # type: ignore[misc]
    return torch.fx.GraphModule(members, graph)


def _reader(layout: Layout) -> Callable[[Tensor], Tensor]:
    def view(base: Tensor) -> Tensor:
        return read_view(base, layout)

    return view


def _cpu_device(argument: Any) -> Any:
    return torch.device("cpu") if isinstance(argument, torch.device) else argument
