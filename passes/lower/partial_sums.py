"""Sends the chips' shares of a product over the links in the narrow format of activations."""

from typing import Any

from ttc.dialects import ttnn
from ttc.dialects.kit import Tensor
from ttc.hardware.dtypes import BLOCK_FLOATS
from ttc.hardware.ops.collectives import scatter_dim
from ttc.hardware.targets import TILE


def _is_view(op: Any) -> bool:
    return isinstance(op, ttnn.Reshape) and op.record().shares_storage


def _way_across(total: ttnn.AllReduce | ttnn.ReduceScatter) -> list[Tensor]:
    """From a product with a compressed weight to the last tensor that only passes its sum on; or nothing."""
    way: list[Any] = [total.input_tensor, total]
    while _is_view(way[0]):
        way.insert(0, way[0].input_tensor)
    is_layer = isinstance(way[0], ttnn.Matmul) and way[0].input_tensor_b.dtype in BLOCK_FLOATS
    if not is_layer or any(len(x.users) > 1 for x in way[:-1]):
        return []
    while len(users := way[-1].users) == 1 and (_is_view(users[0]) or isinstance(users[0], ttnn.AllGather)):
        way.append(users[0])
    return way


def narrow_sum(total: ttnn.AllReduce | ttnn.ReduceScatter, device_format: str) -> None:
    """A residual stream takes it as it arrives, and keeps its own format."""
    is_scattered = scatter_dim(total.input_tensor.shape, total.group_size) is not None
    if total.dtype != "bfloat16" or total.shape[-1] % TILE or not is_scattered or not (way := _way_across(total)):
        return
    last: Any = way[-1]
    users = list(dict.fromkeys(last.users))
    for x in way:
        x.store_as(device_format)
    match users:
        case [ttnn.Add() as add] if len(others := [x for x in add.operands if x is not last]) == 1:
            if others[0].spec == add.spec and last.shape == add.shape and not add.input_tensor_a_activations:
                add.update(input_tensor_a=others[0], input_tensor_b=last)
                return
    with last.after():
        last.replace(ttnn.Typecast(last, "bfloat16"))
