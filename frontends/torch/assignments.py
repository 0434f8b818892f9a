"""`tensor.data = value`, which gives a tensor other memory. Python does it, after the program has run."""

from collections.abc import Callable
from typing import Any

import torch

Call = Callable[..., list[Any]]


def with_assignments(graph: torch.fx.GraphModule, compile_graph: Callable[[torch.fx.GraphModule], Call]) -> Call:
    inputs, output = graph.graph.find_nodes(op="placeholder"), graph.graph.output_node()
    nodes = graph.graph.find_nodes(op="call_function", target=torch.ops.aten.set_.source_Tensor)
    count, positions = len(output.args[0]), []
    for node in nodes:
        if node.args[0] in inputs:
            positions.append(inputs.index(node.args[0]))
            output.args = ((*output.args[0], node.args[1]),)
            node.replace_all_uses_with(node.args[1])
            graph.graph.erase_node(node)
    compiled = compile_graph(graph)

    def call(*arguments: Any) -> list[Any]:
        results = compiled(*arguments)
        for position, value in zip(positions, [x.detach() for x in results[count:]]):
            arguments[position].data = value
        return results[:count]

    return call if positions else compiled
