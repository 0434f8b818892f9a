"""From a graph that Dynamo captured to functional ATen graphs: one to infer, or a forward and a backward one."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from functorch.compile import make_boxed_func, min_cut_rematerialization_partition
from torch._dynamo.backends.common import aot_autograd

from ttc.frontends.torch.compiled import CompiledGraph
from ttc.frontends.torch.settings import Settings
from ttc.runtime.errors import InputError


def compile_for_cpu_tensors(
    graph: torch.fx.GraphModule, example_inputs: Sequence[Any], settings: Settings
) -> Callable[..., Any]:
    for x in example_inputs:
        if isinstance(x, torch.Tensor) and (x.device.type != "cpu" or x.layout != torch.strided):
            raise InputError(
                f"the tt backend takes dense tensors on the CPU, but got a {x.layout} one on {x.device}",
                remedy="Leave the model and its inputs on the CPU: ttc moves them to the device.",
            )

    def compiler(name: str, aten_graph: torch.fx.GraphModule, examples: Sequence[Any]) -> Callable[..., Any]:
        return make_boxed_func(CompiledGraph(aten_graph, name, settings))

    def inference_compiler(aten_graph: torch.fx.GraphModule, examples: Sequence[Any]) -> Callable[..., Any]:
        facts = torch._guards.TracingContext.get().fw_metadata
        return make_boxed_func(CompiledGraph(aten_graph, "main", settings, set(facts.static_input_indices)))

    return aot_autograd(
        fw_compiler=functools.partial(compiler, "forward"),
        bw_compiler=functools.partial(compiler, "backward"),
        inference_compiler=inference_compiler,
        partition_fn=_partition,
        keep_inference_input_mutations=True,
    )(graph, example_inputs)


def _partition(joint: torch.fx.GraphModule, *args: Any, **kwargs: Any) -> Any:
    """Attention's gradient is made from its inputs alone, so the forward graph need not keep its two results."""
    gradient = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward.default
    for node in joint.graph.find_nodes(op="call_function", target=gradient):
        query = node.args[1]
        node.args = (*node.args[:4], query, query, *node.args[6:])
    return min_cut_rematerialization_partition(joint, *args, **kwargs)
