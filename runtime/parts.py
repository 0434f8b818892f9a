"""Tensors on several chips. A *stack* is a buffer or array with each chip's part along a first dimension."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ttc.hardware.mesh import Mesh, Sharding
from ttc.hardware.program import HostOp, Operation, Region
from ttc.runtime import host
from ttc.runtime.buffer import Buffer, kept_with
from ttc.runtime.conversion import same_bits

Arrays = Sequence[np.ndarray]
PARTITION = "ttir.mesh_partition"


class Whole(Buffer):
    """A stack, seen as one tensor. It stays on the chips until its values are asked for."""

    def __init__(self, stack: Buffer, sharding: Sharding) -> None:
        super().__init__(stack.spec._replace(shape=sharding.whole_shape(stack.shape[1:])))
        self.stack, self.sharding = stack, sharding

    def _read(self) -> np.ndarray:
        return self.sharding.join(self.stack.numpy())

    @property
    def is_spent(self) -> bool:
        return self._host is None and self.stack.is_spent


class Part(Buffer):
    """One chip's part of a stack."""

    def __init__(self, stack: Buffer, position: int) -> None:
        super().__init__(stack.spec._replace(shape=stack.shape[1:]))
        self.stack, self.position = stack, position

    def _read(self) -> np.ndarray:
        return self.stack.numpy()[self.position, ...]


def stack_of_whole(whole: Buffer, sharding: Sharding) -> Buffer:
    """The same stack each time, so that weights are prepared once."""
    if isinstance(whole, Whole) and whole.sharding == sharding:
        stack = whole.stack
    else:
        stack = kept_with(whole, sharding, lambda: Buffer.from_host(sharding.split(whole.numpy())))
    stack.shares_storage |= whole.shares_storage
    return stack


def stack_of_parts(parts: Mapping[int, Buffer], chips: int) -> Buffer:
    """By position. The first stands in for those that another process holds."""
    first = next(iter(parts.values()))
    if isinstance(first, Part) and chips == first.stack.shape[0]:
        in_place = (isinstance(p, Part) and p.stack is first.stack and p.position == at for at, p in parts.items())
        if all(in_place):
            return first.stack
    return Buffer.from_host(_stacked([parts.get(position, first).numpy() for position in range(chips)]))


def _stacked(arrays: Arrays) -> np.ndarray:
    """Equal parts are held once."""
    first, *others = arrays
    if all(other is first or _are_equal(other, first) for other in others):
        return np.broadcast_to(first, (len(arrays), *first.shape))
    return np.stack(arrays)


def _are_equal(a: np.ndarray, b: np.ndarray) -> bool:
    return a.flat[:8].tobytes() == b.flat[:8].tobytes() and same_bits(a, b)


def _on_each_chip(
    run: Callable[[int, Arrays], Arrays], stacks: Arrays, chips: int, own: Sequence[int]
) -> list[np.ndarray]:
    """It runs at the positions in `own`. The others get the results of the first of those."""
    results = {position: run(position, [stack[position, ...] for stack in stacks]) for position in own}
    return [_stacked(parts) for parts in zip(*(results.get(position, results[own[0]]) for position in range(chips)))]


def _are_replicated(stacks: Arrays) -> bool:
    return all(stack.strides[0] == 0 for stack in stacks)


def run_on_host(op: Operation, inputs: Arrays, mesh: Mesh, own: Sequence[int]) -> list[np.ndarray]:
    has_effect = op.attributes.get("has_side_effect")
    once = op.attributes["config"].get("once", False) if has_effect else _are_replicated(inputs)
    return _on_each_chip(lambda position, arrays: host.run(op, arrays), inputs, mesh.size, own[:1] if once else own)


def prepare_on_host(region: Region, inputs: Arrays, mesh: Mesh, own: Sequence[int]) -> list[np.ndarray]:
    if mesh.size == 1:
        return host.run_region(region, inputs)
    once = _are_replicated(inputs) and all(op.name != PARTITION for op in region.operations)
    return _on_each_chip(functools.partial(prepare_part, region, mesh), inputs, mesh.size, own[:1] if once else own)


def prepare_part(region: Region, mesh: Mesh, position: int, arrays: Arrays) -> Arrays:
    operations = tuple(as_slice(op, mesh, position) if op.name == PARTITION else op for op in region.operations)
    return host.run_region(dataclasses.replace(region, operations=operations), arrays)


def as_slice(op: Operation, mesh: Mesh, position: int) -> Operation:
    """What a `mesh_partition` is on one chip."""
    rank = mesh.ranks(op.attributes.get("cluster_axis"))[position]
    shape, cut = op.result.shape, op.attributes["dim"]
    begins = tuple(size * rank * (dimension == cut) for dimension, size in enumerate(shape))
    ends = tuple(begin + size for begin, size in zip(begins, shape))
    attributes = {"begins": begins, "ends": ends, "step": (1,) * len(shape)}
    return HostOp("ttir.slice_static", op.operands, attributes, results=op.results)
