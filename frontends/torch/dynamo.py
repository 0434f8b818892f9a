"""From a graph that Dynamo captured to functional ATen graphs: one to infer, or a forward and a backward one."""

import dataclasses
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from functorch.compile import make_boxed_func, min_cut_rematerialization_partition
from torch._dynamo.backends.common import aot_autograd
from torch.nn.functional import one_hot, scaled_dot_product_attention
from torch.utils import _pytree as pytree
from torch.utils.checkpoint import CheckpointPolicy

from ttc.frontends.torch import flex
from ttc.frontends.torch.assignments import with_assignments
from ttc.frontends.torch.compiled import CompiledGraph
from ttc.frontends.torch.device.graphs import DeviceGraph
from ttc.frontends.torch.numbers import with_numbers_as_inputs
from ttc.frontends.torch.precision import WIDENED, is_narrow
from ttc.frontends.torch.storage import NAME
from ttc.frontends.torch.storage.memory import is_on_device
from ttc.frontends.torch.weights import names_in_state
from ttc.frontends.torch_options import Settings
from ttc.hardware.errors import InputError

_FLEX_REGION = -1  # PyTorch numbers the regions of checkpointing from 0


def compile_graph(graph: torch.fx.GraphModule, example_inputs: Sequence[Any], settings: Settings) -> Callable[..., Any]:
    for x in example_inputs:
        if isinstance(x, torch.Tensor) and (x.device.type not in ("cpu", NAME) or x.layout != torch.strided):
            raise InputError(
                f"the tt backend takes dense tensors on the CPU or on tt, but got a {x.layout} one on {x.device}",
                remedy="Move the model and its inputs with .to('tt'), or leave them on the CPU.",
            )

    for node in graph.graph.find_nodes(op="call_function", target=scaled_dot_product_attention):
        node.target = _attention_of_rank_4
    for node in graph.graph.find_nodes(op="call_function", target=one_hot):
        node.target = _checked_one_hot
    for node in graph.graph.find_nodes(op="call_function", target=torch.ops.higher_order.flex_attention):
        node.target = flex.attend
    graph.recompile()
    sources = (getattr(node, "_dynamo_source", None) for node in graph.graph.find_nodes(op="placeholder"))
    names = names_in_state([source.name if source else "" for source in sources])
    # The backward graph takes saved tensors, which have no names.
    backward = dataclasses.replace(settings, options=dataclasses.replace(settings.options, weight_formats=""))

    untrained = {n for n, x in enumerate(example_inputs) if isinstance(x, torch.nn.Parameter) and not x.requires_grad}

    def places_of(aten_graph: torch.fx.GraphModule) -> list[int | None]:
        return [getattr(node.meta.get("desc"), "idx", None) for node in aten_graph.graph.find_nodes(op="placeholder")]

    def names_of(aten_graph: torch.fx.GraphModule) -> list[str]:
        return ["" if place is None else names[place] for place in places_of(aten_graph)]

    def forward_compiler(aten_graph: torch.fx.GraphModule, examples: Sequence[Any]) -> Callable[..., Any]:
        frozen = {n for n, place in enumerate(places_of(aten_graph)) if place in untrained}
        return _compiled(aten_graph, "forward", settings, frozen, names_of(aten_graph))

    def backward_compiler(aten_graph: torch.fx.GraphModule, examples: Sequence[Any]) -> Callable[..., Any]:
        return _compiled(aten_graph, "backward", backward)

    def inference_compiler(aten_graph: torch.fx.GraphModule, examples: Sequence[Any]) -> Callable[..., Any]:
        parameters = set(torch._guards.TracingContext.get().fw_metadata.static_input_indices)
        return _compiled(aten_graph, "main", settings, parameters, names_of(aten_graph))

    return aot_autograd(
        fw_compiler=forward_compiler,
        bw_compiler=backward_compiler,
        inference_compiler=inference_compiler,
        partition_fn=_partition,
        keep_inference_input_mutations=True,
    )(graph, example_inputs)


def _compiled(graph: torch.fx.GraphModule, *args: Any, **named: Any) -> Callable[..., Any]:
    def of_tensors(graph: torch.fx.GraphModule) -> Callable[..., Any]:
        if not any(is_on_device(x) for node in graph.graph.nodes for x in pytree.tree_leaves(node.meta.get("val"))):
            return CompiledGraph(graph, *args, **named)
        return DeviceGraph(graph, lambda own: CompiledGraph(own, *args, **named, on_device=True))

    return make_boxed_func(with_assignments(graph, lambda own: with_numbers_as_inputs(own, of_tensors)))


def _attention_of_rank_4(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, attn_mask: Any = None, *rest: Any, **named: Any
) -> torch.Tensor:
    """PyTorch keeps attention whole only for operands of rank 4 with dense rows, and a mask of rank 2 or 4."""
    heads = [x if x.stride(-1) == 1 else x.contiguous() for x in (query, key, value)]
    lacking = max(4 - max(x.dim() for x in heads), 0)
    heads = [x[(None,) * lacking] if lacking else x for x in heads]
    mask = attn_mask[None] if attn_mask is not None and attn_mask.dim() == 3 else attn_mask
    with torch.fx.traceback.annotate({WIDENED: True} if is_narrow(query) else {}):  # with dropout, it is taken apart
        attend = _attention_on_device if is_on_device(query) else scaled_dot_product_attention
        result = attend(heads[0], heads[1], heads[2], mask, *rest, **named)
    return result.reshape(result.shape[lacking:]) if lacking else result


def _attention_on_device(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: Any,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **named: Any,
) -> torch.Tensor:
    """PyTorch would take it apart for any device but its own, so this asks for the op that it picks on the CPU."""
    heads = query, key, value
    is_grouped = named.get("enable_gqa") and query.shape[-3] % key.shape[-3] == 0
    is_plain = all(x.dim() == 4 and x.shape[::3] == query.shape[::3] for x in heads) and key.shape == value.shape
    if (
        not is_plain
        or dropout_p
        or not (is_grouped or key.shape[1] == query.shape[1])
        or (mask is not None and (is_causal or mask.requires_grad))
    ):
        return scaled_dot_product_attention(*heads, mask, dropout_p, is_causal, **named)
    dtype = torch.get_autocast_dtype(NAME) if torch.is_autocast_enabled(NAME) else query.dtype
    if mask is not None:
        mask = (torch.where(mask, 0.0, -torch.inf) if mask.dtype == torch.bool else mask).to(dtype)
    fused = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    return fused(*(x.to(dtype) for x in heads), 0.0, is_causal, attn_mask=mask, scale=named.get("scale"))[0]  # type: ignore[no-any-return]


def _checked_one_hot(tensor: torch.Tensor, num_classes: int = -1) -> torch.Tensor:
    """PyTorch traces it as a comparison, without eager mode's check."""
    if num_classes > 0:
        torch._assert_async(((tensor >= 0) & (tensor < num_classes)).all(), "a class is out of range for one_hot")
    return one_hot(tensor, num_classes)


def _partition(joint: torch.fx.GraphModule, *args: Any, **kwargs: Any) -> Any:
    """Decides what the forward graph keeps. Attention's gradient needs its inputs alone, and not its two results."""
    gradient = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward.default
    for node in joint.graph.find_nodes(op="call_function", target=gradient):
        query = node.args[1]
        node.args = (*node.args[:4], query, query, *node.args[6:])
    for node in joint.graph.nodes:
        # A view of the weights, on the way to the last product, would keep them too.
        is_marked = flex.RECOMPUTED in node.meta.get("custom", {}) or (
            getattr(node.target, "is_view", False) and node.args[0].meta.get("ac_graph_id") == _FLEX_REGION
        )
        if is_marked and node.op == "call_function" and node.meta.get("partitioner_tag") != "is_backward":
            node.meta |= {"recompute": CheckpointPolicy.MUST_RECOMPUTE, "ac_graph_id": _FLEX_REGION}
    for node in joint.graph.nodes:  # random numbers come from the host, so checkpointing cannot draw them again
        if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()) and "recompute" in node.meta:
            for kept in node, *(user for user in node.users if user.target is operator.getitem):
                kept.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    return min_cut_rematerialization_partition(joint, *args, **kwargs)
